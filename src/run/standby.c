/* The lifetime of a standby. The interpreter is started on an empty job file, with run.loader holding it
 * back. On descriptor 3 the loader is sent the modules' names, one a line, and an empty line. It answers with
 * an empty line, or with what failed. Then it is sent each argument with a NUL after it, and at the end of
 * those the job file is ready. */
#include "run/standby.h"

#include "backend/spec_codec.h"
#include "core/late_covers.h"
#include "policy/profile/values.h"
#include "run/lifetime.h"
#include "run/run.h"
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
enum { MAX_WORD_BYTES = 120000 };

struct standby {
    struct request request;
    struct result result;
    struct run *run;
    bool is_ready;
    const char *failure;
    char sources[SHA256_HEX + 1];
};

int standby_check(const struct profile *profile, struct error *error)
{
    if (profile->preload.count &&
        request_needs_build(&(struct request){.profile = *profile, .kind = JOB_CODE}))
        return fail(
            error,
            "%s: run.preload starts the interpreter before there is a job to build; clear it, or run.build",
            profile->preload.items[0].origin.place);
    if (profile->preload.count && !profile->loader.value)
        return fail(
            error,
            "%s: run.preload needs run.loader, which the python and node profiles have; extend one of them",
            profile->preload.items[0].origin.place);
    return isolation_check(
        &(struct request){.profile = *profile, .loader = profile->preload.count ? &profile->loader : NULL},
        error);
}

struct fingerprint {
    const struct sandbox_spec *spec;
    const struct hiding *hidden;
    unsigned hidden_depth;
    struct sha256 hash;
};

static void fingerprint_entry(struct fingerprint *fingerprint, int folder, const char *name, int flags)
{
    struct stat status = {0};
    fstatat(folder, name, &status, flags);
    bool is_folder = S_ISDIR(status.st_mode); /* its times change with what is left out, too */
    int64_t facts[] = {(int64_t)status.st_ino, status.st_mode, is_folder ? 0 : status.st_size,
                       is_folder ? 0 : status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec};
    sha256_add(&fingerprint->hash, name, strlen(name) + 1);
    sha256_add(&fingerprint->hash, facts, sizeof facts);
}

static int fingerprint_visit(const struct walk_entry *entry, void *context, struct error *error)
{
    struct fingerprint *fingerprint = context;
    if ((fingerprint->hidden &&
         hiding_visit(fingerprint->hidden, entry->path, entry, &fingerprint->hidden_depth) == HIDDEN) ||
        entry_is_excluded(fingerprint->spec, entry->folder, entry->name, error) > 0)
        return WALK_SKIP;
    fingerprint_entry(fingerprint, entry->folder, entry->name, AT_SYMLINK_NOFOLLOW);
    return WALK_ENTER;
}

static void fingerprint_path(struct fingerprint *fingerprint, const char *path)
{
    struct error ignored;
    scoped_fd folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    fingerprint_entry(fingerprint, AT_FDCWD, path, 0);
    if (folder >= 0)
        walk_folder(folder, &(struct walk){.visit = fingerprint_visit, .context = fingerprint}, &ignored);
}

void standby_fingerprint(const struct request *request, char digest[SHA256_HEX + 1])
{
    struct policy policy = {.request = request};
    struct fingerprint fingerprint = {.spec = &policy.spec};
    exclusions_find(&policy);
    sha256_start(&fingerprint.hash);
    FOR_EACH (path, request->input_paths)
        fingerprint_path(&fingerprint, *path);
    const list_setting *read_once[] = {&request->profile.credentials.from_file,
                                       &request->profile.network.ca_files};
    for (size_t i = 0; i < LENGTH(read_once); i++)
        FOR_EACH (file, *read_once[i])
            fingerprint_path(&fingerprint, origin_path(&file->origin, file->value));
    /* Whether git tracks a name is not known here, so .git and the built-in list count too. */
    struct hiding hidden = policy.spec.workspace.hidden;
    if (request->profile.workdir.git.value || request->profile.workdir.tracked.value == TRACKED_SHOW)
        hidden.built_in_hide.count = 0;
    fingerprint.hidden = &hidden;
    FOR_EACH (layer, request->profile.layers)
        fingerprint_path(&fingerprint, mount_rule_parse(layer).source);
    if (request->workdir)
        fingerprint_path(&fingerprint, request->workdir);
    sha256_end(&fingerprint.hash, digest);
    free_pointer(&policy.spec.workspace.exclusions.items);
}

/* It never waits: what does not fit in the socket makes the run a fresh one. */
static bool send_to_loader(const struct run *run, const struct buffer *text)
{
    return !text->length || send(run->backend.sandbox.channel, text->data, text->length,
                                 MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)text->length;
}

const char *standby_preload(struct run *run)
{
    struct supervisor *supervisor = run->supervisor;
    scoped_buffer names = {0};
    char answer[512];
    int channel = run->backend.sandbox.channel;
    FOR_EACH (name, run->request->profile.preload)
        buffer_format(&names, "%s\n", name->value);
    buffer_add(&names, "\n", 1);
    /* If the interpreter has gone, the wait finds out why. */
    if (!send_to_loader(run, &names) && errno != EPIPE && errno != ECONNRESET)
        return "its loader cannot be sent the modules' names";
    bool is_alive = supervisor_wait(supervisor, channel, PRELOAD_TIMEOUT, "it took too long");
    ssize_t got = is_alive ? recv(channel, answer, sizeof answer - 1, MSG_DONTWAIT) : 0;
    if (got > 0) {
        answer[got] = '\0';
        return answer[0] == '\n' ? NULL : arena_bytes(answer, strcspn(answer, "\n"));
    }
    if (is_alive)
        supervisor_wait(supervisor, -1, SECOND, "the loader gave no answer");
    for (char *end = names.data; (end = strchr(end, '\n'));)
        *end = ' ';
    const char *why = run->result->message ? run->result->message : "the interpreter ignored run.loader";
    return names.length < 2 ? why : arena_format("%.*s: %s", (int)names.length - 2, names.data, why);
}

struct run *standby_new_run(const struct lifetime *lifetime, struct request *request, struct result *result)
{
    struct run *run = run_new(lifetime, request, result);
    run->backend.resources.channel_type = SOCK_STREAM;
    return run;
}

struct standby *standby_await(const struct request *blank, int orders)
{
    struct standby *standby = arena_alloc(sizeof *standby);
    standby->request = *blank;
    standby->request.loader = &standby->request.profile.loader;
    result_init(&standby->result);
    standby_fingerprint(blank, standby->sources);
    static const struct lifetime started_ahead = {.start = run_spawn};
    struct run *run = standby->run = standby_new_run(&started_ahead, &standby->request, &standby->result);
    standby->is_ready = run_start(run) == 0 && !(standby->failure = standby_preload(run)) &&
                        supervisor_wait_paused(run->supervisor, orders);
    if (standby->is_ready)
        return standby;
    run_close(run, 0);
    struct pollfd any[] = {{orders, POLLIN, 0}, {blank->caller.signal_fd, POLLIN, 0}};
    if (standby->result.cancel_signal)
        raise(standby->result.cancel_signal);
    TEMP_FAILURE_RETRY(poll(any, LENGTH(any), -1));
    return standby;
}

bool standby_has_command(const struct job_spec *started, const struct job_spec *job, size_t own_args)
{
    for (size_t i = 0; i + 1 < started->argv.count; i++)
        if (i + 1 >= job->argv.count || !same(started->argv.items[i], job->argv.items[i]))
            return false;
    return started->argv.count + own_args == job->argv.count;
}

static bool has_variables(const struct job_spec *started, const struct job_spec *job)
{
    for (size_t i = 0; i + 1 < MIN(started->environment.count, job->environment.count); i++)
        if (!same(started->environment.items[i], job->environment.items[i]))
            return false;
    return started->environment.count == job->environment.count;
}

/* Makes the specs that the request would have on the standby's cores, and compares them. */
static bool fits(const struct standby *standby, struct request *request, struct policy *wanted)
{
    const struct run *run = standby->run;
    const struct policy *started = &run->policy;
    char sources[SHA256_HEX + 1];
    request->loader = &request->profile.loader;
    request->cores = &started->spec.cpus;
    request->has_busy_neighbours = standby->request.has_busy_neighbours;
    limits_fit_to_caller(&request->profile.limits);
    if (policy_make(wanted, request, run->cgroup.parent >= 0, &(struct error){0}) < 0 ||
        !spec_fits(&started->spec, &wanted->spec) ||
        !standby_has_command(&started->job, &wanted->job, request->args.count) ||
        !has_variables(&started->job, &wanted->job) ||
        late_covers_missing(&run->backend.sandbox, &run->backend.host->view))
        return false;
    standby_fingerprint(request, sources);
    return same(sources, standby->sources) && !signals_pending_cancel() &&
           wanted->job.code.length + run->workspace.bytes <= wanted->spec.limits.input;
}

bool standby_hand_over(struct run *run, struct bytes code, const string_list *words)
{
    scoped_buffer text = {0};
    scoped_fd copies = code.length ? workspace_open_inputs(&run->backend.sandbox) : -1;
    scoped_fd job_file = code.length ? open_beneath(copies, run->policy.spec.job_file, O_WRONLY, 0) : -1;
    FOR_EACH (word, *words)
        buffer_add(&text, *word, strlen(*word) + 1);
    /* An exec refuses a longer word, and then so must we. */
    return text.length <= MAX_WORD_BYTES &&
           (!code.length || write_all(job_file, code.data, code.length) == 0) && send_to_loader(run, &text);
}

int standby_start_job(struct run *run)
{
    if (run_open_log(run) < 0 || run_record_start(run) < 0)
        return -1;
    close_fd(&run->backend.sandbox.channel);
    run_job(run);
    return 0;
}

void standby_run(struct standby *standby, const struct request *request, struct result *result)
{
    static struct policy wanted;
    struct request own = request ? *request : standby->request;
    if (standby->is_ready && request && fits(standby, &own, &wanted) &&
        standby_hand_over(standby->run, wanted.job.code, &request->args)) {
        standby->request = own;
        standby->request.loader = NULL;
        standby->run->policy.job = wanted.job;
        standby->result.limits = &wanted.spec.limits; /* with the times that the request may have lowered */
        run_close(standby->run, standby_start_job(standby->run));
        *result = standby->result;
        return;
    }
    if (standby->is_ready)
        run_close(standby->run, 0);
    cpus_release();
    result->preload_failed = standby->failure && !signals_pending_cancel();
    if (result->preload_failed)
        PUSH(result->warnings,
             arena_format("run.preload failed, so the job started without it: %s", standby->failure));
    if (request)
        run(request, result);
}
