/* --explain and --list-profiles: they run nothing. */
#include "frontend/modes.h"

#include "frontend/cli/messages.h"
#include "policy/policy.h"
#include "policy/profile/keys.h"
#include "util/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_row(const char *what, const char *origin)
{
    printf("  %-58s ; %s\n", shown(what), shown(origin));
}

/* A built-in loader is one value of many lines. */
static const char *first_line(const char *value)
{
    int length = (int)strcspn(value, "\n");
    return value[length] ? arena_format("%.*s (and more lines)", length, value) : value;
}

static void print_settings(const struct profile *profile)
{
    puts("Settings");
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (key->type == KEY_VARIABLE)
            continue;
        list_setting values = key_values(key, profile);
        FOR_EACH (value, values)
            print_row(arena_format("%s%s%s.%s = %s", key->section, value->label ? " " : "",
                                   value->label ? value->label : "", key->name, first_line(value->value)),
                      value->origin.place);
    }
}

static const char *describe_entry(const struct view_entry *entry)
{
    if (entry->lasts && entry->kind != VIEW_BIND)
        return entry->kind == VIEW_LAYER
                   ? arena_format("a layer over %s, writable, kept for this project", entry->source)
                   : "writable, kept for this project";
    switch (entry->kind) {
    case VIEW_LINK:
        return arena_format("link to %s", entry->source);
    case VIEW_BIND:
        return same(entry->source, entry->target) ? "read-only"
                                                  : arena_format("read-only, from %s", entry->source);
    case VIEW_GENERATED_FOLDER:
        return "the sandbox's own, read-only";
    case VIEW_PROGRAM:
        return "read-only, made by the build";
    case VIEW_DEVICE:
        return "device";
    case VIEW_SCRATCH:
        return entry->original ? arena_format("a copy of %s, writable, thrown away", entry->original)
                               : "writable, thrown away";
    case VIEW_LAYER:
        return arena_format("a layer over %s, writable, thrown away", entry->source);
    case VIEW_SHARED:
        return entry->is_guarded ? "the real folder, writable, less mounts.hide and workdir.protect"
                                 : arena_format("writable, kept in %s", entry->source);
    case VIEW_FILE:
    case VIEW_COVER:
        return "generated";
    default:
        return "the sandbox's own";
    }
}

static void print_spec(const struct policy *policy, const struct cgroup *cgroup, bool has_cgroup)
{
    const struct sandbox_spec *spec = &policy->spec;
    if (policy->image.folder) {
        puts("\nImage");
        print_row(policy->image.digest ? policy->image.digest : "a folder, which has no digest", "run.root");
        print_row(arena_format("the job starts in %s", start_folder(spec)), "run.root");
    }
    puts("\nMounts");
    /* The files for each core are left out, since each run picks its cores anew. */
    FOR_EACH (entry, spec->view)
        if (entry->kind != VIEW_FILE ||
            !path_within(path_parent(path_parent(entry->target)), "/sys/devices/system/cpu") ||
            same(path_parent(entry->target), "/sys/devices/system/cpu"))
            print_row(arena_format("%s: %s", entry->target, describe_entry(entry)), entry->reason);
    if (has_work_tree(policy->request) && !works_in_place(policy->request))
        print_row(arena_format("%s: starts as a copy, less mounts.hide", spec->job_folder),
                  policy->request->staged ? "the git index" : policy->request->workdir);
    FOR_EACH (path, policy->withheld)
        print_row(arena_format("%s: left out, as it may hold a secret", *path), "mounts.hide");
    FOR_EACH (path, spec->workspace.with)
        print_row(arena_format("%s/%s: from the work tree", spec->job_folder, *path), "workdir.with");
    if (spec->workspace.repository.count)
        print_row(arena_format("%s/.git: the history and the index, and no settings", spec->job_folder),
                  "workdir.git");
    FOR_EACH (input, spec->inputs)
        print_row(arena_format("%s/%s: read-only copy", input_folder(spec), input->target),
                  input->source ? input->source : "the code");
    puts("\nVariables");
    FOR_EACH (variable, policy->variables)
        print_row(arena_format("%s=%s", variable->label, variable->value), variable->origin.place);
    if (policy->warnings.count)
        puts("\nWarnings");
    FOR_EACH (warning, policy->warnings)
        printf("  %s\n", shown(*warning));
    printf("\nCommand\n ");
    FOR_EACH (word, policy->job.argv)
        printf(" %s", *word ? shown(*word) : "");
    printf("\n\nHost\n");
    const char *engine;
    struct error error;
    if (isolation_describe(&policy->request->profile, spec->isolation, &engine, &error) < 0)
        print_row(engine = error.text, "run.isolation");
    else if (engine)
        print_row(arena_format("the job runs within %s", engine), "run.isolation");
    if (spec->terminal.is_interactive)
        print_row("a terminal, so no built-in timeout or stream limit", "run.terminal");
    if (spec->identity.switched)
        print_row("the job runs as a spare uid", "the caller is root");
    else
        print_row(arena_format("the job runs as uid %u", spec->identity.uid), "the caller");
    if (!engine)
        print_row(has_cgroup ? "memory is kept by a cgroup" : "memory is kept by the watchdog",
                  has_cgroup ? cgroup->path : cgroup->why_none);
}

static int print_build(struct request request, bool has_cgroup, struct error *error)
{
    struct policy policy;
    request_change_for_build(&request);
    if (policy_make(&policy, &request, has_cgroup, error) < 0)
        return -1;
    printf("\nBuild\n ");
    FOR_EACH (word, policy.job.argv)
        printf(" %s", *word ? shown(*word) : "");
    putchar('\n');
    return 0;
}

int mode_explain(const struct options *options)
{
    static struct request request;
    static struct policy policy;
    struct cgroup cgroup;
    struct error error;
    const char *code_source;
    if (options_make_request(options, &request, &code_source, &error) < 0 ||
        options_complete_request(options, &request, &error) < 0)
        return say_error(&error);
    if (!options->code && !request.name) {
        request.kind = request.profile.interpreter.value ? JOB_CODE : JOB_COMMAND;
        request.name = request.kind == JOB_COMMAND ? "./COMMAND" : NULL;
    }
    request.is_only_explained = true;
    limits_fit_to_caller(&request.profile.limits);
    if (cgroup_open_for(&cgroup, &request.profile.limits, &error) < 0)
        return say_error(&error);
    bool has_cgroup = cgroup.parent >= 0;
    if (cgroup_close(&cgroup, &error) < 0 || policy_make(&policy, &request, has_cgroup, &error) < 0)
        return say_error(&error);
    printf("Profile\n  %s\n\n", shown(request.profile.source));
    print_settings(&request.profile);
    print_spec(&policy, &cgroup, has_cgroup);
    if (request_needs_build(&request) && print_build(request, has_cgroup, &error) < 0)
        return say_error(&error);
    FOR_EACH (warning, policy.warnings)
        say("%s", *warning);
    return 0;
}

int mode_list_profiles(const struct options *options)
{
    (void)options;
    string_list names = profile_names();
    int status = 0;
    SORT(names, compare_strings);
    FOR_EACH (name, names) {
        struct profile profile;
        struct error error;
        if (profile_load(&profile, *name, &error) < 0) {
            status = say_error(&error);
            continue;
        }
        const char *suffixes = "";
        FOR_EACH (suffix, profile.suffixes) {
            const char *selected = profile_for_suffix(suffix->value);
            if (selected && same(selected, *name))
                suffixes = arena_format("%s%s ", suffixes, suffix->value);
        }
        printf("%-10s %-15s %s (%s)\n", shown(*name), shown(suffixes),
               shown(profile.description.value ? profile.description.value : ""),
               is_built_in(profile.source_kind) ? "built in" : shown(profile.source));
    }
    free(names.items);
    return status;
}
