/* What the files of the gVisor and microVM backends share on the host. */
#pragma once

#include "backend/namespace/namespace.h"
#include "backend/vm/host/guest_state.h"
#include "backend/vm/host/vm.h"
#include "core/filter.h"
#include "util/sha256.h"

/* The shim's descriptors, and then the engine's. */
enum { MEMORY_FD = CHANNEL_FD + 1, STATE_FD };
enum { ENGINE_MUX_FD = CHANNEL_FD, ENGINE_MEMORY_FD = MEMORY_FD, ENGINE_MONITOR_FD };

/* Under the guest's own /sys, so that the job never sees it. */
#define ENGINE_FOLDER "/sys/sbxrun"

/* The state of either backend. */
struct vm {
    const char *name;
    struct sandbox_spec outer; /* of the sandbox around the engine */
    string_list argv;          /* the engine's */
    struct buffer packed_job;  /* empty if the guest is only to be booted and saved */
    bool is_qemu;
    bool has_begun, knows_platform, uses_ptrace; /* of runsc */
    const char *accelerator;
    struct guest_state guest;
    unsigned unanswered_releases;
    struct event end;
};

/* Starts the outer spec as a copy of the job's. The caller adds arguments, and raises the limits. */
struct vm *vm_prepare(struct backend *backend, const char *name, int filter);
/* The job gets at least `least_grace` to stop, and the engine `engine_grace` more than the job. */
void vm_set_job(struct backend *backend, nanoseconds least_grace, nanoseconds engine_grace);
int vm_spawn(struct backend *backend, int proxy, struct error *error);
void vm_begin(struct backend *backend, struct limiter *limiter);
struct event vm_next_event(struct backend *backend);
void vm_signal(struct backend *backend, enum init_command command);
void vm_interrupt_step(struct backend *backend, long mark);
void gvisor_signal(struct backend *backend, enum init_command command);
int vm_shim_main(const struct sandbox_spec *spec, void *vm);

/* Run by the shim, on QEMU's monitor. */
int monitor_restore(int monitor, int state, struct error *error);
int monitor_save(int socket, int state, struct error *error);

struct kernel {
    const char *image;
    string_list modules; /* in the order that they load */
};

int kernel_find(const struct engine_spec *engine, struct kernel *kernel, struct error *error);
int initramfs_make(const struct kernel *kernel, struct buffer *archive, struct error *error);

/* A booted guest: its memory and its devices' state, as two files in memory. */
enum { IMAGE_MEMORY, IMAGE_STATE, IMAGE_FILES };
enum { MAX_STATE_BYTES = 64 << 20 };

struct snapshot {
    int folder;
    const char *name;
    char fingerprint[SHA256_HEX + 1]; /* a hash of the host, programs and kernel that made it */
    uint64_t memory_bytes;
};

/* Returns a descriptor that holds the lock, or -1 if the wait fails or is cancelled. */
int cache_lock(int folder, struct error *error);
int image_create(uint64_t memory_bytes, int files[IMAGE_FILES]);
/* Returns false, and leaves the files empty, if the snapshot is missing, outdated or damaged. */
bool snapshot_load(const struct snapshot *snapshot, const int files[IMAGE_FILES]);
int snapshot_store(const struct snapshot *snapshot, const int files[IMAGE_FILES], struct error *error);
/* The paths of the shared objects that this process has loaded, its dynamic loader among them. */
string_list own_libraries(void);
