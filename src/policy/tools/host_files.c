/* Reads the caller's files and variables for the code that finds toolchains. */
#include "policy/tools/host_files.h"

#include "util/buffer.h"
#include "util/fd.h"
#include "util/path.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SMALL_FILE_BYTES = 262144 };

const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *folder_from(const char *name, const char *usual)
{
    const char *value = name ? variable(name) : NULL;
    return value && value[0] == '/' ? path_tidy(value) : usual;
}

const char *in_home(const char *path)
{
    const char *home = folder_from("HOME", NULL);
    return home ? path_tidy(path_join(home, path)) : NULL;
}

const char *in_xdg_folder(const char *name, const char *usual, const char *path)
{
    const char *folder = folder_from(name, in_home(usual));
    return folder ? path_join(folder, path) : NULL;
}

const string_list *caller_path(void)
{
    static string_list entries;
    const char *text = variable("PATH");
    char *rest = entries.count ? NULL : arena_string(text ? text : "/usr/local/bin:/usr/bin:/bin");
    for (const char *entry; (entry = strsep(&rest, ":"));)
        PUSH(entries, entry);
    return &entries;
}

bool has(const char *folder, const char *name)
{
    return access(path_join(folder, name), F_OK) == 0;
}

bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

const char *next_on_path(const char *name, size_t *place)
{
    while (!strchr(name, '/') && *place < caller_path()->count) {
        const char *folder = caller_path()->items[(*place)++];
        if (*folder == '/' && is_program(path_join(folder, name)))
            return path_join(folder, name);
    }
    return NULL;
}

const char *link_target(const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target);
    return length > 0 ? arena_bytes(target, (size_t)length) : NULL;
}

const char *folder_above(const char *folder)
{
    return same(folder, "/") ? NULL : path_parent(folder);
}

char *read_small_file(const char *path)
{
    /* A link in a work tree could lead to a device, which must not even be opened. */
    struct stat status;
    scoped_buffer text = {.limit = MAX_SMALL_FILE_BYTES};
    if (!path || stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        buffer_read_file(&text, AT_FDCWD, path) < 0)
        return NULL;
    return arena_string(buffer_text(&text));
}

string_list kept_list(string_list list)
{
    size_t size = list.count * sizeof *list.items;
    string_list kept = {size ? memcpy(arena_alloc(size), list.items, size) : NULL, list.count};
    free(list.items);
    return kept;
}

string_list split(const char *text, const char *separators)
{
    string_list words = {0};
    char *rest = text ? arena_string(text) : NULL;
    for (const char *word; (word = strsep(&rest, separators));)
        if (*word)
            PUSH(words, word);
    return kept_list(words);
}

string_list names_in(const char *folder)
{
    string_list names = {0};
    scoped_dir listing = open_listing(AT_FDCWD, folder);
    for (struct dirent *entry; listing && (entry = next_entry(listing));)
        PUSH(names, arena_string(entry->d_name));
    SORT(names, compare_strings);
    return kept_list(names);
}

string_list glob_paths(const char *pattern, int flags)
{
    string_list paths = {0};
    glob_t found = {0};
    if (glob(pattern, flags, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            PUSH(paths, arena_string(found.gl_pathv[i]));
    globfree(&found);
    return kept_list(paths);
}

string_list paths_matching(const char *folder, const char *pattern)
{
    scoped_buffer whole = {0};
    for (const char *at = folder; *at; at++) {
        buffer_add(&whole, "\\", strchr("\\*?[]{},", *at) != NULL);
        buffer_add(&whole, at, 1);
    }
    buffer_format(&whole, "/%s", pattern);
    string_list paths = glob_paths(whole.data, GLOB_BRACE);
    FOR_EACH (path, paths)
        *path = path_tidy(*path);
    return paths;
}
