/* The interpreter is started on an empty job file, with run.loader holding it back. On descriptor 3 the
 * loader is sent the modules' names, one a line, and an empty line. It answers with an empty line, or with
 * what failed. Then it is sent each argument with a NUL after it, and at the end of those the job file is
 * ready. */
#include "run/standby.h"

#include "policy/profile/values.h"
#include "run/internal.h"
#include "util/fd.h"
#include "util/sha256.h"
#include "util/signals.h"
#include "util/walk.h"
#include "workspace/exclusions.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#define PRELOAD_TIMEOUT (60 * SECOND)

struct standby {
    struct request request;
    struct result result;
    struct run *run;
    struct supervisor *supervisor; /* NULL unless it is ready */
    const char *failure;
    char sources[SHA256_HEX + 1];
};

int standby_check(const struct profile *profile, struct error *error)
{
    if (profile->preload.count && !profile->loader.value)
        return fail(
            error,
            "%s: run.preload needs run.loader, which the python and node profiles have; extend one of them",
            profile->preload.items[0].origin.place);
    return isolation_check(&(struct request){.profile = *profile, .stands_by = profile->preload.count > 0},
                           error);
}

struct survey {
    const struct spec *spec;
    const list_setting *hidden;
    struct sha256 hash;
};

static void survey_entry(struct survey *survey, int folder, const char *name, int flags)
{
    struct stat status = {0};
    fstatat(folder, name, &status, flags);
    bool is_folder = S_ISDIR(status.st_mode); /* its times change with what is left out, too */
    int64_t facts[] = {(int64_t)status.st_ino, status.st_mode, is_folder ? 0 : status.st_size,
                       is_folder ? 0 : status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec};
    sha256_add(&survey->hash, name, strlen(name) + 1);
    sha256_add(&survey->hash, facts, sizeof facts);
}

static int survey_visit(const struct walk_entry *entry, void *context, struct error *error)
{
    struct survey *survey = context;
    if ((survey->hidden && is_hidden(survey->hidden, entry->path)) ||
        entry_is_excluded(survey->spec, entry->folder, entry->name, error) > 0)
        return WALK_SKIP;
    survey_entry(survey, entry->folder, entry->name, AT_SYMLINK_NOFOLLOW);
    return WALK_ENTER;
}

static void survey_path(struct survey *survey, const char *path)
{
    struct error ignored;
    scoped_fd folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    survey_entry(survey, AT_FDCWD, path, 0);
    if (folder >= 0)
        walk_folder(folder, &(struct walk){.visit = survey_visit, .context = survey}, &ignored);
}

/* Changes when one of the caller's files does, of which the standby may have held a copy for hours. */
static void survey_sources(const struct request *request, char digest[SHA256_HEX + 1])
{
    struct spec spec = {.request = request};
    struct survey survey = {.spec = &spec};
    exclusions_find(&spec);
    sha256_start(&survey.hash);
    FOR_EACH (path, request->input_paths)
        survey_path(&survey, *path);
    const list_setting *read_once[] = {&request->profile.credentials.from_file,
                                       &request->profile.network.ca_files};
    for (size_t i = 0; i < LENGTH(read_once); i++)
        FOR_EACH (file, *read_once[i])
            survey_path(&survey, origin_path(&file->origin, file->value));
    survey.hidden = &request->profile.hide;
    if (request->workdir)
        survey_path(&survey, request->workdir);
    sha256_end(&survey.hash, digest);
    free_pointer(&spec.exclusions.items);
}

/* It never waits: what does not fit in the socket makes the run a fresh one. */
static bool tell_loader(const struct standby *standby, const struct buffer *text)
{
    return !text->length || send(standby->run->sandbox.channel, text->data, text->length,
                                 MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)text->length;
}

/* Returns what failed, or NULL. */
static const char *preload(struct standby *standby, struct supervisor *supervisor)
{
    scoped_buffer names = {0};
    char answer[512];
    int channel = standby->run->sandbox.channel;
    FOR_EACH (name, standby->request.profile.preload)
        buffer_format(&names, "%s\n", name->value);
    buffer_add(&names, "\n", 1);
    tell_loader(standby, &names);
    bool is_alive = supervisor_prelude(supervisor, channel, PRELOAD_TIMEOUT);
    ssize_t got = is_alive ? recv(channel, answer, sizeof answer - 1, MSG_DONTWAIT) : 0;
    if (got > 0) {
        answer[got] = '\0';
        return answer[0] == '\n' ? NULL : arena_bytes(answer, strcspn(answer, "\n"));
    }
    if (is_alive)
        supervisor_prelude(supervisor, -1, SECOND);
    for (char *end = names.data; (end = strchr(end, '\n'));)
        *end = ' ';
    const char *why =
        standby->result.message ? standby->result.message : "the interpreter ignored run.loader";
    return arena_format("%.*s: %s", (int)names.length - 2, names.data, why);
}

struct standby *standby_await(const struct request *blank, int orders)
{
    struct standby *standby = arena_alloc(sizeof *standby);
    standby->request = *blank;
    standby->request.stands_by = true;
    result_init(&standby->result);
    survey_sources(blank, standby->sources);
    struct run *run = standby->run = run_new(&standby->request, &standby->result);
    if (run_build(run) == 0 && sandbox_launch(&run->sandbox, &run->egress, &run->error) == 0) {
        struct supervisor *supervisor = supervisor_begin(&run->sandbox, &standby->result);
        if (!(standby->failure = preload(standby, supervisor)) && supervisor_rest(supervisor, orders)) {
            standby->supervisor = supervisor;
            return standby;
        }
    }
    run_close(run, 0);
    struct pollfd any[] = {{orders, POLLIN, 0}, {blank->signal_fd, POLLIN, 0}};
    if (standby->result.cancel_signal)
        raise(standby->result.cancel_signal);
    TEMP_FAILURE_RETRY(poll(any, LENGTH(any), -1));
    return standby;
}

static bool is_as_good_as_fresh(const struct standby *standby, const struct request *request)
{
    char sources[SHA256_HEX + 1];
    survey_sources(request, sources);
    struct stat now;
    FOR_EACH (step, standby->run->spec.view)
        if (step->kind == VIEW_BIND &&
            (stat(step->source, &now) < 0 || now.st_dev != step->device || now.st_ino != step->inode))
            return false;
    return same(sources, standby->sources) && !signals_pending_cancel() &&
           request->code.length + standby->run->sandbox.staged_bytes <= request->profile.limits.input.value;
}

static bool hand_over(struct standby *standby, const struct request *request)
{
    scoped_buffer args = {0};
    scoped_fd copies = sandbox_open_copies(&standby->run->sandbox);
    scoped_fd job_file = open_beneath(copies, standby->run->spec.job_file, O_WRONLY, 0);
    FOR_EACH (arg, request->args)
        buffer_add(&args, *arg, strlen(*arg) + 1);
    return job_file >= 0 && write_all(job_file, request->code.data, request->code.length) == 0 &&
           tell_loader(standby, &args);
}

static int start_job(struct standby *standby)
{
    struct run *run = standby->run;
    if (run_open_log(run) < 0 || run_record_start(run) < 0)
        return -1;
    close_fd(&run->sandbox.channel);
    run_see_through(run, standby->supervisor);
    return 0;
}

void standby_run(struct standby *standby, const struct request *request, struct result *result)
{
    if (standby->supervisor && request && is_as_good_as_fresh(standby, request) &&
        hand_over(standby, request)) {
        standby->request = *request;
        limits_fit_to_caller(&standby->request.profile.limits);
        run_close(standby->run, start_job(standby));
        *result = standby->result;
        return;
    }
    if (standby->supervisor)
        run_close(standby->run, 0);
    if (standby->failure && !signals_pending_cancel())
        PUSH(result->warnings, arena_format(PRELOAD_WARNING "%s", standby->failure));
    if (request)
        run(request, result);
}
