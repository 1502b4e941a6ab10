/* --batch: JSON Lines in, a fresh sandbox for each, and the results out in the same order. */
#include "frontend/modes.h"

#include "frontend/cli/messages.h"
#include "frontend/service/lines.h"
#include "frontend/service/scheduler.h"
#include "policy/policy.h"
#include "util/fd.h"
#include "util/signals.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

/* How many finished results may wait behind a slow one: for each worker, and in bytes. */
enum { WAITING_PER_JOB = 64, MAX_WAITING_BYTES = 32 << 20 };
enum { SIGNALS, INPUT, OUTPUT, FIRST_WORKER };

#define PROGRESS_INTERVAL (200 * MILLISECOND)

struct slot {
    json_t *labels; /* what the result gains: the id, the line, the folder */
    struct buffer folder;
    struct buffer result; /* its line; empty until it has ended */
    struct task task;
};

struct batch {
    struct service service;
    struct scheduler scheduler;
    struct subfolders subfolders;
    struct lines lines;
    int signal_fd, cancel_signal;

    struct slot *ring;
    size_t ring_size;
    uint64_t accepted, written;
    struct slot **unfinished; /* running, or waiting to; in the order of the requests */
    size_t unfinished_count, waiting_bytes;

    uint64_t ended, ok, not_started;
    bool shows_progress;
    nanoseconds next_progress;
};

/* Takes the result. */
static void end_request(struct batch *batch, struct slot *slot, json_t *result)
{
    const char *status = json_field_text(result, "status");
    batch->ok += same(status, "ok");
    batch->ended++;
    if (same(status, "error")) {
        batch->not_started += json_is_null(json_object_get(result, "exit_code"));
        json_object_set_new(result, "message",
                            json_sprintf("line %lld: %s",
                                         json_integer_value(json_object_get(slot->labels, "line")),
                                         json_field_text(result, "message")));
    }
    json_object_update_new(slot->labels, result);
    json_add_line(&slot->result, slot->labels);
    batch->waiting_bytes += slot->result.length;
    json_decref(slot->labels);
    json_decref(slot->task.order.fields);
    buffer_free(&slot->folder);
}

static int read_request(struct batch *batch, struct slot *slot, enum line_kind kind, struct bytes line,
                        struct error *error)
{
    if (kind == LINE_TOO_LONG)
        (void)fail(error, "longer than 16 MiB; give large files by path, in \"file\" or \"inputs\"");
    json_t *fields = kind == LINE_TOO_LONG ? NULL : batch_request_parse(line, error);
    scoped_json id = fields ? json_incref(json_object_get(fields, "id")) : lines_find_id(&batch->lines, line);
    *slot = (struct slot){.labels = json_pack("{sO? sI}", "request_id", id, "line", batch->lines.number),
                          .task = {.service = &batch->service, .order.fields = fields, .takes_place = true}};
    if (!fields || (batch->subfolders.path &&
                    subfolders_claim(&batch->subfolders, id, batch->lines.number, &slot->folder, error) < 0))
        return -1;
    if ((slot->task.order.output_folder = slot->folder.data))
        json_object_set_new(slot->labels, "output_dir", json_text(slot->folder.data));
    return 0;
}

static bool is_stopping(const struct batch *batch)
{
    return batch->cancel_signal || batch->lines.write_error;
}

static void finish_worker(struct batch *batch, struct slot *slot)
{
    json_t *result = scheduler_finish(&batch->scheduler, &slot->task);
    if (result)
        end_request(batch, slot, result);
}

/* Starts those that wait and have a place, and takes those that have ended off the list. */
static void start_requests(struct batch *batch)
{
    size_t kept = 0;
    for (size_t i = 0; i < batch->unfinished_count; i++) {
        struct slot *slot = batch->unfinished[i];
        bool waits = !slot->result.length && !slot->task.is_running;
        if (waits && is_stopping(batch)) {
            struct result cancelled;
            result_init(&cancelled);
            result_set_cancelled(&cancelled, SIGTERM);
            end_request(batch, slot, result_to_json(&cancelled));
        } else if (waits && scheduler_has_place(&batch->scheduler)) {
            scheduler_start(&batch->scheduler, &slot->task);
            if (slot->task.worker.reply_pipe < 0)
                finish_worker(batch, slot);
        }
        if (!slot->result.length)
            batch->unfinished[kept++] = slot;
    }
    batch->unfinished_count = kept;
}

static bool has_room(const struct batch *batch)
{
    return !is_stopping(batch) && batch->unfinished_count == batch->scheduler.running &&
           scheduler_has_place(&batch->scheduler) && batch->accepted - batch->written < batch->ring_size &&
           batch->waiting_bytes < MAX_WAITING_BYTES;
}

static void accept_requests(struct batch *batch)
{
    struct bytes line;
    start_requests(batch);
    for (enum line_kind kind; has_room(batch) && (kind = lines_next(&batch->lines, &line)) != LINE_NONE;) {
        struct slot *slot = &batch->ring[batch->accepted++ % batch->ring_size];
        struct error error;
        if (read_request(batch, slot, kind, line, &error) < 0)
            end_request(batch, slot, error_result(&error));
        else
            batch->unfinished[batch->unfinished_count++] = slot;
        start_requests(batch);
    }
}

/* One at a time, so that a slow reader holds up new requests and nothing piles up. */
static void write_results(struct batch *batch)
{
    while (batch->written < batch->accepted && (!batch->lines.out.length || is_stopping(batch))) {
        struct slot *slot = &batch->ring[batch->written % batch->ring_size];
        if (!slot->result.length)
            return;
        lines_add_text(&batch->lines, &slot->result);
        batch->waiting_bytes -= slot->result.length;
        buffer_free(&slot->result);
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
                batch->ended, batch->ok, batch->ended - batch->ok - batch->not_started, batch->not_started,
                is_last ? "\n" : "");
}

static void wait_for_events(struct batch *batch, struct pollfd *fds)
{
    fds[SIGNALS] = (struct pollfd){batch->cancel_signal ? -1 : batch->signal_fd, POLLIN, 0};
    fds[INPUT] = has_room(batch) ? lines_wants_input(&batch->lines) : (struct pollfd){.fd = -1};
    fds[OUTPUT] = lines_wants_output(&batch->lines);
    size_t watched = 0;
    for (size_t i = 0; i < batch->unfinished_count; i++)
        if (batch->unfinished[i]->task.is_running)
            fds[FIRST_WORKER + watched++] =
                (struct pollfd){batch->unfinished[i]->task.worker.reply_pipe, POLLIN, 0};
    if (poll(fds, FIRST_WORKER + watched, scheduler_timeout(&batch->scheduler)) < 0)
        return;

    if (fds[SIGNALS].revents)
        batch->cancel_signal = signals_next_cancel(batch->signal_fd);
    if (fds[INPUT].revents)
        lines_read(&batch->lines);
    if (fds[OUTPUT].revents)
        lines_write(&batch->lines);
    for (size_t i = batch->unfinished_count; i-- > 0;) {
        struct slot *slot = batch->unfinished[i];
        if (slot->task.is_running && fds[FIRST_WORKER + --watched].revents && worker_read(&slot->task.worker))
            finish_worker(batch, slot);
    }
}

static void serve(struct batch *batch)
{
    struct pollfd *fds = arena_alloc((FIRST_WORKER + batch->scheduler.most) * sizeof *fds);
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
        for (size_t i = 0; is_stopping(batch) && i < batch->unfinished_count; i++)
            worker_cancel(&batch->unfinished[i]->task.worker);
        bool all_out = batch->lines.at_end && batch->written == batch->accepted && !batch->lines.out.length;
        if (all_out || (is_stopping(batch) && !batch->unfinished_count))
            return;
        if (!batch->lines.at_end && !is_stopping(batch))
            scheduler_fill_standbys(&batch->scheduler);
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
    return lines_report_failed_input(&batch->lines) || batch->not_started || batch->lines.write_error
               ? EXIT_OWN_FAILURE
               : 0;
}

int mode_batch(const struct options *options)
{
    static struct batch batch;
    struct cgroup cgroup;
    struct error error;
    batch = (struct batch){.signal_fd = signals_take_over(),
                           .shows_progress = !options->quiet && isatty(STDERR_FILENO)};
    raise_descriptor_limit();
    if (batch.signal_fd < 0)
        (void)fail_errno(&error, "cannot take over signals");
    /* Opened here so that, if we are alone in a delegated cgroup, the workers find it ready. */
    if (batch.signal_fd < 0 || service_open(&batch.service, options, NULL, &error) < 0 ||
        subfolders_open(&batch.subfolders, &batch.service.profile.output, &error) < 0 ||
        cgroup_open_for(&cgroup, &batch.service.profile.limits, &error) < 0)
        return say_error(&error);
    scheduler_init(&batch.scheduler, options_job_count(options), &batch.service, 1);
    batch.ring_size = batch.scheduler.most * WAITING_PER_JOB;
    batch.ring = arena_alloc(batch.ring_size * sizeof *batch.ring);
    batch.unfinished = arena_alloc(batch.scheduler.most * sizeof(void *));
    serve(&batch);
    scheduler_close_standbys(&batch.scheduler);
    if (cgroup_close(&cgroup, &error) < 0)
        say_error(&error);
    return conclude(&batch);
}
