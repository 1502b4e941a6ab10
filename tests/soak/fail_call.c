/* Lists the system calls that sbxrun's processes make, or spoils one call in one of them. Only for x86-64.
 *
 *   fail_call LOG list - - - COMMAND...
 *   fail_call LOG fail|kill|fill PLACE NUMBER COUNT COMMAND...
 *
 * A place names a process by its birth: "0.57-2." is the second child that the command made at site 57. A
 * site stands for a depth of the stack, so a helper that only slower runs start renames no other. "list"
 * writes the place and the number of each call to LOG. The others make that process's COUNTth call of that
 * number give EIO, or kill the process before it, and write to LOG if they did, and if the process then soon
 * crashes. A process is let go if it runs another program, or enters a Landlock domain, since sbxrun then
 * traces it. "fill" lets the call proceed, once the file $FILLER has taken the rest of its small disk. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/reg.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_TASKS = 4096, SITES = 1021, CALLS_WATCHED_AFTER = 100, SYSCALL_STOP = SIGTRAP | 0x80 };
enum {
    OPTIONS = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC |
              PTRACE_O_TRACESYSGOOD
};

static struct task {
    pid_t pid;
    char place[128]; /* empty until its parent's stop has been seen */
    unsigned long first_stack;
    unsigned short children[SITES];
    int calls_to_watch;
    bool has_stopped, is_sbxrun, is_loading, is_failing, is_done;
} tasks[MAX_TASKS];

static struct {
    FILE *log;
    const char *action, *place;
    long number, count;
} order;

static struct task *find_task(pid_t pid)
{
    struct task *task = tasks;
    while (task->pid && task->pid != pid)
        if (++task == tasks + MAX_TASKS)
            abort();
    task->pid = pid;
    return task;
}

static bool is_action(const char *action)
{
    return strcmp(order.action, action) == 0;
}

static void resume(const struct task *task, long signal)
{
    bool leads_to_target = order.count && strncmp(task->place, order.place, strlen(task->place)) == 0;
    bool is_followed = task->is_failing ||
                       (!task->is_done && (is_action("list") || leads_to_target || task->calls_to_watch));
    bool stops_at_calls = is_action("list") || strcmp(task->place, order.place) == 0;
    ptrace(!is_followed     ? PTRACE_DETACH
           : stops_at_calls ? PTRACE_SYSCALL
                            : PTRACE_CONT,
           task->pid, 0L, signal);
}

/* Bounded, in case the disk is not the test's own. */
static void fill_disk(void)
{
    static const char page[4096];
    const char *path = getenv("FILLER");
    int file = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    for (int pages = 0; write(file, page, sizeof page) > 0; pages++)
        if (pages > 4096)
            abort();
    if (errno != ENOSPC)
        abort();
    close(file);
}

static void on_call(struct task *task)
{
    struct __ptrace_syscall_info call = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, task->pid, sizeof call, &call);
    if (task->is_failing)
        ptrace(PTRACE_POKEUSER, task->pid, sizeof(long) * RAX, (long)-EIO);
    task->is_failing = false;
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY || !task->is_sbxrun)
        return;
    long number = (long)call.entry.nr;
    bool is_target = strcmp(task->place, order.place) == 0 && number == order.number && --order.count == 0;
    if (is_target || is_action("list"))
        fprintf(order.log, "%s %ld\n", task->place, number);
    task->is_failing = is_target && !is_action("fill");
    /* Until then it is in the dynamic loader, whose crashes are not sbxrun's. */
    task->is_loading &= number != SYS_set_tid_address;
    task->calls_to_watch =
        is_target && !task->is_loading ? CALLS_WATCHED_AFTER : MAX(task->calls_to_watch - 1, 0);
    task->is_done = number == SYS_landlock_restrict_self;
    if (is_target && is_action("kill"))
        kill(task->pid, SIGKILL);
    else if (is_target && is_action("fill"))
        fill_disk();
    else if (is_target && number != SYS_close) /* which closes even when it fails */
        ptrace(PTRACE_POKEUSER, task->pid, sizeof(long) * ORIG_RAX, -1L);
}

static unsigned long stack_pointer(const struct task *task)
{
    return (unsigned long)ptrace(PTRACE_PEEKUSER, task->pid, sizeof(long) * RSP, 0L);
}

static void on_birth(struct task *parent)
{
    unsigned long pid = 0;
    if (ptrace(PTRACE_GETEVENTMSG, parent->pid, 0L, &pid) < 0)
        return;
    struct task *child = find_task((pid_t)pid);
    char place[sizeof child->place];
    unsigned site = (unsigned)(labs((long)(parent->first_stack - stack_pointer(parent))) / 8 % SITES);
    snprintf(place, sizeof place, "%.100s%u-%d.", parent->place, site, ++parent->children[site]);
    memcpy(child->place, place, sizeof place);
    child->is_sbxrun = parent->is_sbxrun;
    if (child->has_stopped)
        resume(child, 0);
}

static void on_exec(struct task *task)
{
    char link[32], program[4096] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", task->pid);
    task->is_sbxrun =
        readlink(link, program, sizeof program - 1) > 0 && strcmp(basename(program), "sbxrun") == 0;
    task->is_loading = true;
    task->calls_to_watch = 0;
    task->is_done = !task->is_sbxrun && task != tasks;
}

static void on_stop(struct task *task, int signal, int event)
{
    if (!task->has_stopped || event == PTRACE_EVENT_EXEC)
        task->first_stack = stack_pointer(task);
    task->has_stopped = true;
    if (task->calls_to_watch && (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE))
        fprintf(order.log, "crashed with signal %d\n", signal);
    /* That is deliberate. PID 1 cannot die of it, so libc goes on to a faulting instruction. */
    if (signal == SIGABRT)
        task->calls_to_watch = 0;
    if (signal == SYSCALL_STOP)
        on_call(task);
    else if (event == PTRACE_EVENT_EXEC)
        on_exec(task);
    else if (event && event != PTRACE_EVENT_STOP)
        on_birth(task);
    if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
        ptrace(PTRACE_LISTEN, task->pid, 0L, 0L);
    else if (*task->place)
        resume(task, event || signal == SYSCALL_STOP ? 0 : signal);
}

int main(int argc, char **argv)
{
    int start[2], status;
    if (argc < 7 || !(order.log = fopen(argv[1], "we")) || pipe(start) < 0)
        return 2;
    order.action = argv[2];
    order.place = argv[3];
    order.number = strtol(argv[4], NULL, 10);
    order.count = strtol(argv[5], NULL, 10);
    pid_t command = fork();
    if (command == 0) {
        close(start[1]);
        if (read(start[0], &status, 1) == 0 && close(start[0]) == 0)
            execvp(argv[6], argv + 6);
        _exit(2);
    }
    tasks[0] = (struct task){.pid = command, .place = "0."};
    if (command < 0 || ptrace(PTRACE_SEIZE, command, 0L, (long)OPTIONS) < 0)
        return 2;
    close(start[1]);
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;)
        if (WIFSTOPPED(status))
            on_stop(find_task(pid), WSTOPSIG(status), status >> 16);
        else if (pid == command)
            return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return 2;
}
