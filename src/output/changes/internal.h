/* The state shared by the files of output/changes/. */
#pragma once

#include "output/changes/changes.h"
#include "output/internal.h"
#include "workspace/git.h"

/* Why a change, or a part of one, does not come back. */
enum omission {
    OMITTED_NOT,
    OMITTED_GIT,
    OMITTED_HIDDEN,
    OMITTED_SPECIAL,
    OMITTED_DEEP,
    OMITTED_IGNORED,
    OMITTED_LAYER,
    OMITTED_CACHE,
    UNAPPLIED_MODE, /* this one is in the patch */
    OMISSIONS
};

struct change {
    const char *path;
    const struct snapshot_entry *before; /* NULL if it was added */
    mode_t mode;                         /* 0 if it was deleted */
    uint64_t size;
    bool has_new_content, is_applied;
    bool is_already_made; /* in the caller's tree */
    enum omission omission;
    bool is_needed; /* it is omitted, and the other changes are not whole without it */
};

enum { MAX_OMITTED_NAMES = 3 };

struct omitted {
    size_t count;
    const char *names[MAX_OMITTED_NAMES];
};

struct changes {
    const struct sandbox_spec *spec;
    const string_list *command;
    const struct output_spec *output;
    const struct caller *caller;
    const struct job_snapshot *snapshot;
    struct result *result;
    int job;

    ARRAY(struct change) list, left_out; /* sorted by path */
    struct omitted omitted[OMISSIONS];
    const char *prefix; /* from the top of the repository to the work tree, with a final slash; or "" */
    const char *object_format; /* the repository's */

    struct error error;
    bool is_refused; /* the error is the fault of the changes, and not a failure of ours */
};

#define refuse_changes(changes, ...) ((changes)->is_refused = true, fail(&(changes)->error, __VA_ARGS__))

/* changes.c */
void note_omission(struct changes *changes, enum omission omission, const char *path);
/* Whether a glob of workdir.apply covers it. */
bool is_named(const struct changes *changes, const struct change *change);

/* compare.c: fills the list. */
int changes_find(struct changes *changes);

/* caches.c */
bool is_in_cache(const struct changes *changes, const struct change *change);

/* git_refs.c */
bool changes_a_ref(const struct changes *changes, const struct change *change);

/* ask_git.c: marks what git ignores or owns, and sets `prefix` and `object_format`. */
int changes_ask_git(struct changes *changes);
/* Each question is a path and a NUL. `environment` is as in a git_command. */
int check_ignore(struct changes *changes, const struct repository *repository, const char *const *environment,
                 const struct buffer *questions, struct buffer *answers);
/* Moves past one answer. */
bool next_is_ignored(const struct buffer *answers, size_t *at);

/* image_ignores.c */
int changes_mark_ignored_in_image(struct changes *changes);

/* patch.c */
int changes_write_patch(struct changes *changes);

/* content.c. Each is empty where there is no such file, or it cannot be read. */
struct bytes old_content(const struct changes *changes, const struct change *change);
struct bytes map_new_content(const struct changes *changes, const struct change *change);
void unmap_content(struct bytes *content);
#define scoped_content __attribute__((cleanup(unmap_content))) struct bytes
int is_word_byte(int byte);
/* The bytes that `keeps` accepts, in lower case. */
struct buffer reduce(struct bytes text, int (*keeps)(int));
/* These skip blank lines. The first takes a line off `rest`, and its length is 0 at the end. */
struct bytes next_line(struct bytes *rest);
size_t count_lines(struct bytes text);

/* half_written.c */
bool looks_half_written(const struct changes *changes, const struct change *change);

/* moved_lines.c */
int check_moved_lines(struct changes *changes);

/* whole.c */
int changes_check_whole(struct changes *changes);
/* The option that adds the path to workdir.apply. */
const char *option_to_name(const char *path);

/* apply.c */
int changes_apply(struct changes *changes);
