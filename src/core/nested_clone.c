/* Run by the supervisor: clones PID 1 below a template's user and PID namespaces, since a process can join
 * only what lies below its own. A process cannot leave those two again, and makes a PID namespace only
 * directly below the one that it is in. So two helpers do it, in the supervisor's memory, while it waits.
 *
 * It distrusts the template, which has capabilities over the new namespaces. Whatever the template can see is
 * undumpable from its birth, because PID 1 starts with the host's files and the caller's variables. */
#include "core/control.h"

#include "core/sandbox.h"
#include "util/fd.h"

#include <signal.h>
#include <stdalign.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* PID 1 goes on with its copy of the second helper's stack. */
enum { STACK_BYTES = 1 << 20, HELPER = CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD };

struct nesting {
    struct setup *setup;
    int pidfd, failure;
    pid_t second_helper;
};

static alignas(max_align_t) char stacks[2][STACK_BYTES];

static int clone_init(void *context)
{
    struct nesting *nesting = context;
    long pid =
        syscall(SYS_clone, (SANDBOX_NAMESPACES & ~CLONE_NEWUSER) | CLONE_PARENT | CLONE_PIDFD | SIGCHLD, NULL,
                &nesting->pidfd, NULL, NULL);
    if (pid == 0)
        init_main(nesting->setup);
    nesting->failure = errno;
    return 0;
}

/* The template's user makes the new user namespace, and so owns it. That is what lets a fork join it. */
static int enter_new_user_namespace(const struct template_link *template, const struct identity *job)
{
    if (setns(template->user_namespace, CLONE_NEWUSER) < 0 ||
        syscall(SYS_setresgid, SANDBOX_ID, SANDBOX_ID, SANDBOX_ID) < 0 ||
        syscall(SYS_setresuid, SANDBOX_ID, SANDBOX_ID, SANDBOX_ID) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0)
        return -1;
    /* A job of root's has an id of its own, which has the same number in the template's namespace. */
    struct identity in_template =
        job->uid == template->uid ? (struct identity){.uid = SANDBOX_ID, .gid = SANDBOX_ID} : *job;
    scoped_fd made = identity_make_namespace(SANDBOX_ID, SANDBOX_ID, &in_template);
    if (made < 0 || setns(template->pid_namespace, CLONE_NEWPID) < 0 || setns(made, CLONE_NEWUSER) < 0)
        return -1;
    return prctl(PR_SET_DUMPABLE, 0);
}

static int enter_template(void *context)
{
    struct nesting *nesting = context;
    const struct resources *resources = nesting->setup->resources;
    if ((resources->cgroup && write_text_at(resources->cgroup, "cgroup.procs", "0") < 0) ||
        write_text_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000") < 0 ||
        enter_new_user_namespace(resources->template, &nesting->setup->spec->identity) < 0 ||
        (nesting->second_helper =
             clone(clone_init, stacks[1] + STACK_BYTES, HELPER | CLONE_PARENT, nesting)) < 0)
        nesting->failure = errno;
    return 0;
}

pid_t clone_below_template(struct setup *setup, int *pidfd)
{
    struct nesting nesting = {.setup = setup, .pidfd = -1, .failure = ECHILD};
    pid_t first_helper = clone(enter_template, stacks[0] + STACK_BYTES, HELPER, &nesting);
    if (first_helper < 0)
        return -1;
    TEMP_FAILURE_RETRY(waitpid(first_helper, NULL, 0));
    if (nesting.second_helper > 0)
        TEMP_FAILURE_RETRY(waitpid(nesting.second_helper, NULL, 0));
    prctl(PR_SET_DUMPABLE, 1); /* it is a property of the memory, which the helpers shared */
    errno = nesting.failure;
    *pidfd = nesting.pidfd;

    /* The clone returned the template's number for it. */
    char facts[512];
    if (*pidfd < 0 ||
        read_text_at(AT_FDCWD, arena_format("/proc/self/fdinfo/%d", *pidfd), facts, sizeof facts) < 0)
        return -1;
    errno = ESRCH;
    pid_t pid = (pid_t)labelled_number(facts, "Pid:");
    return pid > 0 ? pid : -1;
}
