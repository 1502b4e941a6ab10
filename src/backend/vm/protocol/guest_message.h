/* The messages between the supervisor and a guest's first process. The shim and the relay carry them. */
#pragma once

#include <stdint.h>

/* The name under which this binary runs as a guest's first process. */
#define GUEST_PROGRAM "sbxrun-agent"

/* The 9p shares of a microVM: the outer sandbox's root, and its /out. */
#define SHARE_ROOT "root"
#define SHARE_OUT "out"

enum message_kind {
    /* From the guest, and so untrusted. */
    GUEST_READY,      /* the job can start */
    GUEST_BLOCKED,    /* `status` is the kind, `count` and `text` the rest */
    GUEST_KILLED,     /* `text` is a process's name, a NUL, and its command */
    GUEST_UNFINISHED, /* `text` is the path of a file that one of those was writing */
    GUEST_ENDED,      /* every process of the job is dead */
    GUEST_DONE,       /* its files are in the outer sandbox */
    GUEST_FAILED,     /* the guest or the engine failed; `text` says how */
    GUEST_FILES_RELEASED,
    /* From the supervisor. */
    GUEST_GO, /* `count` is the time of day in nanoseconds, and `text` is random */
    GUEST_INTERRUPT,
    GUEST_INTERRUPT_STEP, /* SIGINT, with no kill to follow */
    GUEST_RELEASE_FILES,
};

enum { SEED_BYTES = 64 };

struct guest_message {
    uint32_t kind;
    uint32_t status; /* STATUS_OK if the job ended by itself or was interrupted */
    uint32_t exit_code, signal;
    uint64_t count, cpu_ms, peak_memory;
    char text[1024];
};
