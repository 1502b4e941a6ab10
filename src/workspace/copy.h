/* Copies the caller's files into a sandbox's file system, within limits.input.
 *
 * They are copied and not mounted so that what is hashed is what runs, so that no socket or lock is shared
 * with the host, and so that root's private files can be read by the job's uid. */
#pragma once

#include "core/spec.h"
#include "workspace/consistency.h"

#include <pthread.h>
#include <sys/stat.h>

/* How many files a thread takes at a time. */
enum { FILES_IN_TASK = 16 };

/* Several threads may copy regular files with one. */
struct copier {
    const struct sandbox_spec *spec;
    int top; /* where the copies go */
    _Atomic uint64_t bytes, entries;
    pthread_mutex_t lock; /* of `copied.files` and `lfs_pointers` */
    bool is_uncounted;    /* the file that is being copied */
    struct copied_files copied;
    /* What is not the same as in the caller's work tree. */
    string_list hidden, dangling_links, lfs_pointers, unfiltered;
};

int open_through_no_link(const char *path, int flags);

/* Each `path` is relative to `top`. Missing parents are made. */
int copy_bytes(struct copier *copier, const char *path, struct bytes bytes, struct error *error);
/* The copy is the file as it was at one moment, or this fails. A database comes with its journal. */
int copy_file(struct copier *copier, const char *path, int source, struct error *error);
/* The same, if the file's real path on the host is known. */
int copy_host_file(struct copier *copier, const char *path, int source, const char *host,
                   struct error *error);
/* One try, with no such check. */
int copy_file_once(struct copier *copier, const char *path, int source, const struct stat *status,
                   struct error *error);
void copy_take_back(struct copier *copier, const char *path);
int copy_input(struct copier *copier, const struct input *input, struct error *error);
/* Into a file that is there already. */
int copy_content(struct copier *copier, const char *path, int source, int copy, struct error *error);

enum folder_kind {
    FOLDER_OF_TREE,  /* hidden names are left out, and a layer's folder stays empty */
    FOLDER_OF_INPUT, /* hidden names are left out */
    FOLDER_AS_IT_IS, /* the profile names it, or it is a copy already */
};

/* Links are copied as links. Sockets, pipes and devices are left out, and so is a name that the copy has
 * already. */
int copy_folder(struct copier *copier, const char *path, int source, enum folder_kind kind,
                struct error *error);
/* The same for one entry of the work tree, of any type. */
int copy_tree_entry(struct copier *copier, int tree, const char *path, struct error *error);

/* Records a link of the work tree that leads to something on the host, and to nothing in the sandbox. */
void check_tree_link(struct copier *copier, const char *path, const char *target);
int copy_link(struct copier *copier, const char *path, const char *target, struct error *error);
int copy_empty_folder(struct copier *copier, const char *path, struct error *error);
/* Returns a descriptor to write `size` bytes to. */
int copy_begin_file(struct copier *copier, const char *path, uint64_t size, mode_t mode, struct error *error);
