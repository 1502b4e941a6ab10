/* Sends and reads the reports in which a live session's supervisor tells a step how it ended. Both ends are
 * processes of this binary and this user.
 */
#include "run/session/live.h"

#include "util/fd.h"
#include "util/pack.h"

#include <string.h>

/* A message has to fit in a socket's buffer. */
enum { MAX_REPORT_BYTES = 200 << 10, MAX_WARNINGS = 8 };

static void pack_printed(struct buffer *out, struct capture *capture)
{
    scoped_buffer text = {0};
    size_t keep = capture->keep;
    capture_render(capture, &text);
    capture_restart(capture);
    capture->keep = keep;
    pack_number(out, text.length);
    buffer_add(out, text.data, text.length);
}

/* The proxy goes on counting meanwhile. */
static void pack_rows(struct buffer *out, struct stats_row *rows, size_t count)
{
    for (struct stats_row *row = rows; row < rows + count; row++) {
        uint64_t figures[] = {atomic_exchange(&row->count, 0), atomic_exchange(&row->sent, 0),
                              atomic_exchange(&row->received, 0)};
        char name[sizeof row->name + 1] = "";
        if (!figures[0] && !figures[1] && !figures[2])
            continue;
        pack_text(out, memcpy(name, row->name, sizeof row->name));
        for (size_t i = 0; i < LENGTH(figures); i++)
            pack_number(out, figures[i]);
    }
    pack_text(out, NULL);
}

int report_send(int socket, enum report_kind kind, struct result *result, struct proxy_stats *stats,
                const int *fds, size_t count)
{
    scoped_buffer out = {0};
    const char *texts[] = {result->message,      result->isolation, result->memory_by,
                           result->processes_by, result->cpus_by,   result->disk_by};
    uint64_t numbers[] = {kind,
                          result->status,
                          (uint64_t)result->exit_code,
                          (uint64_t)result->signal,
                          (uint64_t)result->exit_status,
                          result->wall_ms,
                          result->cpu_ms,
                          result->peak_memory,
                          stats ? stats->bytes : 0,
                          stats ? stats->requests : 0};
    for (size_t i = 0; i < LENGTH(numbers); i++)
        pack_number(&out, numbers[i]);
    for (size_t i = 0; i < LENGTH(texts); i++)
        pack_text(&out, texts[i]);
    pack_printed(&out, &result->out);
    pack_printed(&out, &result->err);
    result->warnings.count = MIN(result->warnings.count, MAX_WARNINGS);
    pack_texts(&out, &result->warnings);
    pack_texts(&out, &result->unfinished);
    pack_number(&out, result->killed.count);
    FOR_EACH (process, result->killed) {
        pack_text(&out, process->name);
        pack_text(&out, process->command);
    }
    pack_number(&out, result->blocked.count);
    for (size_t i = 0; i < result->blocked.count; i++) {
        pack_number(&out, result->blocked.attempts[i].kind);
        pack_number(&out, result->blocked.attempts[i].count);
        pack_text(&out, result->blocked.attempts[i].detail);
    }
    pack_rows(&out, stats ? stats->hosts : NULL, stats ? LENGTH(stats->hosts) : 0);
    pack_rows(&out, stats ? stats->refusals : NULL, stats ? LENGTH(stats->refusals) : 0);
    free_pointer(&result->warnings.items);
    free_pointer(&result->unfinished.items);
    result->warnings = result->unfinished = (string_list){0};
    result->blocked = (struct blocked){.attempts = result->blocked.attempts};
    return send_or_hang_up(socket, out.data, out.length, fds, count);
}

static void unpack_lists(struct unpacker *in, struct result *gathered)
{
    string_list warnings = unpack_texts(in);
    FOR_EACH (warning, warnings)
        PUSH(gathered->warnings, *warning);
    free_pointer(&warnings.items);
    gathered->unfinished = unpack_texts(in);
    for (size_t left = unpack_count(in); left; left--) {
        const char *name = unpack_text(in);
        result_add_killed(gathered, name, unpack_text(in));
    }
    for (size_t left = unpack_count(in); left; left--) {
        uint64_t kind = unpack_number(in) % BLOCKED_KINDS, count = unpack_number(in);
        blocked_add_many(&gathered->blocked, (enum blocked_kind)kind, unpack_text(in), count);
    }
    for (int are_refusals = 0; are_refusals <= 1; are_refusals++)
        for (const char *name; (name = unpack_optional_text(in));) {
            struct host_use use = {name, unpack_number(in), 0, 0}, *known = NULL;
            use.sent = unpack_number(in);
            use.received = unpack_number(in);
            FOR_EACH (other, gathered->network)
                known = same(other->host, name) ? other : known;
            if (are_refusals)
                blocked_add_many(&gathered->blocked, BLOCKED_NETWORK, name, use.requests);
            else if (known)
                *known = (struct host_use){name, known->requests + use.requests, known->sent + use.sent,
                                           known->received + use.received};
            else
                PUSH(gathered->network, use);
        }
}

int report_receive(int socket, struct report *report, struct result *gathered)
{
    static char message[MAX_REPORT_BYTES];
    struct result *result = &report->result;
    *report = (struct report){.streams = {-1, -1, -1}};
    ssize_t got = receive_with_fds(socket, message, sizeof message, report->streams, LENGTH(report->streams));
    if (got < 0 && errno == ECONNRESET) /* it left a command unread; its report is next */
        got = receive_with_fds(socket, message, sizeof message, report->streams, LENGTH(report->streams));
    if (got <= 0)
        return -1;
    struct unpacker in = {arena_bytes(message, (size_t)got), (size_t)got, false};
    const char **texts[] = {&result->message,      &result->isolation, &result->memory_by,
                            &result->processes_by, &result->cpus_by,   &result->disk_by};
    int *small[] = {&result->exit_code, &result->signal, &result->exit_status};
    uint64_t *large[] = {&result->wall_ms, &result->cpu_ms, &result->peak_memory, &report->network_bytes,
                         &report->network_requests};
    report->kind = (enum report_kind)unpack_number(&in);
    result->status = (enum run_status)unpack_number(&in);
    for (size_t i = 0; i < LENGTH(small); i++)
        *small[i] = (int)unpack_number(&in);
    for (size_t i = 0; i < LENGTH(large); i++)
        *large[i] = unpack_number(&in);
    for (size_t i = 0; i < LENGTH(texts); i++)
        *texts[i] = unpack_optional_text(&in);
    for (size_t i = 0; i < LENGTH(report->printed); i++) {
        report->printed[i].length = unpack_number(&in);
        report->printed[i].data = unpack_bytes(&in, report->printed[i].length);
    }
    unpack_lists(&in, gathered);
    return unpacked_whole(&in) ? 0 : -1;
}
