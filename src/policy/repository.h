/* What repository.c, which asks git about a checkout, tells job_repository.c. */
#pragma once

#include "policy/internal.h"
#include "policy/secrets/tracked.h"

struct git_setting {
    const char *name, *value;
    bool is_users; /* and not the repository's */
};

/* One checkout: the work tree, or a submodule in it. */
struct checkout {
    struct repository git;
    const char *path; /* from the top of the work tree, with a final slash; or "" */
    const char *top, *git_folder, *common_folder, *index, *object_format;
    ARRAY(struct git_setting) settings;
    const struct tracked_files *tracked;
    const char *promised_packs; /* of a partial clone, which gains objects that old commits reach */
};

/* git's answer, without its last newline. NULL if git fails. */
char *checkout_ask(const struct checkout *checkout, const char *const *words, struct error *error);
bool leads_to(const char *folder, const char *path, const char *wanted);

#define LIST_SETTINGS \
    GIT_WORDS("config", "-z", "--show-scope", "--get-regexp", "^(core\\..*|filter\\..*\\.(smudge|process))$")
#define LIST_REFS GIT_WORDS("for-each-ref", "--format=%(HEAD)%(objectname) %(refname)")

/* checkout_settings.c */
void checkout_read_settings(struct checkout *checkout);
const char *checkout_setting(const struct checkout *checkout, const char *name);
struct checkout_spec checkout_describe(const struct checkout *checkout);
/* The lines of a file of attributes or patterns, without its comments. No link is followed. */
const char *git_rules_in(const char *path);

/* Adds the line that makes git ignore this one path. */
void git_exclude_path(struct buffer *text, const char *path);
bool is_public_ref(const char *name);

/* Why git must not be left to collect the checkout's objects, or NULL. */
const char *job_repository_obstacle(const struct policy *policy, struct checkout *checkout);
int job_repository_make(struct policy *policy, const struct checkout *checkout,
                        const struct checkout_spec *spec, const struct tree_facts *facts,
                        struct error *error);
