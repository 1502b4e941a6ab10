/* File descriptors: reading, writing, safe opening and passing. On failure these return -1 and set errno. All
 * new descriptors are close-on-exec. */
#pragma once

#include "util/address.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <unistd.h>

#define scoped_fd __attribute__((cleanup(close_fd))) int
#define scoped_dir __attribute__((cleanup(close_dir))) DIR *

enum { MAX_PASSED_FDS = 12 };

void close_fd(int *fd);
void close_dir(DIR **dir);
/* Returns the descriptor and sets `*fd` to -1, to move it out of a scoped_fd. */
int take_fd(int *fd);
/* Opens a placeholder for each closed standard stream. Reading it gives end of file, and writing fails. */
int fill_standard_fds(void);
/* Raises the soft limit to the hard one: each mount, watched process and worker needs a descriptor. */
void raise_descriptor_limit(void);
/* The port is 0 if it is not an IP socket. */
struct tcp_address socket_own_address(int socket);
/* Closes every descriptor but these. Negative entries are ignored. */
int close_all_but(const int *kept, size_t count);

/* These block, even on a descriptor that was inherited as non-blocking. */
ssize_t read_some(int fd, void *bytes, size_t size);
int read_exactly(int fd, void *bytes, size_t size);
int write_all(int fd, const void *bytes, size_t length);
/* Copies between regular files, from where each stands. */
int send_exactly(int to, int from, size_t length);

/* For small files in /proc and /sys. The text that is read is NUL-terminated. */
ssize_t reread_text(int fd, char *text, size_t size);
ssize_t read_text_at(int folder, const char *path, char *text, size_t size);
int write_text_at(int folder, const char *path, const char *text);
/* The number after `label`, which must start a line; 0 if there is none. */
unsigned long long labelled_number(const char *text, const char *label);

/* Opens `path` under `folder`, and refuses every symbolic link. */
int open_beneath(int folder, const char *path, int flags, mode_t mode);
/* Whether that error, from opening a file, says that none is there or that it is no regular one. */
bool means_no_regular_file(int number);
/* The same, but a link is followed if it stays under `folder`. */
int open_within(int folder, const char *path, int flags);
/* Follows links as if `folder` were the root folder. */
int open_in_root(int folder, const char *path, int flags);
/* Opens (O_PATH) the folder that holds `path`, as open_beneath does, and creates missing folders. */
int open_parent_beneath(int folder, const char *path, mode_t mode);
DIR *open_listing(int folder, const char *path);
/* The next entry that is not "." or "..", with d_type filled in. At the end errno is 0. */
struct dirent *next_entry(DIR *listing);

int open_pidfd(pid_t pid);
void signal_pidfd(int pidfd, int signal);
void kill_pidfd(int pidfd);
/* Also true at the end of a stream, and for a pidfd whose process has exited. */
bool becomes_readable(int fd, int milliseconds);

int make_socket_pair(int type, int *ours, int *theirs);
int send_with_fds(int socket, const void *bytes, size_t length, const int *fds, size_t count);
/* For a peer that waits for the message: if it cannot be sent, the peer reads the end of the file. */
int send_or_hang_up(int socket, const void *bytes, size_t length, const int *fds, size_t count);
/* Fills the slots of `fds` that got no descriptor with -1. */
ssize_t receive_with_fds(int socket, void *bytes, size_t size, int *fds, size_t count);
/* The same, but the message stays, with its descriptors. */
ssize_t peek_with_fds(int socket, void *bytes, size_t size, int *fds, size_t count);
