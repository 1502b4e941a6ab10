/* The messages between a job's supervisor and the guard. Both are this binary, outside the sandbox. */
#include "run/in_place/guard.h"

#include "util/fd.h"

#include <sys/mman.h>
#include <sys/socket.h>

#define GUARD_GONE "the process that guards the project's files has ended"

void covers_pack(struct buffer *out, const cover_list *covers)
{
    pack_number(out, covers->count);
    FOR_EACH (cover, *covers) {
        pack_text(out, cover->path);
        const uint64_t numbers[] = {cover->kind,  cover->cause,       cover->mount_id,
                                    cover->proof, cover->is_editable, cover->content.length};
        for (size_t i = 0; i < LENGTH(numbers); i++)
            pack_number(out, numbers[i]);
        buffer_add(out, cover->content.data, cover->content.length);
    }
}

cover_list covers_unpack(struct unpacker *in)
{
    cover_list covers = {0};
    for (size_t left = unpack_count(in); left; left--) {
        struct cover cover = {.path = unpack_text(in)};
        cover.kind = (enum cover_kind)unpack_number(in);
        cover.cause = (enum cover_cause)unpack_number(in);
        cover.mount_id = unpack_number(in);
        cover.proof = (enum cover_proof)unpack_number(in);
        cover.is_editable = unpack_number(in);
        cover.content.length = unpack_number(in);
        cover.content.data = unpack_bytes(in, cover.content.length);
        PUSH(covers, cover);
    }
    return covers;
}

int message_send(int socket, const struct buffer *message)
{
    scoped_fd file = memfd_create("message", MFD_CLOEXEC);
    return file < 0 || write_all(file, message->data, message->length) < 0 || lseek(file, 0, SEEK_SET) < 0
               ? -1
               : send_with_fds(socket, "", 1, &file, 1);
}

int message_receive(int socket, struct buffer *message)
{
    scoped_fd file = -1;
    message->limit = UINT32_MAX;
    return receive_with_fds(socket, &(char){0}, 1, &file, 1) == 1 ? buffer_read(message, file) : -1;
}

int guard_connect(int guard, struct error *error)
{
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    if (make_socket_pair(SOCK_SEQPACKET, &ours, &theirs) < 0 || send_with_fds(guard, "", 1, &theirs, 1) < 0)
        return fail_errno(error, GUARD_GONE);
    return take_fd(&ours);
}

int guard_update(int connection, const string_list *too_large, struct guard_report *report,
                 struct error *error)
{
    scoped_buffer call = {0};
    struct buffer *answer = arena_alloc(sizeof *answer);
    if (too_large)
        pack_texts(&call, too_large);
    if (message_send(connection, &call) < 0 || message_receive(connection, answer) < 0)
        return fail(error, GUARD_GONE);
    struct unpacker in = {answer->data, answer->length, false};
    const char *failure = unpack_optional_text(&in);
    report->moved_aside = unpack_texts(&in);
    report->warnings = unpack_texts(&in);
    report->alerts = unpack_texts(&in);
    report->covers = covers_unpack(&in);
    return failure ? fail(error, "%s", failure) : unpacked_whole(&in) ? 0 : fail(error, GUARD_GONE);
}
