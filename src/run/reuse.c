/* A supervisor that builds a root, or checks a memo's files, reports that to the process that forked it, so
 * that later forks need not. */
#include "run/reuse.h"

#include "core/common_root.h"
#include "util/fd.h"
#include "util/file_watch.h"
#include "util/memo.h"
#include "util/sha256.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

/* A view differs with the job's cores and with its limits.memory. */
enum { MAX_ROOTS = 128, MAX_MEMOS = 32, MAX_STAMP_BYTES = 1 << 17 };

struct kept_root {
    char digest[SHA256_HEX + 1]; /* of its spec */
    unsigned generation;
    uid_t owner;
    int mounts; /* the namespace; -1 if this host cannot clone it */
};

struct watched_memo {
    struct bytes stamps;
    struct buffer unwatched; /* those that still have to be checked */
};

static struct {
    int reports[2];      /* the keeper reads the first */
    int mount_table;     /* the keeper's */
    int forks_table;     /* opened for each fork, since only one poll of a descriptor shows a change */
    unsigned generation; /* 0 if nothing is kept. It grows when the host's mounts change */
    ARRAY(struct kept_root) roots;
    int memo_reports[2], watch;
    ARRAY(struct watched_memo) memos;
} kept = {{-1, -1}, -1, -1, .memo_reports = {-1, -1}, .watch = -1};

static int open_mount_table(void)
{
    return open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
}

static bool has_changed(int mount_table)
{
    return mount_table < 0 || poll(&(struct pollfd){mount_table, POLLPRI, 0}, 1, 0) != 0;
}

static void forget(void)
{
    kept.memos.count = 0;
    while (kept.roots.count)
        close_fd(&kept.roots.items[--kept.roots.count].mounts);
}

/* Run by a fork. */
static bool is_current(void)
{
    if (kept.generation && has_changed(kept.forks_table)) {
        kept.generation = 0;
        forget();
    }
    return kept.generation;
}

static const struct watched_memo *find_memo(struct bytes stamps)
{
    FOR_EACH (memo, kept.memos)
        if (memo->stamps.length == stamps.length &&
            memcmp(memo->stamps.data, stamps.data, stamps.length) == 0)
            return memo;
    return NULL;
}

static void skip_watched_files(struct bytes *stamps)
{
    const struct watched_memo *memo = is_current() ? find_memo(*stamps) : NULL;
    if (memo && file_watch_is_quiet(kept.watch))
        *stamps = (struct bytes){buffer_text(&memo->unwatched), memo->unwatched.length};
    else if (!memo && kept.memos.count < MAX_MEMOS && stamps->length <= MAX_STAMP_BYTES)
        send(kept.memo_reports[1], stamps->data, stamps->length, MSG_NOSIGNAL);
}

static bool cannot_be_watched(const char *path)
{
    return !file_watch_add(&kept.watch, path);
}

/* After the first change, each run looks at every file again. */
static void watch_reported_memos(void)
{
    static char received[MAX_STAMP_BYTES];
    for (ssize_t got; (got = recv(kept.memo_reports[0], received, sizeof received, 0)) > 0;) {
        struct watched_memo memo = {.stamps = {received, (size_t)got}};
        if (kept.generation > 1 || kept.memos.count == MAX_MEMOS || find_memo(memo.stamps))
            continue;
        memo.stamps.data = arena_bytes(received, (size_t)got);
        memo_keep_stamps(memo.stamps, cannot_be_watched, &memo.unwatched);
        if (!memo_stamps_hold(memo.stamps))
            buffer_add(&memo.unwatched, received, (size_t)got);
        PUSH(kept.memos, memo);
    }
}

void reuse_watch_files(void)
{
    if (make_socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &kept.memo_reports[0], &kept.memo_reports[1]) == 0)
        memo_shortcut = skip_watched_files;
}

void reuse_begin(void)
{
    close_fd(&kept.memo_reports[0]);
    close_fd(&kept.reports[0]);
    close_fd(&kept.reports[1]);
    close_fd(&kept.mount_table);
    kept.mount_table = kept.generation ? take_fd(&kept.forks_table) : open_mount_table();
    kept.generation =
        make_socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &kept.reports[0], &kept.reports[1]) == 0;
}

static const struct kept_root *find_root(const char *digest)
{
    FOR_EACH (root, kept.roots)
        if (same(root->digest, digest))
            return root;
    return NULL;
}

void reuse_update(void)
{
    if (!kept.generation)
        return;
    close_fd(&kept.forks_table);
    kept.forks_table = open_mount_table();
    if (has_changed(kept.mount_table)) {
        kept.generation++;
        forget();
    }
    if (kept.memo_reports[0] >= 0)
        watch_reported_memos();
    struct kept_root root;
    for (int mounts; receive_with_fds(kept.reports[0], &root, sizeof root, &mounts, 1) == sizeof root;) {
        root.mounts = mounts;
        if (root.generation == kept.generation && kept.roots.count < MAX_ROOTS && !find_root(root.digest))
            PUSH(kept.roots, root);
        else
            close_fd(&mounts);
    }
}

/* The texts are long, so they are hashed where they lie. */
static void digest_of(const struct sandbox_spec *spec, char digest[SHA256_HEX + 1])
{
    struct sha256 hash;
    const struct limits *limits = &spec->limits;
    const uint64_t sizes[] = {limits->memory, limits->processes, limits->input, limits->open_files};
    sha256_start(&hash);
    sha256_add(&hash, sizes, sizeof sizes);
    FOR_EACH (entry, spec->view) {
        const uint64_t facts[] = {entry->kind, entry->is_folder, entry->device, entry->inode};
        sha256_add(&hash, facts, sizeof facts);
        sha256_add(&hash, entry->target, strlen(entry->target) + 1);
        sha256_add(&hash, entry->source, strlen(entry->source) + 1);
    }
    sha256_end(&hash, digest);
}

void reuse_root(const struct sandbox_spec *spec, struct resources *resources)
{
    struct sandbox_spec common;
    struct kept_root made = {.generation = kept.generation, .owner = spec->identity.uid, .mounts = -1};
    if (!is_current() || !common_root_spec(spec, &common))
        return;
    digest_of(&common, made.digest);
    const struct kept_root *root = find_root(made.digest);
    if (!root && kept.roots.count == MAX_ROOTS)
        return;
    scoped_fd built = root ? -1 : common_root_build(&common);
    int mounts = root ? root->mounts : built;
    int tree =
        mounts < 0 ? -1 : common_root_clone(mounts, !root || root->owner == made.owner, &spec->identity);
    if (!root)
        send_with_fds(kept.reports[1], &made, sizeof made, &built, tree >= 0);
    resources->has_common_root = tree >= 0;
    resources->root = MAX(tree, 0);
}

void reuse_release(struct resources *resources)
{
    if (!resources->has_common_root)
        return;
    close(resources->root);
    resources->root = 0;
    resources->has_common_root = false;
}
