/* The kernel's descriptor-based mount API. On failure these return -1 and set errno. */
#pragma once

#include <linux/mount.h>

enum {
    MOUNT_WRITABLE = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
    MOUNT_READ_ONLY = MOUNT_WRITABLE | MOUNT_ATTR_RDONLY
};

/* `options` are pairs of key and value, ended by NULL. A flag has NULL for its value. */
int mount_create(const char *type, const char *const *options, unsigned attributes);
int mount_reconfigure(int mount, const char *const *options);
/* A detached copy of the path and every mount under it. */
int mount_clone(int folder, const char *path);
/* The same, but a link is copied itself. */
int mount_clone_entry(int folder, const char *name);
/* Adds MOUNT_ATTR_* to every mount of a tree, and makes it private. `id_map` is a user namespace, or -1. */
int mount_restrict(int tree, unsigned attributes, int id_map);
/* Adds MOUNT_ATTR_* to one mount only. */
int mount_restrict_top(int mount, unsigned attributes);
int mount_map_top(int mount, int id_map);
int mount_make_private(const char *path);
int mount_attach(int tree, int folder, const char *name);
int mount_detach(const char *name);
/* Makes the current folder the root, and detaches the old one. */
int mount_pivot_here(void);
