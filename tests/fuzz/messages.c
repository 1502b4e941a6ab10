/* Fuzz targets for what one process sends another. */
#include "fuzz.h"

#include "backend/spec_codec.h"
#include "frontend/service/id_finder.h"
#include "frontend/service/work_order.h"
#include "run/session/live.h"
#include "supervise/end_marker.h"
#include "supervise/seccomp_notify.h"
#include "util/fd.h"
#include "util/pack.h"
#include "util/text.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum { LONGEST_PIECE = 64 };

static int file_of(const char *bytes, size_t length)
{
    int file = memfd_create("fuzz", 0);
    assert(write_all(file, bytes, length) == 0 && lseek(file, 0, SEEK_SET) == 0);
    return file;
}

/* However a stream is cut into reads, the output is the stream without its first whole marker. */
void fuzz_marker(char *text, size_t length)
{
    struct end_marker marker = {.text = "\0360123456789abcdef0123456789abcdef"};
    scoped_buffer output = {0};
    size_t taken = 0;
    for (size_t piece; taken < length && !marker.is_found; taken += piece) {
        piece = MIN(1 + ((unsigned char)text[taken % 4] + taken) % LONGEST_PIECE, length - taken);
        scoped char *room = resize(NULL, MARKED_BYTES + piece);
        char *bytes = memcpy(room + MARKED_BYTES, text + taken, piece);
        size_t known = end_marker_filter(&marker, &bytes, piece);
        buffer_add(&output, bytes, known);
    }
    buffer_add(&output, marker.held, marker.held_length);
    char *first = memmem(text, length, marker.text, MARKER_BYTES);
    assert(marker.is_found == (first && first + MARKED_BYTES <= text + length));
    if (first && marker.is_found) {
        const char *digits = arena_bytes(first + MARKER_BYTES, 3);
        assert(strspn(digits, "0123456789") < 3 || marker.exit_code == strtol(digits, NULL, 10) % 256);
        taken -= MARKED_BYTES;
        memmove(first, first + MARKED_BYTES, taken - (size_t)(first - text));
    }
    assert(output.length == taken && memcmp(buffer_text(&output), text, taken) == 0);
}

void fuzz_report(char *text, size_t length)
{
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    struct report report;
    struct result gathered = {0};
    assert(make_socket_pair(SOCK_SEQPACKET, &ours, &theirs) == 0 && send(theirs, text, length, 0) >= 0);
    if (report_receive(ours, &report, &gathered) == 0)
        assert(report.printed[0].length + report.printed[1].length < length);
    for (size_t i = 0; i < gathered.blocked.count; i++)
        assert(is_plain_text(gathered.blocked.attempts[i].detail));
    free(gathered.warnings.items);
    free(gathered.network.items);
}

void seed_report(struct buffer *out)
{
    static struct proxy_stats stats = {.hosts = {{"a.test:1", 1, 2, 3}, {"a.test:1", 1, 0, 0}},
                                       .refusals = {{"b.test:1", 1, 0, 0}}};
    struct result result = {.message = "a", .isolation = "b", .out.keep = 9};
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    PUSH(result.warnings, "c");
    capture_add(&result.out, "printed", strlen("printed"));
    blocked_add(&result.blocked, BLOCKED_SYSCALL, "ptrace");
    assert(make_socket_pair(SOCK_SEQPACKET, &ours, &theirs) == 0 &&
           report_send(theirs, REPORT_STEP_ENDED, &result, &stats, NULL, 0) == 0);
    close_fd(&theirs);
    assert(buffer_read(out, ours) == 0);
}

/* What is accepted is written again as the same bytes. The length in front is not fuzzed. */
void fuzz_spec(char *text, size_t length)
{
    struct sandbox_spec spec;
    struct job_spec job;
    scoped_buffer given = {0};
    scoped_buffer again = {0};
    pack_number(&given, length);
    buffer_add(&given, text, length);
    scoped_fd file = file_of(given.data, given.length);
    if (spec_read(file, &spec, &job) < 0)
        return;
    spec_pack(&spec, &job, &again);
    assert(again.length == given.length && memcmp(again.data, given.data, given.length) == 0);
}

void seed_spec(struct buffer *out)
{
    const char *words[] = {"a", NULL};
    struct view_entry entry = {.target = "/a", .source = "/b", .masked = {words, 1}};
    struct input input = {.target = "a", .bytes = {"b", 1}};
    struct sandbox_spec spec = {.view = {&entry, 1}, .inputs = {&input, 1}, .job_file = "a"};
    PUSH(spec.workspace.exclusions, (struct exclusion){.path = "a"});
    PUSH(spec.network.credentials, (struct credential){.name = "a"});
    PUSH(spec.network.rules, (struct network_rule){0});
    spec_pack(&spec, &(struct job_spec){.argv = {words, 2}, .output.allow = {words, 1}}, out);
    buffer_drop_front(out, sizeof(uint64_t));
}

void fuzz_order(char *text, size_t length)
{
    struct service service;
    struct work_order order = {0};
    struct error error;
    scoped_fd file = file_of(text, length);
    int outcome = work_order_unpack(file, &service, &order, &error);
    struct bytes input = order.stdin_bytes;
    if (outcome == 0)
        assert(input.length < length && memcmp(input.data, text + length - input.length, input.length) == 0);
    /* The input is the end of the order, which a worker leaves mapped. */
    if (input.data)
        assert(munmap((char *)input.data + input.length - length, length) == 0);
    json_decref(order.fields);
}

void seed_order(struct buffer *out)
{
    const char *names[] = {"sh"};
    struct options options = {.profiles = {names, 1}, .overrides = {&(struct override){"a.b=c", "-s"}, 1}};
    struct service service = {.options = &options};
    scoped_json fields = json_pack("{ss ss}", "code", "a", "stdin", "b");
    PUSH(service.profile.env, (struct text_setting){"1", "A", .origin = {"-e", "/", ORIGIN_OPTION}});
    work_order_pack(&service, &(struct work_order){.fields = fields, .session = "c"}, out);
}

/* The name is the packet's labels with a dot in place of each length. */
void fuzz_dns(char *text, size_t length)
{
    enum { HEADER_BYTES = 12, TYPE_AND_CLASS_BYTES = 4 };
    char name[256];
    scoped unsigned char *packet = memcpy(resize(NULL, length + !length), text, length);
    size_t end = dns_question(packet, length, name);
    if (!end)
        return;
    assert(end <= length && end == HEADER_BYTES + !!*name + strlen(name) + 1 + TYPE_AND_CLASS_BYTES);
    for (size_t i = 0; name[i]; i++)
        assert(name[i] == '.' || name[i] == text[HEADER_BYTES + 1 + i]);
}

/* A name gets an address only if a rule allows it, and that address leads back to the same name. */
void fuzz_names(char *text, size_t length)
{
    static struct wildcard_names known;
    struct network_rule rules[] = {
        {.endpoint = {.host = "example.test", .port = 1, .is_wildcard = true}},
        {.endpoint = {.host = "a.test", .port = 1}, .inside = host_address_in(EXACT_NAME_ADDRESSES, 1)}};
    struct network_spec network = {.rules = {.items = rules, .count = LENGTH(rules)}, .has_link = true};
    struct tcp_address at = {.port = 1};
    struct endpoint asked, found;
    scoped char *name = strndup(text, length);
    if (!host_address_for(&network, &known, name, &at.address))
        return;
    assert(endpoint_parse(name, strlen(name), 1, &asked, &(struct error){0}) == 0);
    assert(host_at_address(&network, &known, &at, &found) == 0);
    assert(same(found.text, asked.text) && network_rule_for(&network, &found));
}

/* The id of a valid line is found, however the line is cut into reads, and no other is. */
void fuzz_id(char *text, size_t length)
{
    struct id_finder finder = {0};
    for (size_t at = 0, piece; at < length; at += piece)
        id_finder_add(&finder, text + at, piece = 1 + (unsigned char)text[at] % (length - at));
    scoped_json found = id_finder_end(&finder);
    scoped_json whole = batch_request_parse((struct bytes){text, length}, &(struct error){0});
    json_t *id = json_object_get(whole, "id");
    if (whole && found)
        assert(json_equal(id, found));
    else if (length < sizeof finder.member && !memchr(text, '\\', length))
        assert(!json_is_string(id) && !json_is_integer(id));
}
