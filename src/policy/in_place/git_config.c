/* The keys are from git-config(1). git prints a key's first and last part in lower case. */
#include "policy/in_place/git_config.h"

#include "policy/secrets/text.h"
#include "policy/secrets/tracked.h"
#include "policy/tools/host_files.h"
#include "util/path.h"
#include "util/units.h"

#include <fnmatch.h>
#include <string.h>

static const char harmless_keys[] =
    "@(core.@(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|"
    "autocrlf|eol|safecrlf|whitespace|quotepath|abbrev|commentchar|compression|longpaths|sparsecheckout|"
    "sparsecheckoutcone|untrackedcache|preloadindex|trustctime|checkstat|commitgraph|multipackindex|"
    "splitindex|sharedrepository|fscache|bigfilethreshold)|"
    "extensions.@(objectformat|worktreeconfig|partialclone|refstorage|relativeworktrees|preciousobjects)|"
    "@(user|author|committer).@(name|email|useconfigonly)|init.defaultbranch|"
    "remote.*.@(url|pushurl|fetch|push|mirror|tagopt|prune|promisor|partialclonefilter|gh-resolved)|"
    "remote.pushdefault|branch.*.@(remote|pushremote|merge|rebase|description|vscode-merge-base)|"
    "branch.@(autosetupmerge|autosetuprebase|sort)|submodule.@(active|recurse)|"
    "submodule.*.@(url|active|branch|ignore|shallow|update|fetchrecursesubmodules)|"
    "pull.@(rebase|ff)|push.@(default|autosetupremote|followtags)|fetch.@(prune|prunetags|recursesubmodules)|"
    "merge.@(ff|conflictstyle|log|renames|renamelimit|autostash)|rerere.@(enabled|autoupdate)|"
    "rebase.@(autosquash|autostash|updaterefs)|commit.@(verbose|cleanup|gpgsign)|tag.@(sort|gpgsign)|"
    "diff.@(algorithm|renames|renamelimit|mnemonicprefix|noprefix|colormoved|context|submodule)|"
    "status.@(short|branch|showuntrackedfiles|submodulesummary)|log.@(date|decorate|follow)|"
    "gc.@(auto|autodetach|autopacklimit)|maintenance.auto|index.@(version|sparse|threads)|"
    "receive.@(denycurrentbranch|denynonfastforwards|denydeletes)|uploadpack.allow*|"
    "lfs.@(repositoryformatversion|*.access|*.locksverify)|i18n.*encoding|@(advice|color|feature|pack).*)";

/* These may run something, which is harmless within the sandbox. An unknown key could hold anything. */
static const char other_shown_keys[] = "@(core|extensions|include|includeif|alias|filter|diff|merge|commit|"
                                       "rebase|status|log|gc|lfs|url|gitflow|blame|format|apply|am|hook).*";
/* The job has no key to sign with, and has a list of its own of what to ignore. git submodule update would
 * write core.worktree anew, and does without it. */
static const char unusable_keys[] = "@(*.gpgsign|core.excludesfile|core.worktree)";

static bool matches(const char *pattern, const char *key)
{
    return fnmatch(pattern, key, FNM_EXTMATCH) == 0;
}

/* Each entry is a key, a newline, a value and a NUL. */
static int list(const struct policy *policy, const char *folder, const char *const *words,
                const struct buffer *input, git_config *config, struct error *error)
{
    struct repository git = {.program = git_find(policy->spec.workspace.top), .folder = folder};
    scoped_buffer listing = {.limit = 16 * MIB};
    if (git_exchange(&git, words, input, &listing, error) < 0)
        return -1;
    for (const char *at = buffer_text(&listing), *end = at + listing.length; at < end; at += strlen(at) + 1) {
        char *value = arena_string(at);
        const char *key = strsep(&value, "\n");
        if (strchr(key, '.'))
            PUSH(*config, (struct git_entry){key, value ? value : "true"});
    }
    return 0;
}

git_config git_config_in(const struct policy *policy, const char *folder)
{
    git_config config = {0};
    unsigned usual = git_limit_seconds(GIT_SECONDS);
    list(policy, folder, GIT_WORDS("config", "-z", "--list"), &(struct buffer){0}, &config,
         &(struct error){0});
    git_limit_seconds(usual);
    return config;
}

int git_config_parse(const struct policy *policy, const struct buffer *text, git_config *config,
                     struct error *error)
{
    if (!git_find(policy->spec.workspace.top) || memchr(buffer_text(text), '\0', text->length))
        return 0;
    if (list(policy, "/", GIT_WORDS("config", "-z", "--list", "--no-includes", "--file", "-"), text, config,
             error) == 0)
        return 1;
    return strstr(error->text, "bad config line") && strstr(error->text, "standard input") ? 0 : -1;
}

static void add_quoted(struct buffer *out, const char *text, const char *end)
{
    buffer_add(out, "\"", 1);
    for (; text < end; text++) {
        buffer_add(out, "\\", strchr("\"\\\n", *text) != NULL);
        buffer_add(out, *text == '\n' ? "n" : text, 1);
    }
    buffer_add(out, "\"", 1);
}

void git_config_write(struct buffer *out, struct git_entry entry)
{
    const char *first = strchr(entry.key, '.'), *last = strrchr(entry.key, '.');
    buffer_format(out, "[%.*s%s", (int)(first - entry.key), entry.key, first < last ? " " : "");
    if (first < last)
        add_quoted(out, first + 1, last);
    buffer_format(out, "]\n\t%s = ", last + 1);
    add_quoted(out, entry.value, strchr(entry.value, '\0'));
    buffer_add(out, "\n", 1);
}

const char *git_config_path(const char *folder, const char *value)
{
    const char *own = starts_with(value, "~/") ? in_home(value + 2) : NULL;
    return own ? own : path_join(folder, value);
}

bool git_entry_is_harmless(struct git_entry entry)
{
    /* NAME::ADDRESS runs a remote helper, and !COMMAND updates a submodule. */
    if (matches("@(remote|branch|submodule).*", entry.key) && !ends_with(entry.key, ".description") &&
        matches("@([-!]*|*([!/[])::*)", entry.value))
        return false;
    return matches(harmless_keys, entry.key) ||
           (matches("core.@(fsmonitor|hookspath)", entry.key) && matches("@(false|/dev/null)", entry.value) &&
            same(entry.key, "core.hookspath") == (*entry.value == '/'));
}

struct bytes url_credential_in(struct bytes text)
{
    const char *end = text.data + text.length;
    for (const char *at = text.data; (at = memmem(at, (size_t)(end - at), "://", 3));) {
        bool is_ssh = at - text.data >= 3 && !memcmp(at - 3, "ssh", 3);
        const char *start = at += 3, *sign = NULL;
        for (; at < end && !strchr("/ \t\n\"", *at); at++)
            sign = *at == '@' ? at : sign;
        /* Over HTTP, a token often stands in the place of the user. */
        if (sign > start && (!is_ssh || memchr(start, ':', (size_t)(sign - start))))
            return (struct bytes){start, (size_t)(sign - start)};
    }
    return (struct bytes){0};
}

static const char *without_url_credentials(const char *text)
{
    scoped_buffer rest = {0};
    for (struct bytes found; (found = url_credential_in((struct bytes){text, strlen(text)})).data;) {
        buffer_add(&rest, text, (size_t)(found.data - text));
        text = found.data + found.length + 1;
    }
    return rest.length ? arena_format("%s%s", rest.data, text) : text;
}

static bool holds_secret(struct git_entry entry)
{
    const char *line = arena_format("%s = %s\n", strrchr(entry.key, '.') + 1, entry.value);
    return matches("@(credential*.helper|*.*@(extraheader|token|pass|password|secret|apikey)*([!.]))",
                   entry.key) ||
           matches("*://*[?]*=*", line) || secret_in_text((struct bytes){line, strlen(line)}, TEXT_SETTINGS);
}

bool git_entry_has_credential(struct git_entry entry)
{
    return without_url_credentials(entry.key) != entry.key ||
           without_url_credentials(entry.value) != entry.value ||
           (!starts_with(entry.key, "branch.") && holds_secret(entry));
}

bool git_entry_for_job(struct git_entry *entry)
{
    *entry = (struct git_entry){without_url_credentials(entry->key), without_url_credentials(entry->value)};
    return (matches(harmless_keys, entry->key) || matches(other_shown_keys, entry->key)) &&
           !matches(unusable_keys, entry->key) && !git_entry_has_credential(*entry);
}
