/* Run by the supervisor: what the gVisor and microVM backends share. It distrusts the guest's messages. */
#include "backend/vm/host/internal.h"

#include "backend/spec_codec.h"
#include "util/path.h"

#include <signal.h>
#include <sys/socket.h>

/* To start an engine and, in a microVM, to copy a work tree in. */
#define START_TIMEOUT (300 * SECOND)

struct vm *vm_prepare(struct backend *backend, const char *name, int filter)
{
    struct vm *vm = backend->state = arena_alloc(sizeof *vm);
    const struct sandbox_spec *spec = backend->spec;
    struct sandbox_spec *outer = &vm->outer;
    vm->name = name;
    *outer = *spec;
    outer->view = (view){0};
    outer->filter = filter;
    outer->starts_later = true;
    outer->limits.stack = USUAL_STACK;
    outer->stdin_kind = STDIN_PIPE;
    outer->terminal = (struct terminal_spec){0};
    /* The guest has a /proc of its own, and runsc cannot mount one beside a /proc that is partly covered. */
    FOR_EACH (entry, spec->engine.view)
        if (entry->kind != VIEW_COVER || !path_within(entry->target, "/proc"))
            PUSH(outer->view, *entry);
    PUSH(vm->argv, spec->engine.program);
    backend->host = outer;
    backend->start_timeout = START_TIMEOUT;
    backend->resources.channel_type = SOCK_SEQPACKET;
    backend->resources.main = vm_shim_main;
    backend->resources.context = vm;
    return vm;
}

/* The guest receives no host path other than those that the job sees. */
static void pack_job(const struct backend *backend, uint64_t grace_ms, struct buffer *out)
{
    const struct sandbox_spec *spec = backend->spec;
    const struct output_spec *output = &backend->job->output;
    struct job_spec job = *backend->job;
    struct sandbox_spec sent = {
        .limits = spec->limits,
        .filter = spec->filter,
        .job_folder = spec->job_folder,
        .start_folder = spec->start_folder,
        .links_out = spec->links_out,
        .shares_files = spec->shares_files,
        .stdin_kind = spec->stdin_kind,
        .shares_streams = spec->shares_streams,
        .terminal = spec->terminal,
        .reports_paths = spec->reports_paths,
        .allows_tracing = spec->allows_tracing,
        .workspace = {.kind = spec->workspace.kind, .image_folder = spec->workspace.image_folder},
        /* So that the guest knows which files to wait for. A session keeps all of /job. */
        .changes = {.is_wanted = spec->changes.is_wanted || backend->resources.scratch,
                    .apply = spec->changes.apply,
                    .ignored = spec->changes.ignored},
        .network = {.has_proxy = spec->network.has_proxy, .listeners = spec->network.listeners}};
    job.output = (struct output_spec){
        .folder = output->folder || output->wants_content || output->has_value ? OUT_FOLDER : NULL,
        .max_size = output->max_size,
        .max_files = output->max_files,
        .collect = output->collect,
        .allow = output->allow,
        .require = output->require};
    job.code = (struct bytes){0};
    sent.limits.grace_ms = grace_ms;
    FOR_EACH (entry, spec->view)
        PUSH(sent.view, (struct view_entry){.kind = entry->kind,
                                            .target = entry->target,
                                            .source = entry->kind == VIEW_BIND || entry == image_of(spec)
                                                          ? NULL
                                                          : entry->source,
                                            .reason = "the guest",
                                            .original = entry->original ? entry->target : NULL,
                                            .is_folder = entry->is_folder});
    FOR_EACH (input, spec->inputs)
        PUSH(sent.earlier_inputs, (struct input){.target = input->target, .is_folder = input->is_folder});
    spec_pack(&sent, &job, out);
    free_pointer(&sent.view.items);
    free_pointer(&sent.earlier_inputs.items);
}

void vm_set_job(struct backend *backend, nanoseconds least_grace, nanoseconds engine_grace)
{
    struct vm *vm = backend->state;
    uint64_t grace_ms = MAX(backend->spec->limits.grace_ms, (uint64_t)(least_grace / MILLISECOND));
    pack_job(backend, grace_ms, &vm->packed_job);
    vm->outer.limits.grace_ms = grace_ms + (uint64_t)(engine_grace / MILLISECOND);
    vm->outer.limits.timeout_ms += (uint64_t)(backend->delivery_time / MILLISECOND);
}

int vm_spawn(struct backend *backend, int proxy, struct error *error)
{
    backend->event_fd = backend->sandbox.channel;
    return namespace_spawn(backend, proxy, error);
}

void vm_begin(struct backend *backend, struct limiter *limiter)
{
    namespace_signal(backend, COMMAND_BEGIN);
    if (limiter->breach == STATUS_OK)
        send_to_guest(backend->sandbox.channel, GUEST_GO);
}

/* The guest interrupts every process, so it needs no mark. */
void vm_interrupt_step(struct backend *backend, long mark)
{
    (void)mark;
    send_to_guest(backend->sandbox.channel, GUEST_INTERRUPT_STEP);
}

void vm_signal(struct backend *backend, enum init_command command)
{
    if (command == COMMAND_INTERRUPT)
        send_to_guest(backend->sandbox.channel, GUEST_INTERRUPT);
    else
        namespace_signal(backend, command);
}

/* EVENT_NONE once no message is waiting. The number of messages is bounded, so this loop is too. */
static struct event next_guest_event(struct backend *backend)
{
    static const enum event_kind kinds[] = {
        [GUEST_READY] = EVENT_READY, [GUEST_ENDED] = EVENT_JOB_ENDED, [GUEST_DONE] = EVENT_OUTPUT_READY};
    struct vm *vm = backend->state;
    struct guest_message message;
    while (backend->event_fd >= 0) {
        ssize_t got = recv(backend->event_fd, &message, sizeof message, MSG_DONTWAIT);
        if (got < 0 && errno == EAGAIN)
            break;
        if (got < 0 && errno == ECONNRESET) /* it left a message of ours unread */
            continue;
        if (got != sizeof message) {
            backend->event_fd = -1;
        } else if (message.kind == GUEST_FILES_RELEASED && vm->unanswered_releases) {
            backend->is_releasing_files = --vm->unanswered_releases;
        } else if (!guest_take_message(&vm->guest, &message, backend->result)) {
            backend->event_fd = -1;
            return (struct event){EVENT_BROKEN, STATUS_ERROR,
                                  .message =
                                      arena_format("the %s engine failed: %s", vm->name, vm->guest.message)};
        } else if (message.kind < LENGTH(kinds) && kinds[message.kind] &&
                   !(message.kind == GUEST_READY && vm->end.kind)) {
            return (struct event){kinds[message.kind], vm->guest.status, vm->guest.message,
                                  .exit_status = vm->guest.exit_status};
        }
    }
    return (struct event){0};
}

/* The end of the outer sandbox is held back until the guest's last messages have been read. */
struct event vm_next_event(struct backend *backend)
{
    struct vm *vm = backend->state;
    struct event event = vm->end.kind ? vm->end : namespace_next_event(backend);
    if (event.kind == EVENT_START_FAILED)
        return event;
    vm->end = event;
    if (vm->end.kind)
        backend->wake_at = 0;
    event = next_guest_event(backend);
    if (event.kind || !vm->end.kind)
        return event;
    event = vm->end;
    event.last.wait_status = vm->guest.has_ended ? vm->guest.wait_status : SIGKILL;
    if (!vm->guest.is_done && event.status == STATUS_OK) {
        event.status = STATUS_ERROR;
        event.message = arena_format("the %s engine ended before it had finished", vm->name);
    }
    return event;
}
