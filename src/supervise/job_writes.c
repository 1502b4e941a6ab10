/* Written by the supervisor, and read by the guard, which must not use the arena. */
#include "supervise/job_writes.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/process_tree.h"
#include "util/sha256.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* From a call until its file exists, or the guard has heard of it. */
#define RECENT (2 * SECOND)

/* No call that makes a file takes this much processor time. */
enum { LONGEST_CALL_TICKS = 10 };

void job_writes_begin(struct job_writes *writes, pid_t thread)
{
    uint64_t call = ++writes->calls, earlier = writes->writers[thread % WRITER_SLOTS];
    if (earlier && (pid_t)earlier != thread)
        writes->unlisted_call = call;
    else
        writes->writers[thread % WRITER_SLOTS] = call << 32 | (uint32_t)thread;
}

void job_writes_end(struct job_writes *writes)
{
    writes->calls++;
}

static uint64_t hash_of(const char *name)
{
    char hex[SHA256_HEX + 1];
    sha256_of(name, strlen(name), hex);
    hex[16] = '\0';
    return strtoull(hex, NULL, 16);
}

void job_writes_note_new_name(struct job_writes *writes, const char *name)
{
    uint64_t hash = hash_of(name);
    writes->new_names[hash % NEW_NAME_SLOTS].hash = hash;
    writes->new_names[hash % NEW_NAME_SLOTS].time = clock_now();
}

bool job_writes_has_new_name(const struct job_writes *writes, const char *name)
{
    uint64_t hash = hash_of(name);
    return writes->new_names[hash % NEW_NAME_SLOTS].hash == hash &&
           clock_now() - writes->new_names[hash % NEW_NAME_SLOTS].time < RECENT;
}

void job_writes_note_fifo(struct job_writes *writes, const char *path)
{
    size_t slot = writes->fifo_count++ % FIFO_SLOTS;
    snprintf(writes->fifos[slot].path, sizeof writes->fifos->path, "%s", path);
    writes->fifos[slot].time = read_clock(CLOCK_REALTIME_COARSE);
}

bool job_writes_made_fifo(const struct job_writes *writes, const char *top, const char *path,
                          nanoseconds birth)
{
    for (size_t i = 0; i < FIFO_SLOTS && i < writes->fifo_count; i++) {
        const char *made = writes->fifos[i].path;
        /* It may have been renamed since. */
        if (birth >= writes->fifos[i].time && birth - writes->fifos[i].time < RECENT &&
            (same(path_name(made), path_name(path)) || (path_within(made, top) && access(made, F_OK) < 0)))
            return true;
    }
    return false;
}

/* A thread that the supervisor has answered is runnable, and does not sleep as S before the file is made. */
static bool has_left_call(struct write_pause *pause, size_t slot, uint64_t writer)
{
    char path[64], text[1024];
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", (pid_t)writer, (pid_t)writer);
    if (read_text_at(AT_FDCWD, path, text, sizeof text) <= 0)
        return errno == ENOENT || errno == ESRCH;
    const char *field = strrchr(text, ')');
    if (field && strchr("STZX", field[2]))
        return true;
    /* The twelfth after the name is its time in user mode. */
    for (int i = 0; field && i < 12; i++)
        field = strchr(field + 1, ' ');
    uint64_t ticks = field ? strtoull(field, NULL, 10) : 0;
    if (pause->seen[slot].writer != writer) {
        pause->seen[slot].writer = writer;
        pause->seen[slot].ticks = ticks;
    }
    return ticks >= pause->seen[slot].ticks + LONGEST_CALL_TICKS;
}

void job_writes_look(struct job_writes *writes, struct write_pause *pause, pid_t init)
{
    uint64_t calls = writes->calls;
    if (calls == pause->calls && pause->since != NEVER)
        return;
    pause->calls = calls;
    pause->since = NEVER;
    bool have_ended = calls % 2 == 0;
    for (size_t slot = 0; calls % 2 == 0 && slot < WRITER_SLOTS; slot++) {
        uint64_t writer = writes->writers[slot];
        if (writer)
            have_ended &= has_left_call(pause, slot, writer) && writes->calls == calls &&
                          atomic_compare_exchange_strong(&writes->writers[slot], &writer, 0);
    }
    pause->needs_sleep |= writes->unlisted_call > pause->cleared_call;
    if (have_ended && (!pause->needs_sleep || process_tree_activity(init)) && writes->calls == calls) {
        pause->cleared_call = calls;
        pause->needs_sleep = false;
        pause->since = read_clock(CLOCK_REALTIME);
    }
}

bool job_writes_paused_since(const struct job_writes *writes, const struct write_pause *pause,
                             nanoseconds time)
{
    return time > pause->since && writes->calls == pause->calls;
}
