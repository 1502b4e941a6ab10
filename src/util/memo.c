/* A memo is one file: a checksum, a stamp and a path for each watched file, an empty path, and the answer's
 * strings. Checking it takes one stat for each watched file.
 *
 * Every run has use for memos, and none should leave a folder in the caller's home for them. So they go in
 * the cache if there is one already, and otherwise in a private folder under /tmp. */
#include "util/memo.h"

#include "util/cache.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/sha256.h"
#include "util/walk.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

/* A file that changed this recently can change again and keep its time. */
enum { RECENT_SECONDS = 2 };
enum { MAX_MEMO_BYTES = 16 << 20, MAX_GROUPS = 1024 };
/* A job's new file may be delivered to any folder, but never with the sticky bit, which a memo needs. */
enum { MEMO_MODE = S_ISVTX | S_IRUSR | S_IWUSR };
enum place { IN_CACHE, IN_TMP, PLACES };

/* Nobody can set the time of change. It moves with the content, the mode and the owner. */
struct stamp {
    int64_t device, inode, size, seconds, nanoseconds;
};

static struct {
    bool is_on;
    struct buffer stamps;
} deferred;

static struct stamp stamp_of(const char *path)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return (struct stamp){.size = -errno};
    return (struct stamp){(int64_t)file.st_dev, (int64_t)file.st_ino, file.st_size, file.st_ctim.tv_sec,
                          file.st_ctim.tv_nsec};
}

static void add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text) + 1);
}

void memo_add_key(struct memo *memo, const char *text)
{
    add_text(&memo->key, text);
}

void memo_add_keys(struct memo *memo, const string_list *texts)
{
    buffer_add(&memo->key, &texts->count, sizeof texts->count);
    FOR_EACH (text, *texts)
        memo_add_key(memo, *text);
}

/* Another build may judge differently, and other groups may read more. Returns false if those are unknown. */
static bool name_memo(const struct memo *memo, char name[SHA256_HEX + 1])
{
    static struct stamp build;
    gid_t groups[MAX_GROUPS + 1] = {getegid()};
    int count = getgroups(MAX_GROUPS, groups + 1);
    if (!build.inode)
        build = stamp_of("/proc/self/exe");
    if (!build.inode || count < 0)
        return false;
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, &build, sizeof build);
    sha256_add(&hash, groups, (size_t)(count + 1) * sizeof *groups);
    sha256_add(&hash, memo->key.data, memo->key.length);
    sha256_end(&hash, name);
    return true;
}

static void checksum(const char *name, const char *data, size_t length, char sum[SHA256_HEX + 1])
{
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, name, SHA256_HEX);
    sha256_add(&hash, data, length);
    sha256_end(&hash, sum);
}

const char *memo_spare_path(void)
{
    return arena_format("/tmp/sbxrun-memos-%u", geteuid());
}

int memo_open_spare(bool makes_it)
{
    const char *path = memo_spare_path();
    struct stat status;
    if (makes_it)
        mkdir(path, 0700);
    scoped_fd folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    bool is_private = folder >= 0 && fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
                      !(status.st_mode & (S_IRWXG | S_IRWXO));
    return is_private ? take_fd(&folder) : -1;
}

static int open_place(enum place place, bool makes_it)
{
    if (place == IN_TMP)
        return memo_open_spare(makes_it);
    const char *cache = cache_path();
    return cache && access(cache, F_OK) == 0 ? cache_open("memos", makes_it, &(struct error){0}) : -1;
}

static bool read_memo(enum place place, const char *name, struct buffer *content)
{
    char sum[SHA256_HEX + 1];
    struct stat status;
    scoped_fd folder = open_place(place, false);
    scoped_fd file = folder < 0 ? -1 : openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) < 0 || status.st_mode != (S_IFREG | MEMO_MODE) ||
        status.st_uid != geteuid() || buffer_read(content, file) < 0 || content->length <= SHA256_HEX)
        return false;
    checksum(name, content->data + SHA256_HEX, content->length - SHA256_HEX, sum);
    return memcmp(sum, content->data, SHA256_HEX) == 0 && !content->data[content->length - 1];
}

void (*memo_shortcut)(struct bytes *stamps);

void memo_keep_stamps(struct bytes stamps, bool (*is_kept)(const char *path), struct buffer *kept)
{
    for (const char *at = stamps.data, *next; at < stamps.data + stamps.length; at = next) {
        next = strchr(at + sizeof(struct stamp), '\0') + 1;
        if (is_kept(at + sizeof(struct stamp)))
            buffer_add(kept, at, (size_t)(next - at));
    }
}

static bool stamps_hold(const char *at, const char *end)
{
    struct bytes left = {at, (size_t)(end - at)};
    if (left.length && memo_shortcut)
        memo_shortcut(&left);
    return memo_stamps_hold(left);
}

bool memo_stamps_hold(struct bytes stamps)
{
    const char *at = stamps.data, *end = at + stamps.length;
    while (at < end) {
        const char *path = at + sizeof(struct stamp);
        struct stamp now = stamp_of(path);
        if (memcmp(&now, at, sizeof now) != 0)
            return false;
        at = path + strlen(path) + 1;
    }
    return true;
}

/* Returns where the stamp with the empty path starts, or NULL if there is none. */
static const char *end_of_stamps(const char *at, const char *end)
{
    for (; end - at > (ptrdiff_t)sizeof(struct stamp); at = strchr(at + sizeof(struct stamp), '\0') + 1)
        if (!at[sizeof(struct stamp)])
            return at;
    return NULL;
}

static bool recall(const struct memo *memo, string_list *answer, bool defers)
{
    char name[SHA256_HEX + 1];
    if (!name_memo(memo, name))
        return false;
    for (enum place place = 0; place < PLACES; place++) {
        scoped_buffer content = {.limit = MAX_MEMO_BYTES};
        if (!read_memo(place, name, &content))
            continue;
        const char *stamps = content.data + SHA256_HEX, *end = content.data + content.length;
        const char *at = end_of_stamps(stamps, end);
        if (!at || (!defers && !stamps_hold(stamps, at)))
            continue;
        if (defers)
            buffer_add(&deferred.stamps, stamps, (size_t)(at - stamps));
        for (at += sizeof(struct stamp) + 1; at < end; at += strlen(at) + 1)
            PUSH(*answer, arena_string(at));
        return true;
    }
    return false;
}

bool memo_recall(const struct memo *memo, string_list *answer)
{
    return recall(memo, answer, false);
}

bool memo_recall_early(const struct memo *memo, string_list *answer)
{
    return recall(memo, answer, deferred.is_on);
}

void memo_defer_checks(void)
{
    deferred.is_on = true;
}

bool memo_confirm(void)
{
    const char *stamps = buffer_text(&deferred.stamps);
    bool holds = stamps_hold(stamps, stamps + deferred.stamps.length);
    buffer_free(&deferred.stamps);
    deferred.is_on = false;
    return holds;
}

void memo_watch(struct memo *memo, const char *path)
{
    struct stamp stamp = stamp_of(path);
    memo->is_unreliable |= stamp.seconds >= time(NULL) - RECENT_SECONDS;
    buffer_add(&memo->watched, &stamp, sizeof stamp);
    add_text(&memo->watched, path);
}

struct watched_tree {
    struct memo *memo;
    const char *top;
};

/* A link cannot change unless its folder does. */
static int watch_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    const struct watched_tree *tree = context;
    (void)error;
    if (entry->type != DT_LNK)
        memo_watch(tree->memo, path_join(tree->top, entry->path));
    return entry->type == DT_DIR && faccessat(entry->folder, entry->name, X_OK, AT_EACCESS) == 0 ? WALK_ENTER
                                                                                                 : WALK_SKIP;
}

void memo_watch_tree(struct memo *memo, const char *path)
{
    memo_watch(memo, path);
    scoped_fd folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const struct walk walk = {.visit = watch_entry, .context = &(struct watched_tree){memo, path}};
    memo->is_unreliable |= folder < 0 ? errno != ENOTDIR : walk_folder(folder, &walk, &(struct error){0}) < 0;
}

static bool write_memo(enum place place, const char *name, const struct buffer *content)
{
    const char *draft = arena_format("draft-%d", getpid());
    scoped_fd folder = open_place(place, true);
    scoped_fd file = folder < 0 ? -1 : open_beneath(folder, draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
    bool is_written = file >= 0 && write_all(file, content->data, content->length) >= 0 &&
                      fchmod(file, MEMO_MODE) == 0 && renameat(folder, draft, folder, name) == 0;
    if (folder >= 0 && !is_written)
        remove_file(folder, draft);
    if (is_written)
        cache_sweep(folder, remove_file);
    return is_written;
}

void memo_keep(const struct memo *memo, const string_list *answer)
{
    char name[SHA256_HEX + 1], sum[SHA256_HEX + 1] = "";
    struct rlimit file_size;
    scoped_buffer content = {0};
    if (memo->is_unreliable || !name_memo(memo, name))
        return;
    buffer_add(&content, sum, SHA256_HEX);
    buffer_add(&content, memo->watched.data, memo->watched.length);
    buffer_add(&content, &(struct stamp){0}, sizeof(struct stamp));
    add_text(&content, "");
    FOR_EACH (text, *answer)
        add_text(&content, *text);
    /* A write past the caller's ulimit -f would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &file_size) < 0 || content.length > file_size.rlim_cur)
        return;
    checksum(name, content.data + SHA256_HEX, content.length - SHA256_HEX, sum);
    memcpy(content.data, sum, SHA256_HEX);
    if (!write_memo(IN_CACHE, name, &content))
        write_memo(IN_TMP, name, &content);
}

void memo_free(struct memo *memo)
{
    buffer_free(&memo->key);
    buffer_free(&memo->watched);
}
