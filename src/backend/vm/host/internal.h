/* Private to guest/. */
#pragma once

#include "backend/vm/host/vm.h"
#include "core/init.h"
#include "util/sha256.h"

/* The driver's descriptors, and then the engine's. */
enum { MEMORY_FD = CHANNEL_FD + 1, STATE_FD };
enum { ENGINE_MUX_FD = CHANNEL_FD, ENGINE_MEMORY_FD = MEMORY_FD, ENGINE_MONITOR_FD };

/* Under the guest's own /sys, so that the job never sees it. */
#define ENGINE_FOLDER "/sys/sbxrun"

struct engine {
    const char *program, *package;
    /* Fills in the rest of the outer plan, and raises `limits` by what the engine needs. */
    int (*spec)(struct spec *outer, const struct spec *job, const char *program,
                struct limit_settings *limits, struct error *error);
};

int gvisor_spec(struct spec *outer, const struct spec *job, const char *program,
                struct limit_settings *limits, struct error *error);
int microvm_spec(struct spec *outer, const struct spec *job, const char *program,
                 struct limit_settings *limits, struct error *error);

int vm_shim_main(const struct spec *spec);

/* Run by the driver, on QEMU's monitor. */
int monitor_restore(int monitor, int state, struct error *error);
int monitor_save(int socket, int state, struct error *error);

struct kernel {
    const char *image;
    string_list modules; /* in the order that they load */
};

int kernel_find(const struct profile *profile, struct kernel *kernel, struct error *error);
int initramfs_make(const struct kernel *kernel, struct buffer *archive, struct error *error);

/* A booted guest: its memory and its devices' state, as two files in memory. */
enum { IMAGE_MEMORY, IMAGE_STATE, IMAGE_FILES };
enum { MAX_STATE_BYTES = 64 << 20 };

struct snapshot {
    int folder;
    const char *name;
    char maker[SHA256_HEX + 1]; /* changes with all that went into it */
    uint64_t memory_bytes;
};

int cache_open(struct error *error);
/* Held until it is closed. It returns -1 if the wait is cancelled. */
int cache_lock(int folder, struct error *error);
int image_create(uint64_t memory_bytes, int files[IMAGE_FILES]);
/* Returns false, with the files as they were, if it is missing, outdated or damaged. */
bool snapshot_load(const struct snapshot *snapshot, const int files[IMAGE_FILES]);
int snapshot_store(const struct snapshot *snapshot, const int files[IMAGE_FILES], struct error *error);
