/* Fuzz targets for what a hostile tree or job can write. Files are made in the folder FUZZ_FOLDER. */
#include "fuzz.h"

#include "output/internal.h"
#include "policy/profile/values.h"
#include "policy/shebang.h"
#include "policy/tools/host_files.h"
#include "run/hints/internal.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/path_pattern.h"
#include "util/text.h"
#include "workspace/git.h"

#include <assert.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static struct error error;

/* That folder is also the home folder and the current one. */
static const char *enter_folder(void)
{
    static const char *folder;
    if (folder)
        return folder;
    folder = getenv("FUZZ_FOLDER");
    assert(folder && (mkdir(folder, 0755) == 0 || errno == EEXIST) && chdir(folder) == 0);
    setenv("HOME", folder, 1);
    setenv("PATH", "/usr/bin", 1);
    /* It is kept in the arena, which is freed after each input. */
    const string_list *search_path = caller_path();
    search_path->items[0] = "/usr/bin";
    return folder;
}

static void put_file(const char *path, const char *bytes, size_t length)
{
    scoped_fd top = open(enter_folder(), O_PATH);
    scoped_fd parent = open_parent_beneath(top, path, 0755);
    scoped_fd file = openat(parent, path_name(path), O_WRONLY | O_CREAT, 0755);
    assert(write_all(file, bytes, length) == 0 && ftruncate(file, (off_t)length) == 0);
}

static void put_text(const char *path, const char *text)
{
    put_file(path, text, strlen(text));
}

/* The input has several parts, with a NUL between them. */
static const char *next_part(const char *part, const char *end)
{
    return part + MIN(strlen(part) + 1, (size_t)(end - part));
}

void fuzz_git(char *text, size_t length)
{
    git_index entries = {0};
    git_parse_entries(&(struct buffer){.data = text, .length = length}, &entries, &error);
    FOR_EACH (entry, entries)
        assert(entry->path[0] != '/' && !strstr(arena_format("/%s/", entry->path), "/../") &&
               !strpbrk(entry->id, " \n"));
    free(entries.items);
}

/* Without two stars, a pattern means what it does to libc. */
void fuzz_paths(char *text, size_t length)
{
    const char *path = next_part(text, text + length);
    bool is_named = pattern_match(text, path) & PATTERN_NAMES_IT;
    if (*text && *path && !strstr(text, "**") && !strpbrk(text, "[\\"))
        assert(is_named == (fnmatch(text, path, FNM_PATHNAME | FNM_PERIOD) == 0));
    assert(is_git_path(path) || !strcasestr(arena_format("/%s/", path), "/.git/"));
    assert(is_gitmodules_path(path) || !strcasestr(arena_format("/%s/", path), "/.gitmodules/"));
}

static bool is_in_system_folder(const char *path)
{
    return fnmatch("/@(usr|bin|sbin|lib|lib32|lib64|libx32)", path,
                   FNM_EXTMATCH | FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

/* The line can name nothing outside the system's folders, and its words reach the command as they are. */
void fuzz_shebang(char *text, size_t length)
{
    struct shebang line;
    struct profile profile = {.interpreter = {.value = "other", .origin.kind = ORIGIN_BUILT_IN}};
    string_list words = {0};
    put_file("job", text, length);
    if (shebang_read("job", &line, &error) == 0 && line.profile &&
        shebang_apply(&line, &profile, &error) == 0) {
        assert(split_words(profile.interpreter.value, &words, &error) == 0 &&
               words.count == 1 + line.arguments.count && ends_with(line.program, words.items[0]));
        assert(!strchr(words.items[0], '/') || is_in_system_folder(path_real(words.items[0])));
        for (size_t i = 1; i < words.count; i++)
            assert(same(words.items[i], line.arguments.items[i - 1]));
    }
    void *lists[] = {words.items, line.arguments.items, line.variables.items, profile.env.items};
    for (size_t i = 0; i < LENGTH(lists); i++)
        free(lists[i]);
}

/* A hint is one line of plain text, and never says to give the job a secret. */
void fuzz_hints(char *text, size_t length)
{
    static const char *hidden[] = {"*.pem"};
    static const char *const files[] = {"data/a.csv", ".env", "key.pem", "a$b.txt", "a/b.py", "Makefile"};
    static bool are_made;
    for (size_t i = 0; !are_made && i < LENGTH(files); i++)
        put_text(files[i], "");
    assert(are_made || symlink(".env", "link.txt") == 0 || errno == EEXIST);
    are_made = true;
    struct result result = {.err.keep = 4096};
    struct run run = {.request = &(struct request){.kind = JOB_CODE, .staged = length % 3 == 1},
                      .result = &result,
                      .backend.sandbox.storage[STORAGE_SCRATCH] = -1,
                      .policy.spec.job_folder = JOB_FOLDER,
                      .policy.spec.workspace = {.top = length % 3 ? enter_folder() : NULL,
                                                .hidden.hide = {hidden, LENGTH(hidden)}}};
    capture_add(&result.err, text, length);
    hints_from_output(&run, &result.err);
    assert(result.hints.count <= MAX_HINTS);
    FOR_EACH (hint, result.hints) {
        const char *advice =
            strstr(*hint, "; add -") ? strstr(*hint, "; add -") : strstr(*hint, "add --with");
        assert(is_plain_text(*hint) && strlen(*hint) < 1000);
        if (advice && !starts_with(*hint, "the command") && !starts_with(*hint, "the module"))
            assert(!strstr(advice, ".env") && !strstr(advice, "key.pem") && !strstr(advice, "link.txt") &&
                   (!strchr(advice, '$') || strchr(advice, '\'')));
    }
    free(result.hints.items);
    capture_restart(&result.err);
}
