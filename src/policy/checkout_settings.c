/* Reads the few settings that describe a checkout. The repository's own may be hostile, so none that names a
 * program or a file is passed on. */
#include "policy/repository.h"

#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"
#include "workspace/copy.h"

#include <stdlib.h>
#include <string.h>

static const char *const carried[] = {"filemode", "symlinks",       "ignorecase",        "autocrlf",
                                      "eol",      "sparsecheckout", "sparsecheckoutcone"};

/* Each is a scope and a NUL, then a name, a newline, a value and a NUL. git fails if it finds none. */
void checkout_read_settings(struct checkout *checkout)
{
    scoped_buffer listing = {.limit = MIB};
    git_capture(&checkout->git, LIST_SETTINGS, &listing, &(struct error){0});
    for (const char *scope = buffer_text(&listing), *end = scope + listing.length, *name;
         scope < end && (name = scope + strlen(scope) + 1) < end; scope = name + strlen(name) + 1) {
        char *value = arena_string(name);
        const char *key = strsep(&value, "\n");
        PUSH(checkout->settings, (struct git_setting){key, value ? value : "true",
                                                      same(scope, "global") || same(scope, "system")});
    }
}

/* The last value stands. */
const char *checkout_setting(const struct checkout *checkout, const char *name)
{
    const char *value = NULL;
    FOR_EACH (setting, checkout->settings)
        if (same(setting->name, name))
            value = setting->value;
    return value;
}

static bool is_on(const struct checkout *checkout, const char *name, bool by_default)
{
    const char *value = checkout_setting(checkout, name);
    return value ? !strcasecmp(value, "true") || !strcasecmp(value, "yes") || !strcasecmp(value, "on") ||
                       strtol(value, NULL, 10)
                 : by_default;
}

/* The copies have new inodes and change times, so git is told to go by size and time of modification. */
static const char *make_config(const struct checkout *checkout, const struct checkout_spec *spec)
{
    scoped_buffer config = {0};
    buffer_format(&config,
                  "[core]\n\trepositoryformatversion = %d\n\tbare = false\n\tcheckstat = minimal\n"
                  "\ttrustctime = false\n%s",
                  spec->is_sha256,
                  *spec->user_attributes ? "\tattributesfile = .git/" USER_ATTRIBUTES_FILE "\n" : "");
    for (size_t i = 0; i < LENGTH(carried); i++) {
        const char *value = checkout_setting(checkout, arena_format("core.%s", carried[i]));
        if (value && strlen(value) <= strlen("native") &&
            !value[strspn(value, "01abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")])
            buffer_format(&config, "\t%s = %s\n", carried[i], value);
    }
    buffer_add_string(&config, spec->is_sha256 ? "[extensions]\n\tobjectformat = sha256\n" : "");
    return arena_string(buffer_text(&config));
}

const char *git_rules_in(const char *path)
{
    scoped_buffer text = {.limit = 16 * MIB};
    scoped_buffer rules = {0};
    scoped_fd file = path ? open_through_no_link(path, O_RDONLY | O_NONBLOCK | O_NOCTTY) : -1;
    string_list lines = split(file >= 0 && buffer_read(&text, file) == 0 ? buffer_text(&text) : "", "\n");
    FOR_EACH (line, lines)
        if (**line != '#')
            buffer_format(&rules, "%s\n", *line);
    return arena_string(buffer_text(&rules));
}

static const char *find_user_attributes(const struct checkout *checkout)
{
    const char *home = getenv("HOME") ? getenv("HOME") : "/", *settings = getenv("XDG_CONFIG_HOME");
    const char *path =
        path_join(settings && *settings ? settings : path_join(home, ".config"), "git/attributes");
    FOR_EACH (setting, checkout->settings)
        if (setting->is_users && same(setting->name, "core.attributesfile"))
            path = starts_with(setting->value, "~/") ? path_join(home, setting->value + 2) : setting->value;
    return *path == '/' ? path_real(path) : NULL;
}

/* A filter that only cleans leaves in the work tree what it keeps out of commits. */
static string_list choose_filters(const struct checkout *checkout)
{
    string_list filters = {0};
    FOR_EACH (setting, checkout->settings) {
        if (!starts_with(setting->name, "filter.") || !*setting->value ||
            same(path_name(setting->value), "cat"))
            continue;
        const char *name = setting->name + strlen("filter.");
        size_t length = (size_t)(strrchr(setting->name, '.') - name);
        if (starts_with(name, "lfs.") ||
            list_has(&checkout->tracked->plain_filters, arena_bytes(name, length)))
            PUSH(filters, arena_bytes(name, length));
    }
    return filters;
}

struct checkout_spec checkout_describe(const struct checkout *checkout)
{
    const char *eol = checkout_setting(checkout, "core.eol");
    struct checkout_spec spec = {
        .path = checkout->path,
        .common_folder = checkout->common_folder,
        .own_attributes = git_rules_in(path_join(checkout->common_folder, "info/attributes")),
        .user_attributes = git_rules_in(find_user_attributes(checkout)),
        .filters = choose_filters(checkout),
        .is_sha256 = same(checkout->object_format, "sha256"),
        .is_sparse = is_on(checkout, "core.sparsecheckout", false),
        .has_links = is_on(checkout, "core.symlinks", true),
        .adds_cr = is_on(checkout, "core.autocrlf", false) || (eol && !strcasecmp(eol, "crlf"))};
    spec.config = make_config(checkout, &spec);
    return spec;
}
