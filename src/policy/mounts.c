/* The profile's [mounts]. */
#include "policy/internal.h"

#include "policy/profile/values.h"
#include "policy/system/system.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/walk.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_SEARCHED_ENTRIES = 2000000 };

struct cover_search {
    struct policy *policy;
    const char *target, *reason;
    size_t seen;
};

/* A read-only mount does not stop a connection to a socket or a write to a FIFO, so each one is covered. */
static int cover_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct cover_search *search = context;
    if (++search->seen > MAX_SEARCHED_ENTRIES)
        return fail(error, "it holds more than %d entries; mount narrower paths", MAX_SEARCHED_ENTRIES);
    if (entry->type == DT_SOCK || entry->type == DT_FIFO) {
        view_cover(search->policy, path_join(search->target, entry->path), false, search->reason);
        return WALK_SKIP;
    }
    /* What we cannot enter, the job cannot either. */
    return entry->type == DT_DIR && faccessat(entry->folder, entry->name, X_OK, AT_EACCESS) == 0 ? WALK_ENTER
                                                                                                 : WALK_SKIP;
}

static int cover_sockets(struct policy *policy, struct mount_rule rule, const char *reason,
                         struct error *error)
{
    struct cover_search search = {policy, rule.target, reason, 0};
    scoped_fd folder = open(rule.source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (walk_folder(folder, &(struct walk){.visit = cover_entry, .context = &search}, error) < 0)
        return fail_within(error, "%s: cannot search %s for sockets", reason, rule.source);
    return 0;
}

/* Lists of links, names and numbers, which every run gets and in which no program keeps a secret. */
static bool is_system_table(const char *path)
{
    return fnmatch(
               "/etc/"
               "@(alternatives|crypto-policies|fonts|ld.so.cache|matplotlibrc|mime.types|protocols|services)",
               path, FNM_EXTMATCH) == 0;
}

static int check_paths(struct mount_rule rule, const char *place, struct error *error)
{
    static const char *const whole[] = {"/", "/tmp", "/home", "/dev", "/dev/shm", HOME_FOLDER, JOB_FOLDER};
    bool taken = path_within(rule.target, "/proc") || path_within(rule.target, OUT_FOLDER);
    for (size_t i = 0; i < LENGTH(whole); i++)
        taken |= same(rule.target, whole[i]);
    if (taken)
        return fail(error, "%s: %s is the sandbox's own; choose another place with 'PATH -> /OTHER'", place,
                    rule.target);
    const char *real = path_real(rule.source);
    if (real && (same(real, "/") || path_within(real, "/proc")))
        return fail(error, "%s: mounting %s would show the host's processes; mount narrower paths", place,
                    real);
    return 0;
}

static int add_mount(struct policy *policy, struct mount_rule rule, const struct origin *origin,
                     struct error *error)
{
    if (!is_built_in(origin->kind) && check_paths(rule, origin->place, error) < 0)
        return -1;
    enum search_scope search = is_system_table(rule.source) ? SEARCH_NOTHING : SEARCH_WHOLE;
    struct view_entry *entry = view_mount(policy, rule.source, rule.target, search, origin->place, error);
    if (!entry)
        return -1;
    entry->is_system = is_built_in(origin->kind);
    entry->is_asked_for = !is_built_in(origin->kind);
    if (entry->is_system || !entry->is_folder)
        return 0;
    return cover_sockets(policy, rule, origin->place, error);
}

static int add_if_present(struct policy *policy, struct mount_rule rule, const struct origin *origin,
                          struct error *error)
{
    struct stat status;
    bool present = stat(rule.source, &status) == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
    return present ? add_mount(policy, rule, origin, error) : 0;
}

static int add_optional(struct policy *policy, const struct text_setting *setting, struct error *error)
{
    struct mount_rule rule = mount_rule_parse(setting);
    if (!strpbrk(setting->value, "*?["))
        return add_if_present(policy, rule, &setting->origin, error);
    string_list found = glob_paths(rule.source, 0);
    FOR_EACH (path, found)
        if (add_if_present(policy, (struct mount_rule){*path, path_tidy(*path)}, &setting->origin, error) < 0)
            return -1;
    return 0;
}

int view_add_profile_mounts(struct policy *policy, struct error *error)
{
    const struct profile *profile = &policy->request->profile;
    FOR_EACH (setting, profile->optional)
        if ((system_of(policy)->takes_built_in_mounts || !is_built_in(setting->origin.kind)) &&
            add_optional(policy, setting, error) < 0)
            return -1;
    FOR_EACH (setting, profile->read_only)
        if (add_mount(policy, mount_rule_parse(setting), &setting->origin, error) < 0)
            return -1;
    FOR_EACH (setting, profile->layers) {
        struct mount_rule rule = mount_rule_parse(setting);
        if (check_paths(rule, setting->origin.place, error) < 0 ||
            view_add_layer_or_copy(policy, rule.source, rule.target, setting->origin.place, error) < 0)
            return -1;
    }
    return 0;
}

void mounts_expand_patterns(struct profile *profile)
{
    list_setting expanded = {0};
    FOR_EACH (pattern, profile->optional) {
        if (!is_built_in(pattern->origin.kind)) {
            PUSH(expanded, *pattern);
            continue;
        }
        string_list found = glob_paths(pattern->value, 0);
        FOR_EACH (path, found)
            PUSH(expanded, (struct text_setting){.value = *path, .origin = pattern->origin});
    }
    profile->optional = expanded;
}
