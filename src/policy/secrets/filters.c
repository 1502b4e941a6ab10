/* A filter can have any name, so its commands and what it has stored count too. All of them are untrusted. */
#include "policy/secrets/filters.h"

#include "policy/secrets/text.h"
#include "policy/secrets/words.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/memo.h"
#include "util/path.h"
#include "util/units.h"
#include "workspace/hiding.h"

#include <stdlib.h>
#include <string.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* Each sample costs a run of git. */
enum { MAX_FILTERS = 64, MAX_SAMPLES = 8, MAX_FILE_BYTES = 1 << 20, MIN_CIPHERTEXT = 16 };

/* Such as git-crypt, transcrypt's "crypt", sops and agenix. */
static bool names_encryption(const char *text)
{
    string_list words = split(text, " \n");
    FOR_EACH (word, words) {
        const char *name = path_name(*word);
        if (strstr(name, "crypt") ||
            has_part_among(" age agenix gpg openssl secret secrets sops strongbox vault ",
                           (struct bytes){name, strlen(name)}))
            return true;
    }
    return false;
}

static void add_filters(const char *attributes, string_list *names)
{
    scoped_buffer text = {.limit = MIB};
    buffer_read_file(&text, AT_FDCWD, attributes);
    for (const char *at = buffer_text(&text); (at = strstr(at, "filter=")) && names->count <= MAX_FILTERS;) {
        at += strlen("filter=");
        const char *name = arena_bytes(at, strspn(at, ALPHANUMERIC "-_"));
        if (*name && !same(name, "lfs") && !list_has(names, name))
            PUSH(*names, name);
    }
}

/* Its smudge command, or else its process. Each answer is a name, a newline, a value and a NUL. */
static const char *command_of(const struct tracked_files *files, const char *filter)
{
    scoped_buffer answer = {.limit = MIB};
    const char *smudge = NULL, *process = "";
    const char *names = arena_format("^filter\\.%s\\.(smudge|process)$", filter);
    git_capture(&files->git, GIT_WORDS("config", "-z", "--get-regexp", names), &answer, &(struct error){0});
    for (const char *at = buffer_text(&answer), *end = at + answer.length; at < end; at += strlen(at) + 1) {
        char *value = arena_string(at);
        const char **command = ends_with(strsep(&value, "\n"), ".smudge") ? &smudge : &process;
        *command = arena_format("%s\n", value ? value : "");
    }
    return smudge ? smudge : process;
}

/* Binary data in place of text, or a random word that the file does not have. */
static bool is_ciphertext(struct bytes stored, const struct buffer *file)
{
    const char *text = buffer_text(file);
    if (memchr(stored.data, 0, stored.length) || starts_with(stored.data, "Salted__"))
        return strlen(text) == file->length;
    for (const char *at = stored.data; *at; at += *at != '\0') {
        struct bytes word = {at, strspn(at, ALPHANUMERIC "+/")};
        if (word.length >= MIN_CIPHERTEXT && score_value(word) == VALUE_RANDOM &&
            !memmem(text, file->length, word.data, word.length))
            return true;
        at += word.length;
    }
    return false;
}

enum finding { NOTHING, SECRET_IN_FILE, FILTER_ENCRYPTS };

/* Some filters put a key in place of a placeholder, or only take it out. */
static enum finding examine(const struct tracked_files *files, const char *path, size_t *samples_left,
                            struct memo *memo)
{
    const struct index_entry *entry = tracked_entry_within(files, path);
    const char *host = path_join(files->git.folder, path);
    scoped_buffer file = {.limit = MAX_FILE_BYTES};
    memo_watch(memo, host);
    scoped_fd source = open(host, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (!entry || source < 0 || buffer_read(&file, source) < 0) {
        memo->is_unreliable |= entry && errno != EFBIG && !means_no_regular_file(errno);
        return NOTHING;
    }
    struct bytes stored, text = {buffer_text(&file), file.length};
    const char *secret = secret_in_text(text, TEXT_SETTINGS);
    if ((!secret && !*samples_left) || file_is_as_staged(files, entry, host))
        return NOTHING;
    if (staged_content(files, entry, 4 * MIB, &stored, &(struct error){0}) < 0) {
        memo->is_unreliable = true;
        return secret ? SECRET_IN_FILE : NOTHING;
    }
    if (*samples_left && ((*samples_left)--, is_ciphertext(stored, &file)))
        return FILTER_ENCRYPTS;
    /* What git has too is no secret from the job. */
    while (secret) {
        const char *end = strchrnul(secret, '\n');
        if (!memmem(stored.data, stored.length, secret, (size_t)(end - secret)))
            return SECRET_IN_FILE;
        secret = secret_in_text((struct bytes){end, text.length - (size_t)(end - text.data)}, TEXT_SETTINGS);
    }
    return NOTHING;
}

/* Returns whether the filter encrypts. That none of its files holds a secret is remembered. */
static bool examine_all(struct tracked_files *files, const string_list *paths, size_t samples)
{
    scoped_memo memo = {0};
    string_list none = {0};
    size_t earlier = files->encrypted.count;
    memo_add_key(&memo, arena_format("filtered files, %zu samples, in %s", samples, files->git.folder));
    FOR_EACH (path, *paths) {
        const struct index_entry *entry = tracked_entry_within(files, *path);
        memo_add_key(&memo, arena_format("%s %s", entry ? entry->id : "", *path));
    }
    if (memo_recall(&memo, &none))
        return false;
    FOR_EACH (path, *paths) {
        enum finding finding = examine(files, *path, &samples, &memo);
        if (finding == FILTER_ENCRYPTS)
            return true;
        if (finding == SECRET_IN_FILE)
            PUSH(files->encrypted, *path);
    }
    if (files->encrypted.count == earlier)
        memo_keep(&memo, &none);
    return false;
}

static int add_files_of(struct tracked_files *files, const char *filter, struct error *error)
{
    string_list paths = {0};
    int outcome =
        git_list(&files->git, GIT_WORDS("ls-files", "-z", "--", arena_format(":(attr:filter=%s)", filter)),
                 "", &paths, error);
    size_t earlier = files->encrypted.count;
    bool encrypts = names_encryption(filter);
    /* These store a hash in place of a large file. */
    if (paths.count && !encrypts && !is_among(" annex fat media ", (struct bytes){filter, strlen(filter)})) {
        const char *smudge = command_of(files, filter);
        size_t samples = *smudge && !same(path_name(smudge), "cat\n") ? MAX_SAMPLES : 0;
        encrypts = names_encryption(smudge) || examine_all(files, &paths, samples);
    }
    for (size_t i = 0; encrypts && i < paths.count; i++)
        PUSH(files->encrypted, paths.items[i]);
    if (files->encrypted.count == earlier)
        PUSH(files->plain_filters, filter);
    free(paths.items);
    return outcome;
}

bool filters_are_used_around(const char *path)
{
    while (!same(path, "/") && !has(path, ".git"))
        path = path_parent(path);
    if (!has(path, ".git"))
        return false;
    string_list filters = {0};
    add_filters(path_join(path, ".git/info/attributes"), &filters);
    add_filters(path_join(path, ".gitattributes"), &filters);
    free(filters.items);
    /* Tools such as git-crypt define theirs here, wherever its attributes are. */
    const char *config = read_small_file(path_join(path, ".git/config"));
    while (config && (config = strstr(config, "[filter \"")) && starts_with(config, "[filter \"lfs\""))
        config++;
    return filters.count || config;
}

int filters_find_encrypted(struct tracked_files *files, struct error *error)
{
    string_list filters = {0};
    add_filters(path_join(files->git.folder, ".git/info/attributes"), &filters);
    FOR_EACH (entry, files->entries)
        if (S_ISREG(entry->mode) && same(path_name(entry->path), ".gitattributes"))
            add_filters(path_join(files->git.folder, entry->path), &filters);
    int outcome = filters.count > MAX_FILTERS
                      ? fail(error, "its attributes name more than %d filters", MAX_FILTERS)
                      : 0;
    for (size_t i = 0; outcome == 0 && i < filters.count; i++)
        outcome = add_files_of(files, filters.items[i], error);
    free(filters.items);
    SORT(files->encrypted, compare_paths);
    return outcome;
}
