/* Says, once for each project, which of the caller's variables its files mention and the job does not get. A
 * test that such a variable turns on would be skipped in silence. */
#include "policy/tools/tools.h"

#include "policy/secrets/words.h"
#include "util/cache.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/sha256.h"
#include "util/walk.h"

#include <stdlib.h>
#include <string.h>

/* These bound the cost on a large tree. */
enum { MAX_FILE_BYTES = 128 << 10, MAX_BYTES = 16 << 20, MAX_ENTRIES = 10000, MAX_NAMES = 12 };

#define WORD "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
/* The sandbox has its own, or they describe the caller's login. */
#define ORDINARY \
    " path home user logname pwd oldpwd shell shlvl tmpdir hostname mail editor visual pager ps1 "
#define NOT_ITS_OWN " .git node_modules vendor target build dist __pycache__ .tox .venv venv "

struct mentions {
    string_list wanted, found;
    size_t bytes, entries;
};

static bool mentions(const char *text, const char *name)
{
    for (const char *at = text; (at = strstr(at, name)); at++)
        if ((at == text || !strchr(WORD, at[-1])) && strspn(at, WORD) == strlen(name))
            return true;
    return false;
}

static int search_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct mentions *search = context;
    if (++search->entries > MAX_ENTRIES || search->bytes > MAX_BYTES)
        return fail(error, "the tree is large");
    if (entry->type == DT_DIR)
        return is_among(NOT_ITS_OWN, (struct bytes){entry->name, strlen(entry->name)}) ||
                       faccessat(entry->folder, entry->name, R_OK | X_OK, 0) < 0
                   ? WALK_SKIP
                   : WALK_ENTER;
    static char text[MAX_FILE_BYTES];
    if (entry->type != DT_REG || read_text_at(entry->folder, entry->name, text, sizeof text) <= 0)
        return WALK_SKIP;
    search->bytes += strlen(text);
    FOR_EACH (name, search->wanted)
        if (!list_has(&search->found, *name) && mentions(text, *name))
            PUSH(search->found, *name);
    return WALK_SKIP;
}

static bool is_missed(const struct tools *tools, const char *name)
{
    struct bytes word = {name, strlen(name)};
    return word.length > 1 && strspn(name, WORD) == word.length && !is_among(ORDINARY, word) &&
           !starts_with(name, "SBXRUN") && !starts_with(name, "XDG_") && !starts_with(name, "GIT_") &&
           score_name(word) == NAME_ORDINARY && !job_has_variable(tools, name);
}

/* Whether this is the first time that the project meets this text. */
static bool is_new(int cache, const char *tree, const char *text)
{
    char key[SHA256_HEX + 1];
    sha256_of(arena_format("%s%c%s", tree, 0, text), strlen(tree) + 1 + strlen(text), key);
    if (symlinkat("seen", cache, key) == 0 || errno != EEXIST)
        return true;
    utimensat(cache, key, NULL, AT_SYMLINK_NOFOLLOW);
    return false;
}

void missed_variables_report(struct tools *tools)
{
    struct policy *policy = tools->exposure.policy;
    const struct request *request = policy->request;
    const char *tree = policy->spec.workspace.top;
    if (!tree || !request->profile.workdir.git.value || request->is_from_model)
        return;
    struct mentions search = {0};
    scoped_buffer state = {0};
    scoped_buffer names = {0};
    for (char **entry = environ; *entry; entry++) {
        const char *name = arena_bytes(*entry, strcspn(*entry, "="));
        if (is_missed(tools, name) && is_harmless_setting(*entry)) {
            PUSH(search.wanted, name);
            buffer_format(&state, "%s ", name);
        }
    }
    search.wanted = kept_list(search.wanted);
    /* The search is made again after a commit, or when the caller has other variables. */
    struct stat log = {0};
    (void)stat(path_join(tree, ".git/logs/HEAD"), &log);
    buffer_format(&state, "%lld", (long long)log.st_size);
    struct error ignored;
    scoped_fd cache =
        search.wanted.count && !request->is_only_explained ? cache_open("variables", true, &ignored) : -1;
    /* With no cache, everything is new and nothing is remembered. */
    if (!search.wanted.count || !is_new(cache, tree, state.data))
        return;
    scoped_fd top = open(tree, O_PATH | O_DIRECTORY | O_CLOEXEC);
    walk_folder(top, &(struct walk){.visit = search_entry, .context = &search}, &ignored);
    SORT(search.found, compare_strings);
    size_t count = 0;
    FOR_EACH (name, search.found)
        if (count < MAX_NAMES && is_new(cache, tree, *name))
            buffer_format(&names, "%s%s", count++ ? ", " : "", *name);
    free(search.found.items);
    if (cache >= 0)
        cache_sweep(cache, remove_file);
    if (count)
        PUSH(policy->warnings,
             arena_format("the project mentions variables of yours that the job does not get: "
                          "%s; pass one with -e NAME",
                          names.data));
}
