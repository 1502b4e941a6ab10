/* The process that copies a job's files to the caller. It copies them into a hidden folder first, and has a
 * session of its own: if the supervisor is killed, it removes that folder or, once the moves have begun,
 * finishes them. If it is killed itself, as it is when the run is cancelled, its work is undone. */
#include "output/internal.h"

#include "output/checker.h"
#include "util/fd.h"
#include "util/remove.h"
#include "util/signals.h"
#include "util/units.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { LARGE_FILE_BYTES = 1 << 20, MAX_HELD_FILES = 512 };

struct writer {
    struct delivery *delivery;
    pid_t supervisor;
    int staging; /* -1 when files are only checked */
    bool examines, hashes;
    struct checker checker;
};

static int transfer(struct writer *writer, struct output_file *file, int source, int copy)
{
    static char chunk[131072];
    struct error *error = &writer->delivery->error;
    struct sha256 hash;
    sha256_start(&hash);
    for (uint64_t left = file->size; left;) {
        size_t length = MIN(left, sizeof chunk);
        if (getppid() != writer->supervisor)
            return fail(error, "the supervisor has gone");
        if (read_exactly(source, chunk, length) < 0)
            return fail_errno(error, "cannot read the job's %s", file->path);
        if (writer->examines && checker_add(&writer->checker, chunk, length) < 0)
            return fail_errno(error, "the check of %s did not finish", file->path);
        if (copy >= 0 && write_all(copy, chunk, length) < 0)
            return fail_errno(error, "cannot write %s to %s", file->path, writer->delivery->place);
        if (writer->hashes)
            sha256_add(&hash, chunk, length);
        left -= length;
    }
    if (writer->hashes)
        sha256_end(&hash, file->sha256);
    return 0;
}

static int judge(struct writer *writer, struct candidate *candidate)
{
    struct delivery *delivery = writer->delivery;
    struct findings findings;
    if (checker_end(&writer->checker, &findings) < 0)
        return fail_errno(&delivery->error, "the check of %s did not finish", candidate->file.path);
    candidate->file.type = detected_type(candidate->file.path, &findings);
    if (delivery->contract->allow.count)
        describe_mismatch(candidate->file.path, &findings, candidate->problem, sizeof candidate->problem);
    delivery->rejected = *candidate->problem && !delivery->is_partial;
    if (delivery->rejected)
        return fail(&delivery->error, "%s %s (output.allow)", candidate->file.path, candidate->problem);
    return 0;
}

/* A file's time moves in ticks of some milliseconds. Set back a little, it shows a write in the same tick. */
static int take_stamp(int file, struct stamp *stamp)
{
    struct stat status;
    if (fstat(file, &status) < 0)
        return -1;
    status.st_mtim.tv_nsec -= status.st_mtim.tv_nsec > 0;
    futimens(file, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, status.st_mtim});
    if (fstat(file, &status) < 0)
        return -1;
    *stamp = (struct stamp){status.st_ino, status.st_mode, status.st_mtim};
    return 0;
}

static int stage(struct writer *writer, size_t index)
{
    struct delivery *delivery = writer->delivery;
    struct candidate *candidate = &delivery->candidates[index];
    struct error *error = &delivery->error;
    const char *path = candidate->file.path;
    if (candidate->deletes)
        return 0;
    scoped_fd source =
        open_beneath(candidate->file.is_from_job ? delivery->job : delivery->out, path, O_RDONLY, 0);
    if (source < 0)
        return fail_errno(error, "cannot read the job's %s", path);
    scoped_fd copy = -1;
    if (writer->staging >= 0 && (copy = open_beneath(writer->staging, format_count(index).text,
                                                     O_WRONLY | O_CREAT | O_EXCL, 0666)) < 0)
        return fail_errno(error, "cannot write %s to %s", path, delivery->place);
    if (writer->examines && checker_begin(&writer->checker, candidate->file.size) < 0)
        return fail_errno(error, "cannot check %s", path);
    if (transfer(writer, &candidate->file, source, copy) < 0)
        return -1;
    if ((candidate->original.data || candidate->keeps_attributes) &&
        copy_attributes(delivery->destination, path, copy) < 0)
        return fail_errno(error, "cannot keep the owner and mode of %s", path);
    /* Network file systems report a full disk only now. */
    if (copy >= 0 && (take_stamp(copy, &candidate->stamp) < 0 || close(take_fd(&copy)) < 0))
        return fail_errno(error, "cannot write %s to %s", path, delivery->place);
    return writer->examines ? judge(writer, candidate) : 0;
}

static int stage_all(struct writer *writer)
{
    struct delivery *delivery = writer->delivery;
    uint64_t total = 0;
    for (size_t i = 0; i < delivery->count; i++)
        total += delivery->candidates[i].file.size;
    if (writer->examines && checker_start(&writer->checker, total) < 0)
        return fail_errno(&delivery->error, "cannot start the process that checks the output");
    int outcome = 0;
    for (size_t i = 0; outcome == 0 && i < delivery->count; i++)
        outcome = stage(writer, i);
    if (writer->examines)
        checker_stop(&writer->checker);
    return getppid() == writer->supervisor ? outcome : -1;
}

static int open_staging(const struct delivery *delivery)
{
    return open_beneath(delivery->destination, delivery->staging_name, O_PATH | O_DIRECTORY, 0);
}

static int deliver(struct writer *writer)
{
    struct delivery *delivery = writer->delivery;
    if (delivery->destination < 0)
        return stage_all(writer);
    if (mkdirat(delivery->destination, delivery->staging_name, 0700) < 0 ||
        (writer->staging = open_staging(delivery)) < 0)
        return fail_errno(&delivery->error, "cannot write to %s", delivery->place);
    return stage_all(writer) < 0 ? -1 : commit_all(delivery, writer->staging);
}

/* Undoes a delivery that did not finish, and removes the hidden folder. Any process can, and can repeat it.
 */
static void clean_up(struct delivery *delivery)
{
    if (delivery->destination >= 0) {
        scoped_fd staging = open_staging(delivery);
        bool exists = staging >= 0 || errno != ENOENT;
        if (!delivery->finished)
            commit_undo(delivery, staging);
        delivery->staging_is_left =
            exists && (delivery->staging_holds_originals ||
                       remove_entry(delivery->destination, delivery->staging_name) < 0);
    }
    delivery->is_cleaned_up = true;
}

/* To free gigabytes takes seconds. While the large files are held open, that is put off until we exit. */
static _Noreturn void clean_up_quickly(struct delivery *delivery, int done)
{
    int staging = open_staging(delivery);
    setsid();
    if (close_all_but((int[]){done, staging, delivery->destination, delivery->out, delivery->job}, 5) < 0)
        _exit(1);
    for (size_t i = 0, held = 0; i < delivery->count && held < MAX_HELD_FILES; i++)
        if (delivery->candidates[i].file.size >= LARGE_FILE_BYTES)
            held += open_beneath(staging, format_count(i).text, O_PATH, 0) >= 0;
    clean_up(delivery);
    close(done);
    _exit(0);
}

/* In a process that outlives us if it can be, since SIGKILL often follows SIGTERM. */
static void clean_up_for_writer(struct delivery *delivery)
{
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    if (make_socket_pair(SOCK_STREAM, &ours, &theirs) == 0) {
        if (fork() == 0)
            clean_up_quickly(delivery, theirs);
        close_fd(&theirs);
        read_some(ours, &(char){0}, 1);
    }
    if (!delivery->is_cleaned_up)
        clean_up(delivery);
}

bool await_cancel(const struct caller *caller, int awaited, struct result *result)
{
    while (!result->cancel_signal) {
        struct pollfd fds[] = {
            {caller->signal_fd, POLLIN, 0}, {caller->hangup_fd, 0, 0}, {awaited, POLLIN, 0}};
        if (TEMP_FAILURE_RETRY(poll(fds, LENGTH(fds), awaited < 0 ? 0 : -1)) <= 0 ||
            (!fds[0].revents && !fds[1].revents))
            return false;
        result->cancel_signal = fds[1].revents ? SIGHUP : signals_next_cancel(caller->signal_fd);
    }
    return true;
}

static size_t delivery_size(size_t capacity)
{
    return sizeof(struct delivery) + capacity * sizeof(struct candidate);
}

struct delivery *delivery_new(size_t capacity, const struct result *result)
{
    struct delivery *delivery =
        mmap(NULL, delivery_size(capacity), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (delivery == MAP_FAILED)
        return NULL;
    *delivery = (struct delivery){
        .staging_name = arena_format(".sbxrun-%s", result->id), .out = -1, .job = -1, .capacity = capacity};
    return delivery;
}

void delivery_free(struct delivery *delivery)
{
    munmap(delivery, delivery_size(delivery->capacity));
}

void report_delivery_failure(struct result *result, bool is_rejected, const char *consequence,
                             const char *message)
{
    if (result->cancel_signal) {
        result_set_cancelled(result, result->cancel_signal);
        PUSH(result->warnings, arena_format("the delivery was stopped, and %s", consequence));
    } else if (result->status == STATUS_OK) {
        result_set(result, is_rejected ? STATUS_OUTPUT_REJECTED : STATUS_ERROR, message);
    } else {
        PUSH(result->warnings, message);
    }
}

int writer_run(struct delivery *delivery, struct result *result)
{
    const struct output_spec *contract = delivery->contract;
    struct writer writer = {.delivery = delivery,
                            .supervisor = getpid(),
                            .staging = -1,
                            .examines = contract->wants_result || contract->allow.count,
                            .hashes = contract->wants_result};
    (void)fail(&delivery->error, "the process that delivers the output died");
    pid_t pid = fork();
    if (pid == 0) {
        delivery->finished = setsid() >= 0 && deliver(&writer) == 0;
        clean_up(delivery);
        _exit(0);
    }
    if (pid < 0)
        return fail_errno(&delivery->error, "cannot start the process that delivers the output");
    scoped_fd end = open_pidfd(pid);
    if (await_cancel(delivery->caller, end, result))
        kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    if (!delivery->is_cleaned_up)
        clean_up_for_writer(delivery);
    if (delivery->staging_is_left)
        PUSH(result->warnings, arena_format("%s remains in %s%s", delivery->staging_name, delivery->place,
                                            describe_backups(delivery)));
    return delivery->finished ? 0 : -1;
}
