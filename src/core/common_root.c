/* Run by the supervisor, and by two children of its own that last a moment. No job runs in these namespaces.
 */
#include "core/common_root.h"

#include "core/control.h"
#include "core/internal.h"
#include "core/sandbox.h"
#include "util/fd.h"
#include "util/mount.h"

#include <linux/nsfs.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

bool common_root_spec(const struct sandbox_spec *whole, struct sandbox_spec *common)
{
    /* Each run has certificates of its own, a project's covers are made beside the root, and an image is the
     * root. */
    if (whole->network.opens_tls || whole->workspace.is_shared || image_of(whole))
        return false;
    const struct limits *limits = &whole->limits;
    *common = (struct sandbox_spec){.identity = whole->identity,
                                    .job_folder = JOB_FOLDER,
                                    .limits = {.memory = limits->memory,
                                               .processes = limits->processes,
                                               .input = limits->input,
                                               .open_files = limits->open_files}};
    const char *outermost = NULL;
    bool has_any = false;
    FOR_EACH (entry, whole->view) {
        bool is_outermost = !outermost || !path_within(entry->target, outermost);
        outermost = is_outermost ? entry->target : outermost;
        if (entry->is_common)
            PUSH(common->view, *entry);
        else if (is_outermost)
            PUSH(common->view, (struct view_entry){.kind = VIEW_FILE,
                                                   .target = entry->target,
                                                   .source = "",
                                                   .is_folder = entry->is_folder});
        has_any |= entry->is_common;
    }
    return has_any;
}

static _Noreturn void builder_main(struct setup *setup)
{
    struct root root;
    leave_caller(setup);
    setup_wait(COMMAND_IDS_MAPPED);
    int mounts = must(open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC), "open the mount namespace");
    begin_root(setup, &root);
    root_fill(setup, &root);
    root_enter(&root);
    setup_report(&(struct init_report){.event = INIT_HAS_STORAGE}, (int[STORAGE_FDS]){mounts, mounts},
                 STORAGE_FDS);
    _exit(0);
}

int common_root_build(const struct sandbox_spec *common)
{
    struct sandbox builder;
    const struct resources resources = {.init = &(struct init_ops){.main = builder_main}};
    int outcome = sandbox_create(&builder, common, NULL, &resources, &(struct error){0});
    int mounts = outcome < 0 ? -1 : take_fd(&builder.storage[0]);
    sandbox_destroy(&builder);
    return mounts;
}

struct cloning {
    int users, mounts, tree;
};

/* Only a process within a mount namespace can clone its mounts, and none can come back out. */
static int clone_from_within(void *context)
{
    struct cloning *cloning = context;
    if (setns(cloning->users, CLONE_NEWUSER) == 0 && setns(cloning->mounts, CLONE_NEWNS) == 0)
        cloning->tree = mount_clone(AT_FDCWD, "/");
    return 0;
}

int common_root_clone(int mounts, bool has_same_owner, const struct identity *job)
{
    static alignas(max_align_t) char stack[16384];
    scoped_fd users = ioctl(mounts, NS_GET_USERNS);
    struct cloning cloning = {users, mounts, -1};
    pid_t helper = clone(clone_from_within, stack + sizeof stack,
                         CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, &cloning);
    if (helper > 0)
        TEMP_FAILURE_RETRY(waitpid(helper, NULL, 0));
    scoped_fd tree = cloning.tree;
    if (tree < 0 || has_same_owner)
        return take_fd(&tree);
    /* Each of root's jobs has a uid of its own. */
    scoped_fd id_map = identity_make_namespace(SANDBOX_ID, SANDBOX_ID, job);
    return id_map < 0 || mount_map_top(tree, id_map) < 0 ? -1 : take_fd(&tree);
}
