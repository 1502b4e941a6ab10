/* --batch: JSON Lines in, a fresh sandbox for each, and the results out in the same order. */
#include "modes/modes.h"

#include "base/fd.h"
#include "base/signals.h"
#include "cli/messages.h"
#include "modes/batch_request.h"
#include "modes/lines.h"
#include "watch/cgroup.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

/* For each worker, how many finished results may wait behind a slow one. */
enum { WAITING_PER_JOB = 64 };
enum { SIGNALS, INPUT, OUTPUT, FIRST_WORKER };

#define PROGRESS_INTERVAL (200 * MILLISECOND)

struct slot {
    json_t *labels; /* what the result gains: the id, the line, the folder */
    json_t *result; /* NULL while it runs */
    struct worker worker;
};

struct batch {
    struct service service;
    struct subfolders subfolders;
    struct lines lines;
    int signal_fd, cancel_signal;

    struct slot *ring;
    size_t ring_size;
    uint64_t accepted, written;
    struct slot **running;
    size_t running_count, jobs;

    uint64_t ok, not_started;
    bool shows_progress;
    nanoseconds next_progress;
};

static int start_request(struct batch *batch, struct slot *slot, struct bytes line, struct error *error)
{
    scoped_json fields = batch_request_parse(line, error);
    scoped_buffer folder = {0};
    if (!fields)
        return -1;
    json_t *id = json_object_get(fields, "id");
    if (id)
        json_object_set(slot->labels, "request_id", id);
    if (batch->subfolders.path &&
        subfolders_claim(&batch->subfolders, id, batch->lines.number, &folder, error) < 0)
        return -1;
    if (folder.data)
        json_object_set_new(slot->labels, "output_dir", json_text(folder.data));
    batch->service.is_busy = batch->running_count > 0;
    service_start(&batch->service, &slot->worker, fields, folder.data, NULL);
    if (slot->worker.reply_pipe < 0)
        slot->result = worker_finish(&slot->worker);
    else
        batch->running[batch->running_count++] = slot;
    return 0;
}

static bool is_stopping(const struct batch *batch)
{
    return batch->cancel_signal || batch->lines.write_error;
}

static bool has_room(const struct batch *batch)
{
    return !is_stopping(batch) && batch->running_count < batch->jobs &&
           batch->accepted - batch->written < batch->ring_size;
}

static void accept_requests(struct batch *batch)
{
    struct bytes line;
    for (enum line_kind kind; has_room(batch) && (kind = lines_next(&batch->lines, &line)) != LINE_NONE;) {
        struct slot *slot = &batch->ring[batch->accepted++ % batch->ring_size];
        struct error error;
        *slot = (struct slot){.labels = json_pack("{sn sI}", "request_id", "line", batch->lines.number)};
        if (kind == LINE_TOO_LONG)
            (void)fail(&error, "longer than 16 MiB; give large files by path, in \"file\" or \"inputs\"");
        if (kind == LINE_TOO_LONG || start_request(batch, slot, line, &error) < 0)
            slot->result = error_result(&error);
    }
}

static void queue_result(struct batch *batch, struct slot *slot)
{
    const char *status = json_field_text(slot->result, "status");
    batch->ok += same(status, "ok");
    if (same(status, "error")) {
        batch->not_started += json_is_null(json_object_get(slot->result, "exit_code"));
        json_object_set_new(slot->result, "message",
                            json_sprintf("line %lld: %s",
                                         json_integer_value(json_object_get(slot->labels, "line")),
                                         json_field_text(slot->result, "message")));
    }
    json_object_update(slot->labels, slot->result);
    lines_add(&batch->lines, slot->labels);
    json_decref(slot->labels);
    json_decref(slot->result);
}

/* One at a time, so that a slow reader holds up new requests and nothing piles up. */
static void write_results(struct batch *batch)
{
    while (batch->written < batch->accepted && (!batch->lines.out.length || is_stopping(batch))) {
        struct slot *slot = &batch->ring[batch->written % batch->ring_size];
        if (!slot->result)
            return;
        queue_result(batch, slot);
        batch->written++;
        if (batch->lines.out.length)
            lines_write(&batch->lines);
    }
}

static void show_progress(struct batch *batch, bool is_last)
{
    if (!batch->shows_progress || (!is_last && clock_now() < batch->next_progress))
        return;
    batch->next_progress = clock_now() + PROGRESS_INTERVAL;
    /* Results on the same terminal would run into a line that is left open. */
    if (is_last || !isatty(STDOUT_FILENO))
        fprintf(stderr,
                "\rsbxrun: %" PRIu64 " done: %" PRIu64 " ok, %" PRIu64 " not ok, %" PRIu64 " not started%s",
                batch->written, batch->ok, batch->written - batch->ok - batch->not_started,
                batch->not_started, is_last ? "\n" : "");
}

static void wait_for_events(struct batch *batch, struct pollfd *fds)
{
    fds[SIGNALS] = (struct pollfd){batch->cancel_signal ? -1 : batch->signal_fd, POLLIN, 0};
    fds[INPUT] = has_room(batch) ? lines_wants_input(&batch->lines) : (struct pollfd){.fd = -1};
    fds[OUTPUT] = lines_wants_output(&batch->lines);
    for (size_t i = 0; i < batch->running_count; i++)
        fds[FIRST_WORKER + i] = (struct pollfd){batch->running[i]->worker.reply_pipe, POLLIN, 0};
    if (poll(fds, FIRST_WORKER + batch->running_count, -1) < 0)
        return;

    if (fds[SIGNALS].revents)
        batch->cancel_signal = signals_next_cancel(batch->signal_fd);
    if (fds[INPUT].revents)
        lines_read(&batch->lines);
    if (fds[OUTPUT].revents)
        lines_write(&batch->lines);
    for (size_t i = batch->running_count; i-- > 0;) {
        struct slot *slot = batch->running[i];
        if (fds[FIRST_WORKER + i].revents && worker_read(&slot->worker)) {
            slot->result = service_finish(&batch->service, &slot->worker);
            batch->running[i] = batch->running[--batch->running_count];
        }
    }
}

static void serve(struct batch *batch)
{
    struct pollfd *fds = keep_zeroed((FIRST_WORKER + batch->jobs) * sizeof *fds);
    for (;;) {
        /* Writing makes room, and a bad line has its result at once, so each can give the other more to do.
         */
        uint64_t before;
        do {
            before = batch->accepted + batch->written;
            accept_requests(batch);
            write_results(batch);
        } while (before != batch->accepted + batch->written);
        show_progress(batch, false);
        for (size_t i = 0; is_stopping(batch) && i < batch->running_count; i++)
            worker_cancel(&batch->running[i]->worker);
        bool all_out = batch->lines.at_end && batch->written == batch->accepted && !batch->lines.out.length;
        if (all_out || (is_stopping(batch) && !batch->running_count))
            return;
        if (!batch->lines.at_end && !is_stopping(batch))
            pool_fill(&batch->service.pool, batch->jobs - batch->running_count);
        wait_for_events(batch, fds);
    }
}

static int conclude(struct batch *batch)
{
    lines_flush_briefly(&batch->lines);
    show_progress(batch, true);
    if (batch->cancel_signal || batch->lines.write_error == EPIPE)
        signals_die_of(batch->cancel_signal ? batch->cancel_signal : SIGPIPE);
    if (batch->lines.write_error)
        say("cannot write the results: %s", strerror(batch->lines.write_error));
    if (batch->lines.read_error)
        say("cannot read the requests: %s", strerror(batch->lines.read_error));
    return batch->not_started || batch->lines.write_error || batch->lines.read_error ? EXIT_OWN_FAILURE : 0;
}

int mode_batch(const struct options *options)
{
    static struct batch batch;
    struct cgroup cgroup;
    struct error error;
    batch = (struct batch){.jobs = options_job_count(options),
                           .signal_fd = signals_take_over(),
                           .shows_progress = !options->quiet && isatty(STDERR_FILENO)};
    raise_descriptor_limit();
    if (batch.signal_fd < 0)
        (void)fail_errno(&error, "cannot take over signals");
    /* Opened here so that, if we are alone in a delegated cgroup, the workers find it ready. */
    if (batch.signal_fd < 0 || service_open(&batch.service, options, NULL, &error) < 0 ||
        subfolders_open(&batch.subfolders, &batch.service.profile.output, &error) < 0 ||
        cgroup_open(&cgroup, &batch.service.profile.limits, &error) < 0)
        return say_error(&error);
    batch.ring_size = batch.jobs * WAITING_PER_JOB;
    batch.ring = keep_zeroed(batch.ring_size * sizeof *batch.ring);
    batch.running = keep_zeroed(batch.jobs * sizeof(void *));
    serve(&batch);
    pool_close(&batch.service.pool);
    if (cgroup_close(&cgroup, &error) < 0)
        say_error(&error);
    return conclude(&batch);
}
