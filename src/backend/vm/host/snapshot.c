/* The cache of booted guests. QEMU only ever gets a copy, so no run can alter one. A file is a header and
 * then pieces, each with its place and a checksum; what is in no piece is zeros. */
#include "backend/vm/host/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/signals.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 4096, PIECE_BYTES = 64 * PAGE_BYTES, LOCK_RETRY_MS = 50 };

struct header {
    char fingerprint[SHA256_HEX];
    uint64_t pieces;
};

struct piece {
    uint64_t file, offset, length, checksum;
};

static uint64_t piece_data[PIECE_BYTES / sizeof(uint64_t)];

int cache_lock(int folder, struct error *error)
{
    scoped_fd lock = open_beneath(folder, "lock", O_RDWR | O_CREAT, 0600);
    while (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0) {
        if (lock < 0 || errno != EWOULDBLOCK || signals_pending_cancel())
            return fail_errno(error, "cannot lock the cache of snapshots");
        becomes_readable(-1, LOCK_RETRY_MS);
    }
    return take_fd(&lock);
}

int image_create(uint64_t memory_bytes, int files[IMAGE_FILES])
{
    files[IMAGE_MEMORY] = memfd_create("guest memory", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    files[IMAGE_STATE] = memfd_create("guest state", MFD_CLOEXEC);
    /* The watchdog does not count this file, so its size is what bounds it. */
    if (files[IMAGE_MEMORY] < 0 || files[IMAGE_STATE] < 0 ||
        ftruncate(files[IMAGE_MEMORY], (off_t)memory_bytes) < 0)
        return -1;
    return fcntl(files[IMAGE_MEMORY], F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL);
}

/* Fletcher's checksum of `piece_data`. It detects damage, not forgery, and is as fast as the copy. */
static uint64_t checksum(const struct piece *piece)
{
    uint64_t sum = piece->offset + (piece->file << 63) + piece->length, weighted = 0;
    size_t count = (piece->length + sizeof *piece_data - 1) / sizeof *piece_data;
    memset((char *)piece_data + piece->length, 0, count * sizeof *piece_data - piece->length);
    for (size_t i = 0; i < count; i++)
        weighted += sum += piece_data[i];
    return sum ^ (weighted << 32 | weighted >> 32);
}

static bool load_piece(int stored, const struct snapshot *snapshot, const int files[IMAGE_FILES])
{
    struct piece piece;
    return read_exactly(stored, &piece, sizeof piece) == 0 && piece.file < IMAGE_FILES &&
           piece.length <= PIECE_BYTES &&
           piece.offset <= (piece.file == IMAGE_MEMORY ? snapshot->memory_bytes : MAX_STATE_BYTES) &&
           read_exactly(stored, piece_data, piece.length) == 0 && checksum(&piece) == piece.checksum &&
           pwrite(files[piece.file], piece_data, piece.length, (off_t)piece.offset) == (ssize_t)piece.length;
}

bool snapshot_load(const struct snapshot *snapshot, const int files[IMAGE_FILES])
{
    struct header header;
    scoped_fd stored = open_beneath(snapshot->folder, snapshot->name, O_RDONLY | O_NONBLOCK, 0);
    if (stored < 0 || read_exactly(stored, &header, sizeof header) < 0 ||
        memcmp(header.fingerprint, snapshot->fingerprint, SHA256_HEX) != 0)
        return false;
    uint64_t loaded = 0;
    while (loaded < header.pieces && load_piece(stored, snapshot, files))
        loaded++;
    if (loaded && loaded == header.pieces && read(stored, piece_data, 1) == 0)
        return true;
    if (fallocate(files[IMAGE_MEMORY], FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  (off_t)snapshot->memory_bytes) < 0 ||
        ftruncate(files[IMAGE_STATE], 0) < 0)
        abort();
    return false;
}

static bool is_zeros(const char *bytes, size_t length)
{
    return length == PAGE_BYTES && !bytes[0] && memcmp(bytes, bytes + 1, length - 1) == 0;
}

/* Reads the next run of pages that are not all zeros into `piece_data`. */
static int next_piece(int file, struct piece *piece)
{
    off_t at = (off_t)(piece->offset + piece->length);
    for (piece->length = 0; piece->length < PIECE_BYTES; at += PAGE_BYTES) {
        if (!piece->length && (at = lseek(file, at, SEEK_DATA)) < 0)
            return errno == ENXIO ? 0 : -1;
        char *page = (char *)piece_data + piece->length;
        ssize_t got = pread(file, page, PAGE_BYTES, at);
        bool is_blank = got == 0 || (got > 0 && piece->file == IMAGE_MEMORY && is_zeros(page, (size_t)got));
        if (got < 0 || (is_blank && piece->length))
            return got < 0 ? -1 : 1;
        piece->offset = piece->length ? piece->offset : (uint64_t)at;
        piece->length += is_blank ? 0 : (uint64_t)got;
    }
    return 1;
}

static int write_pieces(int stored, const struct snapshot *snapshot, const int files[IMAGE_FILES])
{
    struct header header = {0};
    int outcome = write_all(stored, &header, sizeof header);
    for (uint64_t file = 0; outcome == 0 && file < IMAGE_FILES; file++)
        for (struct piece piece = {.file = file}; (outcome = next_piece(files[file], &piece)) > 0;
             header.pieces++) {
            piece.checksum = checksum(&piece);
            if (write_all(stored, &piece, sizeof piece) < 0 ||
                write_all(stored, piece_data, piece.length) < 0)
                return -1;
        }
    memcpy(header.fingerprint, snapshot->fingerprint, SHA256_HEX);
    return outcome == 0 && pwrite(stored, &header, sizeof header, 0) == sizeof header ? 0 : -1;
}

/* The caller holds the lock, so no other run uses the draft. One left by a killed run is overwritten. */
int snapshot_store(const struct snapshot *snapshot, const int files[IMAGE_FILES], struct error *error)
{
    scoped_fd draft = open_beneath(snapshot->folder, "draft", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (draft >= 0 && write_pieces(draft, snapshot, files) == 0 &&
        renameat(snapshot->folder, "draft", snapshot->folder, snapshot->name) == 0)
        return 0;
    (void)fail_errno(error, "cannot store the microVM's snapshot in the cache (XDG_CACHE_HOME moves it)");
    unlinkat(snapshot->folder, "draft", 0);
    return -1;
}
