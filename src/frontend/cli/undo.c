/* --undo, --history and --forget. */
#include "frontend/modes.h"

#include "frontend/cli/messages.h"
#include "policy/in_place/scan.h"
#include "result/json.h"
#include "run/in_place/recorder.h"
#include "run/session/session.h"
#include "util/cache.h"
#include "util/fd.h"
#include "util/path.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SHOWN_CHANGES = 10 };

static const char *const kind_names[] = {[ENTRY_RUN] = "run",
                                         [ENTRY_KILLED] = "killed",
                                         [ENTRY_APPLY] = "apply",
                                         [ENTRY_BETWEEN] = "between",
                                         [ENTRY_UNDO] = "undo"};

struct command {
    struct undo_project project;
    const struct options *options;
};

static struct policy *policy_of(const struct undo_project *project, struct error *error)
{
    static struct request request;
    static struct policy policy;
    const struct options *options = ((const struct command *)project)->options;
    if (!request.in_place) {
        request = options_common_request(options);
        request.kind = JOB_COMMAND;
        request.name = "true";
        request.workdir = project->top;
        request.in_place = request.is_only_explained = true;
        if (options_load_profile(options, options->profiles.count ? NULL : "sh", &request.profile, error) <
                0 ||
            policy_make(&policy, &request, false, error) < 0)
            return request.in_place = false, NULL;
    }
    return &policy;
}

static int find_hidden(struct undo_project *project, string_list *hidden, struct error *error)
{
    struct policy *policy = policy_of(project, error);
    return policy ? scan_for_hidden(policy, project, hidden, error) : -1;
}

/* An undo can join what several jobs left into a repository, or a protected name, that no guard has seen. So
 * it is checked as a job is. Only the last run is taken back with no check, since a job must not block that.
 */
static int take_back_and_check(struct command *command, struct undo_report *report, struct error *error)
{
    const char *id = command->options->undo_id;
    if (!undo_has_history(command->project.top))
        return undo_take_back(&command->project, id, report, error);
    struct project_scan before, after;
    struct policy *policy = policy_of(&command->project, error);
    bool is_checked = policy && scan_once(&before, policy, NULL, error) == 0;
    if (!is_checked && id)
        return fail_within(
            error, "nothing is undone, since the project cannot be checked; a plain --undo needs no check");
    int outcome = undo_take_back(&command->project, id, report, error);
    if (!is_checked || (outcome < 0 && !report->id))
        return outcome;
    struct error failure;
    if (scan_once(&after, policy, &before, &failure) < 0)
        say("the restored files could not all be checked: %s", failure.text);
    FOR_EACH (move, after.moved_aside)
        say("moved %s, since a job may have made it and your tools would run it unasked", *move);
    return outcome;
}

static int find_project(const struct options *options, struct command *command, struct error *error)
{
    const char *named = options->project ? options->project : getenv("SBXRUN_PROJECT");
    const char *start = path_real(named && *named ? named : "."), *repository = NULL;
    *command = (struct command){{.top = start, .find_hidden = find_hidden}, options};
    if (!start)
        return fail_errno(error, "cannot use %s", named && *named ? named : "the current folder");
    for (const char *folder = start; !(named && *named) && !same(folder, "/"); folder = path_parent(folder)) {
        if (undo_has_history(folder))
            return command->project.top = folder, 0;
        /* A repository within a project can be one that a job has made. */
        if (!repository && access(path_join(folder, ".git"), F_OK) == 0)
            command->project.top = repository = folder;
    }
    return 0;
}

static json_t *entry_to_json(const struct undo_entry *entry, const struct undo_changes *changes)
{
    char time_text[32] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){(time_t)entry->time}, &parts))
        (void)strftime(time_text, sizeof time_text, "%FT%TZ", &parts);
    json_t *object = json_pack(
        "{so ss ss so sb so sb}", "id", json_text(entry->id), "time", time_text, "kind",
        kind_names[entry->kind], "command", json_text(entry->command), "undone", entry->is_undone != 0,
        "undoes", json_text(entry->kind == ENTRY_UNDO ? entry->related : NULL), "git", changes->has_git);
    json_add_changes(object, changes->listed.items, changes->listed.count,
                     changes->count - changes->listed.count);
    return object;
}

static void print_json(const struct undo_entry *entry, const struct undo_changes *changes)
{
    scoped_json object = entry_to_json(entry, changes);
    scoped_buffer line = {0};
    json_add_line(&line, object);
    (void)fputs(line.data, stdout);
}

static const char *describe(const struct undo_entry *entry)
{
    return entry->kind == ENTRY_BETWEEN ? "(between commands: by you, or by a process that was left running)"
           : entry->kind == ENTRY_UNDO  ? arena_format("(undo of %.12s)", shown(entry->related))
                                        : arena_format("%s%s",
                                                      entry->kind == ENTRY_KILLED  ? "(killed) "
                                                       : entry->kind == ENTRY_APPLY ? "(--apply) "
                                                                                    : "",
                                                       shown(entry->command));
}

static void print_text(const struct undo_entry *entry, const struct undo_changes *changes)
{
    char time_text[32] = "";
    struct tm parts;
    if (localtime_r(&(time_t){(time_t)entry->time}, &parts))
        (void)strftime(time_text, sizeof time_text, "%F %T", &parts);
    printf("%.12s  %s  %s%s\n", shown(entry->id), time_text, entry->is_undone ? "[undone] " : "",
           describe(entry));
    for (size_t i = 0; i < MIN(changes->listed.count, SHOWN_CHANGES); i++)
        printf("    %c %s\n", "AMD"[changes->listed.items[i].kind], shown(changes->listed.items[i].path));
    if (changes->count > SHOWN_CHANGES)
        printf("    and %zu more\n", changes->count - SHOWN_CHANGES);
    if (changes->has_git)
        puts("    and git's own files");
}

int mode_history(const struct options *options)
{
    struct command command;
    struct error error;
    undo_take_rights();
    if (find_project(options, &command, &error) < 0 ||
        undo_list(&command.project, options->json ? print_json : print_text, &error) < 0)
        return say_error(&error);
    if (!options->quiet && !undo_has_history(command.project.top))
        say("no run has changed %s", command.project.top);
    return 0;
}

int mode_undo(const struct options *options)
{
    struct command command;
    struct undo_report report = {0};
    struct error error;
    (void)signal(SIGXFSZ, SIG_IGN);
    undo_take_rights();
    if (find_project(options, &command, &error) < 0 || take_back_and_check(&command, &report, &error) < 0)
        return say_error(&error);
    for (size_t i = 0; i < MIN(report.notes.count, SHOWN_CHANGES); i++)
        say("%s", report.notes.items[i]);
    if (report.notes.count > SHOWN_CHANGES)
        say("and so for %zu more", report.notes.count - SHOWN_CHANGES);
    report.target.is_undone = true;
    if (options->json)
        print_json(&report.target, &report.changes);
    else if (!options->quiet)
        print_text(&report.target, &report.changes);
    if (!options->json && !options->quiet)
        printf("To bring it back: sbxrun --undo=%.12s\n", report.id);
    return 0;
}

int mode_forget(const struct options *options)
{
    struct command command;
    struct error error;
    if (find_project(options, &command, &error) < 0 ||
        project_sessions_close(command.project.top, &error) < 0)
        return say_error(&error);
    undo_take_rights();
    return undo_forget(command.project.top, &error) < 0 ? say_error(&error) : 0;
}
