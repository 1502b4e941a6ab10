/* The system seam: where a job's programs, libraries and settings come from. */
#pragma once

#include "policy/internal.h"

struct system_ops {
    /* The first entries of the view. */
    int (*add_to_view)(struct policy *policy, struct error *error);
    /* The program of that name, or at that path. */
    int (*find_program)(const struct policy *policy, const char *name, const char **found,
                        struct error *error);
    /* The same, but it adds what the program needs to the view, and gives its path in the sandbox. */
    int (*expose_program)(struct policy *policy, const char *name, const char **path, struct error *error);
    int (*bring_tools)(struct policy *policy, struct error *error);
    /* Gives the value of $HOME. */
    const char *(*place_home)(struct policy *policy);
    /* Once the view has all other mounts. */
    int (*add_settings)(struct policy *policy, struct error *error);
    /* For a run with a network rule. It takes a finished view. */
    int (*prepare_clients)(struct policy *policy, const view *finished, struct error *error);
    /* Adds runsc or QEMU to the view, and changes `*program` to its path there. */
    int (*expose_engine)(struct policy *policy, const char **program, struct error *error);
    /* The host's path of one of the system's regular files; or NULL. */
    const char *(*locate_file)(const struct policy *policy, const char *path);
    bool takes_built_in_mounts;
};

extern const struct system_ops host_system, image_system;

static inline const struct system_ops *system_of(const struct policy *policy)
{
    return policy->image.folder ? &image_system : &host_system;
}

/* Opens the image of run.root, if there is one. */
int system_choose(struct policy *policy, struct error *error);
/* What the system's find_program would give a run with this profile. */
bool system_has_program(const struct profile *profile, const char *name);

/* With no work tree: where the job starts, and which folder --diff and --collect are about. */
int image_choose_folder(struct policy *policy, struct error *error);

/* image_files.c. Each path is as the job would give it. */
/* The same path with no link in it; or NULL, with errno set, if the image has no such file. */
const char *image_resolve(const struct policy *policy, const char *path, struct stat *status);
/* The job's PATH. */
const char *image_search_path(const struct policy *policy);
int image_find_program(const struct policy *policy, const char *name, const char **found,
                       struct error *error);
/* Fails if the folder holds what no job may get. */
int image_check_folder(const struct policy *policy, struct error *error);
/* Adds the overlay to the view. */
int image_add_root(struct policy *policy, struct error *error);
