/* The system call filters, compiled at build time from the lists in filter/rules.h. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    /* A job's filter is any combination of these five. */
    FILTER_WATCHDOG = 1, /* with no cgroup, memory that the watchdog cannot see is refused or reported */
    FILTER_PATHS = 2,    /* each path is reported */
    FILTER_LAYERS = 4,   /* renames are reported, and so is the removal of a folder */
    FILTER_WRITES = 8,   /* each call that makes or renames a file, or opens one for writing, is reported */
    FILTER_NO_LISTENER = 16, /* nothing is reported, because a filter around sbxrun has the one listener */
    FILTER_CHECKER = 32,     /* for the process that parses a job's output */
    FILTER_PROXY,
    FILTER_SILENT, /* a job's, with no reports, for QEMU */
    FILTER_GUEST,  /* the same for a job within gVisor, which may also choose among the guest's cores */
    FILTER_RUNSC,
    FILTER_TRACED,   /* a job's, where it has no namespaces */
    FILTER_TEMPLATE, /* for an interpreter whose forks add a job's filter to it */
    FILTER_REAPER,   /* for a PID 1 whose job is such a fork, and so inherits nothing from it */
    FILTER_SHARED,   /* added to a job's, where it can write to a folder of the host's */
    FILTER_PUBLISHER,
    FILTER_UNPACKER,
    FILTER_VARIANTS,
};
_Static_assert(FILTER_CHECKER == 2 * FILTER_NO_LISTENER,
               "each variant below FILTER_CHECKER is a set of flags");

/* With FILTER_TRACED, the job cannot map or change memory below this address. */
enum { TRACER_PAGES_END = 0x200000 };

/* With the watchdog, a request for a larger socket buffer is cut to this, as by a host's net.core.wmem_max.
 * The kernel doubles it, which gives the usual default. */
enum { MAX_BUFFER_REQUEST = 106496 };

/* What the supervisor does when a call is reported. */
enum call_meaning {
    CALL_REFUSED, /* it answers EPERM; were it dead, the kernel would answer ENOSYS */
    CALL_CONNECT,
    CALL_SENDTO,
    CALL_SENDMSG,
    CALL_THREAD,
    CALL_SHARED_MAPPING,
    CALL_SET_HANDLER,
    CALL_ASK_FOR_SIGNAL,
    CALL_OPEN_TERMINAL,
    CALL_RESIZE_TERMINAL,
    CALL_SEND_SIGNAL,           /* the signal is the second argument */
    CALL_SEND_SIGNAL_TO_THREAD, /* the third */
    CALL_MEMFD,
    CALL_SET_AFFINITY,
    CALL_SET_BUFFER_SIZE,
    CALL_SYNC_FILE_SYSTEM,
    CALL_SET_ID,
    CALL_SET_TWO_IDS,
    CALL_SET_THREE_IDS,
    CALL_CHOWN,
    CALL_CHOWN_AT,
    CALL_LINK,
    CALL_MKNOD,
    CALL_MKNOD_AT,
    CALL_RENAME,
    CALL_RENAME_AT,
    CALL_RENAME_AT_WITH_FLAGS,
    CALL_RMDIR,
    CALL_RMDIR_AT,
    CALL_PATH,    /* the path is the first argument */
    CALL_PATH_AT, /* the second */
    CALL_OPEN,    /* as those two, with the flags next */
    CALL_OPEN_AT,
    CALL_TRACED, /* the tracer goes by its name */
};

/* One rule that notifies the supervisor. A test with no mask holds for any value. */
struct reported_call {
    int number;
    char name[24]; /* not a pointer, which would have to be relocated at each start */
    enum call_meaning meaning;
    struct {
        uint64_t mask, value;
    } tests[6];
};

struct filter {
    struct sock_fprog allowlist, exceptions;
    const struct reported_call
        *reported; /* it ends with no name; every refusal comes before any other rule */
};

extern const struct filter filters[FILTER_VARIANTS];

/* The kernel allows one listener among all the filters of a process. WSL2 and some containers have it. */
bool filter_listener_is_taken(void);
/* Needs no_new_privs. Returns the listener if one is wanted, else 0; or -1. */
int filter_load(int variant, bool wants_listener);
/* Adds FILTER_SHARED. */
int filter_add_shared(void);
/* The rule by which this call is reported, or NULL. */
const struct reported_call *filter_find_rule(int variant, int number, const uint64_t args[6]);
