/* What the tracer's files share. The tracer has the job's uid and no Landlock domain, so it distrusts every
 * name and descriptor of the job's: it acts only on what it has opened and then checked. */
#pragma once

#include "core/filter.h"
#include "core/internal.h"
#include "core/landlock/landlock.h"
#include "util/fd.h"

#include <limits.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/user.h>

extern struct tracer_setup *tracer;

/* start.c. Most jobs need few of the store's folders, and on a disk each is slow to remove. */
void make_store_folder(const char *name);

/* tracer.c. The job starts when `go` is written to. */
_Noreturn void trace_job(pid_t job, int go);

/* tasks.c */

struct task {
    pid_t tid, pid;
    bool is_zombie, has_called_exec;
    uint64_t serial; /* how many tasks started before it */
    unsigned slot;   /* which of the tracer's pages is its own; 0 until it needs one */
    bool has_page, is_passing;
    enum {
        AT_EXIT_NOTHING,
        AT_EXIT_RESTORE,
        AT_EXIT_TAKE_PAGE,
        AT_EXIT_RETRY,
        AT_EXIT_ANSWER,
        AT_EXIT_PASS
    } at_exit;
    long answer;
    uint16_t port; /* these two are for `after` */
    socklen_t room;
    /* Runs if the call succeeds, and returns its result. */
    long (*after)(const struct task *task, const uint64_t *args, long result);
    struct user_regs_struct saved;
};

typedef ARRAY(struct task) traced_list;
extern traced_list traced;

struct task *task_find(pid_t tid);
/* The same, for an id that the job gave. */
const struct task *task_named(pid_t tid);
/* `vfork_parent` is 0 unless vfork made it. Returns NULL if the job has passed limits.processes. */
struct task *task_add(pid_t tid, pid_t vfork_parent);
void task_remove(pid_t tid);
/* Before the tracer waits for it. */
void task_on_exit(pid_t tid);
/* Of every process that the job has had. */
nanoseconds tasks_cpu_time(void);
bool task_take_slot(struct task *task);
/* Signals each process of the group, or with 0 all of them but `spared`. Returns how many there were. */
unsigned tasks_signal(pid_t group, pid_t spared, int signal);

/* vforks.c */

/* A child can stop before its parent has reported it. */
enum { PARENT_UNKNOWN = -1 };

void vfork_start(pid_t parent, pid_t child);
/* Forgets each vfork of which the thread is the parent or the child. */
void vforks_end(pid_t tid);
/* A parent that is killed within vfork never reports its child, whose memory must then count. */
void vforks_end_orphans(nanoseconds job_cpu);

/* calls.c */

enum { PAGE_BYTES = 4096, FIRST_SLOT = 16, SLOTS = TRACER_PAGES_END / PAGE_BYTES };
#define PROCEED LONG_MIN

struct call {
    struct task *task;
    const struct handler *handler;
    uint64_t args[6], stack;
    long replacement; /* for a task that is passing a descriptor: the call that `args` are for */
    size_t page_used;
    bool is_too_long;
    bool binds_first; /* `args` are those of a bind, after which the job makes its own call again */
    bool has_path;
    int path_error;
    char path[PATH_MAX];
    char page[PAGE_BYTES];
};

struct handler {
    const char *name;
    /* Returns the call's result, or PROCEED. It may run twice before the call proceeds. */
    long (*handle)(struct call *call);
    /* Which arguments these are, counting from 1; 0 if the call has none. */
    unsigned char folder, path, flags, second_folder, second_path;
    bool spares_link; /* whatever the flags, a link at the end of the path is not followed */
};

extern const struct handler path_handlers[], change_handlers[], socket_handlers[], process_handlers[];

void call_on_entry(struct task *task);
void call_on_exit(struct task *task);
/* Whether the thread has stopped in a vfork. At its first stop, a child has its parent's registers. */
bool call_is_vfork(pid_t tid);
/* Returns the address at which the job will have the bytes, in memory that it cannot change. */
uint64_t call_put(struct call *call, const void *bytes, size_t length);
bool task_read(const struct task *task, uint64_t address, void *bytes, size_t length);
bool task_write(const struct task *task, uint64_t address, const void *bytes, size_t length);
int task_read_path(const struct task *task, uint64_t address, char path[PATH_MAX]);
/* Reads the handler's first path into `call->path`, once. Returns 0 or a negative errno. */
int call_read_path(struct call *call);
/* With O_PATH. AT_FDCWD gives the current folder. */
int task_open_fd(const struct task *task, int fd);
void note_attempt(bool is_network, const char *detail);

static inline long result_of(long outcome)
{
    return outcome < 0 ? -errno : outcome;
}

/* view.c */

enum area { AREA_GENERATED, AREA_READ_ONLY, AREA_WRITABLE, AREA_DEVICE, AREA_PROC };

static inline bool is_read_only(enum area area)
{
    return area == AREA_GENERATED || area == AREA_READ_ONLY;
}

struct mount {
    const char *target, *host;
    enum area area;
    const struct view_entry *entry; /* NULL for an input */
    bool is_folder, is_made;
    struct stat *placeholder; /* in a live session, of the empty entry that an input hides */
};

typedef ARRAY(struct mount) mount_list;
extern mount_list mounts;

void view_start(void);
struct mount *mount_at(const char *target);
bool has_mounts_within(const char *folder);
/* Both paths are absolute and have no link. */
int view_to_host(const char *path, char host[PATH_MAX], enum area *area);
bool view_from_host(const char *host, char path[PATH_MAX]);
void view_generate(const char *folder);

/* resolve.c */

struct location {
    char host[PATH_MAX];
    enum area area;
    bool ends_in_dot;
};

/* These return 0 or a negative errno. */
int resolve(const struct task *task, int folder, const char *path, bool follows, struct location *location);
int resolve_argument(struct call *call, bool is_second, bool follows, struct location *location);
bool call_follows_link(const struct call *call);
uint64_t call_flags(const struct call *call);

struct fd_link {
    char path[48];
};

/* The name by which this process reaches its own descriptor. */
struct fd_link own_fd(int fd);
bool path_of_fd(int fd, char path[PATH_MAX]);
bool is_in_scratch(int fd);

/* socket_names.c. A `name` is what follows the zero byte of an abstract address. */

/* These return the address's length, or a negative errno. */
int address_of_path(struct sockaddr_un *address, const char *path);
int address_of_name(struct sockaddr_un *address, const char *name, size_t length);
int address_of_port(struct sockaddr_un *address, uint16_t port);
/* Returns the length of the address as the job knows it. */
socklen_t address_for_job(struct sockaddr_un *address, socklen_t length);
uint16_t port_choose(void);
/* Returns 0 if all are taken. */
uint16_t port_choose_free(void);
void connections_add(void);
void connections_check(void);

/* passing.c */

/* With `use`, the tracer gets the job's descriptor `theirs`, and the call returns what `use` does. Without,
 * the call returns `own`, as an open with `flags` would. */
struct exchange {
    int own, theirs;
    uint32_t flags;
    long (*use)(int theirs, const struct exchange *exchange);
};

/* For a handler to return. It takes `exchange.own`. */
long passing_begin(struct call *call, struct exchange exchange);
long passing_next_call(struct call *call);
/* Returns the result of the job's own call, or PROCEED if there is another step. */
long passing_on_result(struct task *task, long result);
void passing_forget(const struct task *task);

/* terminals.c. These are the host's paths. */

#define TERMINALS_FOLDER "/dev/pts/"
#define TERMINAL_MAKER "/dev/ptmx"
#define CONTROLLING_TERMINAL "/dev/tty"

void terminals_start(void);
bool is_own_terminal(const char *path);
/* Whether it is for terminal_give to open. */
bool names_terminal(const char *host);
long terminal_give(struct call *call, const char *host, uint32_t flags);

/* disk.c */

void disk_start(void);
/* Returns when it is next due. */
nanoseconds disk_check(bool has_run);
void disk_walk(void);
/* Counts a file that has lost its last name, until no process has it open. `file` was opened with O_PATH. */
void disk_hold_if_deleted(int file);

/* ruleset.c */

int ruleset_for_job(void);
int ruleset_for_proxy(const struct sandbox_spec *spec);
void ruleset_enforce(int ruleset);
