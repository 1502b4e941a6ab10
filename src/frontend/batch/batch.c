/* --batch: reads requests as JSON Lines, runs each in a fresh sandbox, and writes the results. */
#include "frontend/modes.h"

#include "frontend/batch/offers.h"
#include "frontend/cli/messages.h"
#include "frontend/service/lines.h"
#include "frontend/service/scheduler.h"
#include "policy/policy.h"
#include "util/fd.h"
#include "util/signals.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Limits on the finished results that wait behind a slow request: a count for each slot, and bytes in all. */
enum { WAITING_PER_JOB = 64, MAX_WAITING_BYTES = 32 << 20 };

#define PROGRESS_INTERVAL (200 * MILLISECOND)

/* One request, from when it is read until its result is written. */
struct entry {
    json_t *extra_fields; /* added to the result: request_id, line and output_dir */
    struct buffer folder;
    struct buffer result; /* as a line of JSON; empty until the request has ended */
    struct task task;
};

struct batch {
    struct offers offers;
    struct scheduler scheduler;
    struct subfolders subfolders;
    struct lines lines;

    /* The entries in the order of their results. One is queued when it is read or, if unordered, when it
     * ends. */
    struct entry **ring;
    size_t ring_size;
    bool is_unordered;
    uint64_t accepted, queued, written;
    struct entry **unfinished; /* running or waiting to run, in request order */
    size_t unfinished_count, waiting_bytes;

    uint64_t ended, ok, not_started;
    bool shows_progress;
    nanoseconds next_progress;
};

static void queue(struct batch *batch, struct entry *entry)
{
    batch->ring[batch->queued++ % batch->ring_size] = entry;
}

/* Takes ownership of `result`. */
static void end_request(struct batch *batch, struct entry *entry, json_t *result)
{
    const char *status = json_field_text(result, "status");
    batch->ok += same(status, "ok");
    batch->ended++;
    if (same(status, "error")) {
        batch->not_started += json_is_null(json_object_get(result, "exit_code"));
        json_object_set_new(result, "message",
                            json_sprintf("line %lld: %s",
                                         json_integer_value(json_object_get(entry->extra_fields, "line")),
                                         json_field_text(result, "message")));
    }
    json_object_update_new(entry->extra_fields, result);
    json_add_line(&entry->result, entry->extra_fields);
    batch->waiting_bytes += entry->result.length;
    json_decref(entry->extra_fields);
    json_decref(entry->task.order.fields);
    buffer_free(&entry->folder);
    if (batch->is_unordered)
        queue(batch, entry);
}

static int read_request(struct batch *batch, struct entry *entry, enum line_kind kind, struct bytes line,
                        struct error *error)
{
    if (kind == LINE_TOO_LONG)
        (void)fail(error, "longer than 16 MiB; give large files by path, in \"file\" or \"inputs\"");
    json_t *fields = kind == LINE_TOO_LONG ? NULL : batch_request_parse(line, error);
    scoped_json id = fields ? json_incref(json_object_get(fields, "id")) : lines_find_id(&batch->lines, line);
    *entry =
        (struct entry){.extra_fields = json_pack("{sO? sI}", "request_id", id, "line", batch->lines.number),
                       .task = {.order.fields = fields, .needs_slot = true}};
    if (!fields || !(entry->task.service = offers_choose(&batch->offers, fields, error)) ||
        (batch->subfolders.path &&
         subfolders_claim(&batch->subfolders, id, batch->lines.number, &entry->folder, error) < 0))
        return -1;
    if ((entry->task.order.output_folder = entry->folder.data))
        json_object_set_new(entry->extra_fields, "output_dir", json_text(entry->folder.data));
    return 0;
}

static bool is_stopping(const struct batch *batch)
{
    return batch->lines.cancel_signal || batch->lines.write_error;
}

static void finish_worker(struct batch *batch, struct entry *entry)
{
    json_t *result = scheduler_finish(&batch->scheduler, &entry->task);
    if (result)
        end_request(batch, entry, result);
}

/* Starts waiting requests while slots are free, and drops ended ones from `unfinished`. */
static void start_requests(struct batch *batch)
{
    size_t kept = 0;
    for (size_t i = 0; i < batch->unfinished_count; i++) {
        struct entry *entry = batch->unfinished[i];
        bool waits = !entry->result.length && !entry->task.is_running;
        if (waits && is_stopping(batch)) {
            struct result cancelled;
            result_init(&cancelled);
            result_set_cancelled(&cancelled, SIGTERM);
            end_request(batch, entry, result_to_json(&cancelled));
        } else if (waits && scheduler_has_free_slot(&batch->scheduler)) {
            scheduler_start(&batch->scheduler, &entry->task);
            if (entry->task.worker.reply_pipe < 0)
                finish_worker(batch, entry);
        }
        if (!entry->result.length)
            batch->unfinished[kept++] = entry;
    }
    batch->unfinished_count = kept;
}

static bool can_accept(const struct batch *batch)
{
    return !is_stopping(batch) && batch->unfinished_count == batch->scheduler.running &&
           scheduler_has_free_slot(&batch->scheduler) &&
           batch->accepted - batch->written < batch->ring_size && batch->waiting_bytes < MAX_WAITING_BYTES;
}

static void accept_requests(struct batch *batch)
{
    struct bytes line;
    start_requests(batch);
    for (enum line_kind kind; can_accept(batch) && (kind = lines_next(&batch->lines, &line)) != LINE_NONE;) {
        struct entry *entry = resize(NULL, sizeof *entry);
        struct error error;
        batch->accepted++;
        if (!batch->is_unordered)
            queue(batch, entry);
        if (read_request(batch, entry, kind, line, &error) < 0)
            end_request(batch, entry, error_result(&error));
        else
            batch->unfinished[batch->unfinished_count++] = entry;
        start_requests(batch);
    }
}

/* Buffers one result at a time, so that a slow reader holds up new requests and memory stays bounded. */
static void write_results(struct batch *batch)
{
    while (batch->written < batch->queued && (!batch->lines.out.length || is_stopping(batch))) {
        struct entry *entry = batch->ring[batch->written % batch->ring_size];
        if (!entry->result.length)
            return;
        lines_add_text(&batch->lines, &entry->result);
        batch->waiting_bytes -= entry->result.length;
        buffer_free(&entry->result);
        free(entry);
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
    /* If stdout is a terminal too, results would be appended to the unfinished progress line. */
    if (is_last || !isatty(STDOUT_FILENO))
        fprintf(stderr,
                "\rsbxrun: %" PRIu64 " done: %" PRIu64 " ok, %" PRIu64 " not ok, %" PRIu64 " not started%s",
                batch->ended, batch->ok, batch->ended - batch->ok - batch->not_started, batch->not_started,
                is_last ? "\n" : "");
}

static void wait_for_events(struct batch *batch, struct pollfd *fds)
{
    size_t watched = 0;
    for (size_t i = 0; i < batch->unfinished_count; i++)
        if (batch->unfinished[i]->task.is_running)
            fds[POLL_WORKERS + watched++] =
                (struct pollfd){batch->unfinished[i]->task.worker.reply_pipe, POLLIN, 0};
    if (lines_wait(&batch->lines, can_accept(batch) ? POLLIN : 0, fds, watched,
                   scheduler_timeout(&batch->scheduler)) < 0)
        return;
    if (fds[POLL_OUTPUT].revents)
        lines_write(&batch->lines);
    for (size_t i = batch->unfinished_count; i-- > 0;) {
        struct entry *entry = batch->unfinished[i];
        if (entry->task.is_running && fds[POLL_WORKERS + --watched].revents &&
            worker_read(&entry->task.worker))
            finish_worker(batch, entry);
    }
}

static void serve(struct batch *batch)
{
    struct pollfd *fds = arena_alloc((POLL_WORKERS + batch->scheduler.max_slots) * sizeof *fds);
    for (;;) {
        /* Repeat, because writing makes room to accept, and a bad line has a result to write at once. */
        uint64_t before;
        do {
            before = batch->accepted + batch->written;
            accept_requests(batch);
            write_results(batch);
        } while (before != batch->accepted + batch->written);
        show_progress(batch, false);
        for (size_t i = 0; is_stopping(batch) && i < batch->unfinished_count; i++)
            worker_cancel(&batch->unfinished[i]->task.worker);
        bool all_written =
            batch->lines.at_end && batch->written == batch->accepted && !batch->lines.out.length;
        if (all_written || (is_stopping(batch) && !batch->unfinished_count))
            return;
        if (!batch->lines.at_end && !is_stopping(batch))
            scheduler_fill_standbys(&batch->scheduler);
        wait_for_events(batch, fds);
    }
}

static int finish_batch(struct batch *batch)
{
    lines_flush(&batch->lines);
    show_progress(batch, true);
    if (batch->lines.cancel_signal || batch->lines.write_error == EPIPE)
        signals_die_of(batch->lines.cancel_signal ? batch->lines.cancel_signal : SIGPIPE);
    if (batch->lines.write_error)
        say("cannot write the results: %s", strerror(batch->lines.write_error));
    return lines_report_read_error(&batch->lines) || batch->not_started || batch->lines.write_error
               ? EXIT_OWN_FAILURE
               : 0;
}

int mode_batch(const struct options *options)
{
    static struct batch batch;
    struct cgroup cgroup;
    struct error error;
    batch.shows_progress = !options->quiet && isatty(STDERR_FILENO);
    batch.is_unordered = options->unordered;
    raise_descriptor_limit();
    /* Open the cgroup here: if this process is alone in a delegated one, that prepares it for the workers. */
    if (lines_open(&batch.lines, &error) < 0 || offers_open(&batch.offers, options, &error) < 0 ||
        subfolders_open(&batch.subfolders, &batch.offers.usual->profile.output, &error) < 0 ||
        cgroup_open_for(&cgroup, &batch.offers.usual->profile.limits, &error) < 0)
        return say_error(&error);
    scheduler_init(&batch.scheduler, options_job_count(options), batch.offers.services, batch.offers.count);
    batch.ring_size = batch.scheduler.max_slots * WAITING_PER_JOB;
    batch.ring = arena_alloc(batch.ring_size * sizeof(void *));
    batch.unfinished = arena_alloc(batch.scheduler.max_slots * sizeof(void *));
    serve(&batch);
    scheduler_close_standbys(&batch.scheduler);
    if (cgroup_close(&cgroup, &error) < 0)
        say_error(&error);
    return finish_batch(&batch);
}
