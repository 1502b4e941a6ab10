/* Sends and reads the reports in which the supervisor of a session's sandbox tells a step how it ended. Both
 * ends are processes of this binary and this user. */
#include "run/session/live.h"

#include "util/codec.h"
#include "util/fd.h"

#include <string.h>

/* A message has to fit in a socket's buffer. */
enum { MAX_REPORT_BYTES = 200 << 10, MAX_WARNINGS = 8 };

static void killed_process(const struct codec *codec, struct killed_process *process)
{
    NAME(process->name), NAME(process->command);
}

static void host_use(const struct codec *codec, struct host_use *use)
{
    NAME(use->host), PLAIN(use->requests), PLAIN(use->sent), PLAIN(use->received);
}

static void refusal(const struct codec *codec, struct refusal *one)
{
    PLAIN(one->kind), PLAIN(one->count), NAME(one->detail);
}

static void whole_report(const struct codec *codec, struct report *report)
{
    struct result *result = &report->result;
    PLAIN(report->kind), PLAIN(report->network_bytes), PLAIN(report->network_requests);
    PLAIN(report->loopback), PLAIN(report->has_notices);
    PLAIN(result->status), PLAIN(result->exit_code), PLAIN(result->signal), PLAIN(result->exit_status);
    PLAIN(result->wall_ms), PLAIN(result->cpu_ms), PLAIN(result->peak_memory), TEXT(result->message);
    TEXT(result->isolation), TEXT(result->memory_by), TEXT(result->processes_by), TEXT(result->cpus_by);
    TEXT(result->disk_by);
    codec_bytes(codec, &report->printed[0]);
    codec_bytes(codec, &report->printed[1]);
    LIST(result->warnings, codec_name);
    LIST(result->unfinished, codec_name);
    LIST(result->killed, killed_process);
    LIST(result->network, host_use);
    LIST(report->refusals, refusal);
}

static struct bytes take_printed(struct capture *capture, struct buffer *text)
{
    size_t keep = capture->keep;
    capture_render(capture, text);
    capture_restart(capture);
    capture->keep = keep;
    return (struct bytes){text->data, text->length};
}

/* The proxy goes on counting meanwhile. `names` holds the copies of the rows' names. */
static void take_rows(struct report *report, struct stats_row *rows, size_t count, bool are_refusals,
                      struct buffer *names)
{
    buffer_add(names, rows, count * sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        char *host = ((struct stats_row *)names->data)[i].name;
        struct host_use use = {host, atomic_exchange(&rows[i].count, 0), atomic_exchange(&rows[i].sent, 0),
                               atomic_exchange(&rows[i].received, 0)};
        memcpy(host, rows[i].name, sizeof rows->name);
        host[sizeof rows->name - 1] = '\0';
        if (are_refusals && use.requests)
            PUSH(report->refusals, (struct refusal){BLOCKED_NETWORK, use.requests, host});
        else if (use.requests || use.sent || use.received)
            PUSH(report->result.network, use);
    }
}

static int send_report(int socket, struct report report, struct result *result, struct proxy_stats *stats,
                       const int *fds, size_t count)
{
    scoped_buffer out = {0};
    scoped_buffer printed = {0};
    scoped_buffer printed_errors = {0};
    scoped_buffer hosts = {0};
    scoped_buffer refused_hosts = {0};
    report.result = *result;
    report.printed[0] = take_printed(&result->out, &printed);
    report.printed[1] = take_printed(&result->err, &printed_errors);
    memset(&report.result.network, 0, sizeof report.result.network);
    report.result.warnings.count = MIN(result->warnings.count, MAX_WARNINGS);
    for (const struct blocked_attempt *one = result->blocked.attempts;
         one && one < result->blocked.attempts + result->blocked.count; one++)
        PUSH(report.refusals, (struct refusal){one->kind, one->count, one->detail});
    if (stats) {
        report.network_bytes = stats->bytes;
        report.network_requests = stats->requests;
        take_rows(&report, stats->hosts, LENGTH(stats->hosts), false, &hosts);
        take_rows(&report, stats->refusals, LENGTH(stats->refusals), true, &refused_hosts);
    }
    whole_report(&(struct codec){.out = &out}, &report);
    free_pointer(&report.refusals.items);
    free_pointer(&report.result.network.items);
    free_pointer(&result->warnings.items);
    free_pointer(&result->unfinished.items);
    result->warnings = result->unfinished = (string_list){0};
    result->blocked = (struct blocked){.attempts = result->blocked.attempts};
    return send_or_hang_up(socket, out.data, out.length, fds, count);
}

int report_send(int socket, enum report_kind kind, struct result *result, struct proxy_stats *stats,
                const int *fds, size_t count)
{
    return send_report(socket, (struct report){.kind = kind}, result, stats, fds, count);
}

static void gather(const struct report *report, struct result *gathered)
{
    FOR_EACH (warning, report->result.warnings)
        PUSH(gathered->warnings, *warning);
    gathered->unfinished = report->result.unfinished;
    FOR_EACH (process, report->result.killed)
        result_add_killed(gathered, process->name, process->command);
    FOR_EACH (one, report->refusals)
        blocked_add_many(&gathered->blocked, (enum blocked_kind)(one->kind % BLOCKED_KINDS), one->detail,
                         one->count);
    FOR_EACH (use, report->result.network) {
        struct host_use *known = NULL;
        FOR_EACH (other, gathered->network)
            known = same(other->host, use->host) ? other : known;
        if (known)
            *known = (struct host_use){use->host, known->requests + use->requests, known->sent + use->sent,
                                       known->received + use->received};
        else
            PUSH(gathered->network, *use);
    }
}

int report_receive(int socket, struct report *report, struct result *gathered)
{
    static char message[MAX_REPORT_BYTES];
    *report = (struct report){.streams = {-1, -1, -1, -1, -1}};
    ssize_t got = receive_with_fds(socket, message, sizeof message, report->streams, LENGTH(report->streams));
    if (got < 0 && errno == ECONNRESET) /* it left a command unread; its report is next */
        got = receive_with_fds(socket, message, sizeof message, report->streams, LENGTH(report->streams));
    if (got <= 0)
        return -1;
    struct unpacker in = {arena_bytes(message, (size_t)got), (size_t)got, false};
    whole_report(&(struct codec){.in = &in}, report);
    gather(report, gathered);
    free_pointer(&report->result.warnings.items);
    free_pointer(&report->result.killed.items);
    free_pointer(&report->result.network.items);
    free_pointer(&report->refusals.items);
    return unpacked_whole(&in) ? 0 : -1;
}

void report_attached(struct run *run, int socket, const int *fds, size_t count)
{
    struct report report = {
        .kind = REPORT_ATTACHED, .loopback = run->backend.loopback, .has_notices = ports_notices(run) >= 0};
    int all[LENGTH(report.streams)];
    memcpy(all, fds, count * sizeof *fds);
    if (run->in_place.guard > 0)
        all[count++] = run->in_place.guard;
    if (report.has_notices)
        all[count++] = ports_notices(run);
    send_report(socket, report, run->result, run->proxy.stats, all, count);
}
