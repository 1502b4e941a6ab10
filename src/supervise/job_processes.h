/* What the job's processes are doing, as its /proc shows. */
#pragma once

#include "result/result.h"

struct job_processes {
    int proc;       /* holds a folder for each of them, named by its pid */
    pid_t last_own; /* the pids up to this one are sbxrun's */
    pid_t left_out; /* or 0 */
};

struct file_id {
    dev_t device;
    ino_t inode;
};

typedef ARRAY(struct file_id) file_id_list;

bool processes_are_several(const struct job_processes *processes);
/* The pid of the one that started first. */
pid_t processes_find_oldest(const struct job_processes *processes);
/* Whether a thread is running, or waits only for a core or the disk. */
bool processes_are_running(const struct job_processes *processes);
/* Whether one is in a sleep that ends within `longest`, and is no server's poll. */
bool processes_are_pausing(const struct job_processes *processes, nanoseconds longest);
/* The regular files that they have open or mapped for writing. The caller frees the list. */
file_id_list processes_find_written_files(const struct job_processes *processes);
/* Adds to `files` those of the processes below this pidfd's. */
void descendants_add_written_files(int pidfd, file_id_list *files);
/* Adds them to the result's `killed`. */
void processes_list_as_killed(const struct job_processes *processes, struct result *result);

/* For a process of the host's. It is true before the process's descriptors close, as waitpid is not. */
bool process_is_exiting(pid_t pid);
