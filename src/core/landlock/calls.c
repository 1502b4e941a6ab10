/* Stops a system call of the job's, and answers it, changes it or lets it proceed.
 *
 * Another thread could change an argument in the job's memory after the tracer has checked it. So each thread
 * has a read-only page at a low address, which the filter keeps the job from changing, and checked arguments
 * are put there. */
#include "core/landlock/internal.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { USUAL_PATH_BYTES = 256 };

#ifdef __x86_64__
enum { SYSCALL_INSTRUCTION_BYTES = 2 };
#define NUMBER(regs) (regs).orig_rax
#define RESULT(regs) (regs).rax
#define STACK(regs) (regs).rsp
#define NEXT_INSTRUCTION(regs) (regs).rip
#define ARGUMENTS(regs) &(regs).rdi, &(regs).rsi, &(regs).rdx, &(regs).r10, &(regs).r8, &(regs).r9
#define GET_REGISTERS(task, regs) ptrace(PTRACE_GETREGS, (task)->tid, 0L, regs)
#define SET_REGISTERS(task, regs) ptrace(PTRACE_SETREGS, (task)->tid, 0L, regs)
#endif

bool task_read(const struct task *task, uint64_t address, void *bytes, size_t length)
{
    struct iovec there = {(void *)(uintptr_t)address, length}; // NOLINT(performance-no-int-to-ptr)
    return process_vm_readv(task->tid, &(struct iovec){bytes, length}, 1, &there, 1, 0) == (ssize_t)length;
}

/* Unlike PTRACE_POKEDATA, this cannot write to a read-only page. */
bool task_write(const struct task *task, uint64_t address, const void *bytes, size_t length)
{
    struct iovec there = {(void *)(uintptr_t)address, length}; // NOLINT(performance-no-int-to-ptr)
    return process_vm_writev(task->tid, &(struct iovec){(void *)bytes, length}, 1, &there, 1, 0) ==
           (ssize_t)length;
}

int task_read_path(const struct task *task, uint64_t address, char path[PATH_MAX])
{
    for (size_t done = 0, length; done < PATH_MAX; done += length) {
        length = MIN(PAGE_BYTES - (address + done) % PAGE_BYTES, done ? PATH_MAX - done : USUAL_PATH_BYTES);
        if (!task_read(task, address + done, path + done, length))
            return *path = '\0', -EFAULT;
        if (memchr(path + done, '\0', length))
            return 0;
    }
    return *path = '\0', -ENAMETOOLONG;
}

int call_read_path(struct call *call)
{
    if (!call->has_path)
        call->path_error = task_read_path(call->task, call->args[call->handler->path - 1], call->path);
    call->has_path = true;
    return call->path_error;
}

int task_open_fd(const struct task *task, int fd)
{
    char link[48];
    snprintf(link, sizeof link, fd == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d", task->tid, fd);
    int opened = open(link, O_PATH | O_CLOEXEC);
    errno = opened < 0 && errno == ENOENT ? EBADF : errno;
    return opened;
}

uint64_t call_put(struct call *call, const void *bytes, size_t length)
{
    size_t start = call->page_used;
    call->is_too_long |= length > PAGE_BYTES - start || !task_take_slot(call->task);
    if (call->is_too_long)
        return 0;
    memcpy(call->page + start, bytes, length);
    call->page_used += (length + sizeof(long) - 1) / sizeof(long) * sizeof(long);
    return (uint64_t)call->task->slot * PAGE_BYTES + start;
}

void note_attempt(bool is_network, const char *detail)
{
    for (size_t i = 0; i < MAX_NOTED_ATTEMPTS; i++) {
        __typeof__(&tracer->counts->attempts[i]) attempt = &tracer->counts->attempts[i];
        bool is_last = i + 1 == MAX_NOTED_ATTEMPTS;
        if (!is_last && attempt->count && !same(attempt->detail, detail))
            continue;
        /* The supervisor reads a row once it has a count. */
        if (!attempt->count) {
            attempt->is_network = is_network;
            snprintf(attempt->detail, sizeof attempt->detail, "%s", is_last ? "" : detail);
        }
        attempt->count++;
        return;
    }
}

#ifdef __x86_64__

static long decide(struct call *call, int number)
{
    static const struct handler *const tables[] = {path_handlers, change_handlers, socket_handlers,
                                                   process_handlers};
    if (call->task->is_passing)
        return passing_next_call(call);
    const struct reported_call *rule = filter_find_rule(FILTER_TRACED, number, call->args);
    /* Only a filter of the job's own, or the tracing of every call, stops a call that has no rule. */
    if (!rule)
        return PROCEED;
    if (rule->meaning == CALL_REFUSED)
        return note_attempt(false, rule->name), -EPERM;
    for (size_t i = 0; i < LENGTH(tables); i++)
        for (call->handler = tables[i]; call->handler->name; call->handler++)
            if (same(call->handler->name, rule->name))
                return call->handler->handle(call);
    return -ENOSYS;
}

static void get_arguments(struct user_regs_struct *regs, uint64_t args[6])
{
    unsigned long long *const places[] = {ARGUMENTS(*regs)};
    for (size_t i = 0; i < LENGTH(places); i++)
        args[i] = *places[i];
}

static void set_arguments(struct user_regs_struct *regs, const uint64_t args[6])
{
    unsigned long long *const places[] = {ARGUMENTS(*regs)};
    for (size_t i = 0; i < LENGTH(places); i++)
        *places[i] = args[i];
}

static bool fill_page(const struct call *call)
{
    for (size_t at = 0; at < call->page_used; at += sizeof(long)) {
        long word;
        memcpy(&word, call->page + at, sizeof word);
        if (ptrace(PTRACE_POKEDATA, call->task->tid, (size_t)call->task->slot * PAGE_BYTES + at, word) < 0)
            return false;
    }
    return true;
}

/* A ptrace request here fails only if the thread has been killed, and then its call does not run. */
void call_on_entry(struct task *task)
{
    static struct call call;
    struct user_regs_struct regs;
    if (GET_REGISTERS(task, &regs) < 0)
        return;
    task->saved = regs;
    call.task = task;
    call.page_used = 0;
    call.stack = STACK(regs);
    call.is_too_long = call.binds_first = call.has_path = false;
    get_arguments(&regs, call.args);
    long answer = decide(&call, (int)NUMBER(regs));
    if (answer == PROCEED && call.is_too_long)
        answer = task->slot ? -ENAMETOOLONG : -ENOBUFS;
    if (answer == PROCEED && call.page_used && task->has_page && !fill_page(&call))
        answer = -EFAULT;
    /* A step that cannot be made has failed, and the next one clears up. */
    while (answer != PROCEED && task->is_passing && (answer = passing_on_result(task, answer)) == PROCEED) {
        call.page_used = 0;
        answer = passing_next_call(&call);
    }

    if (answer != PROCEED) {
        /* After a filter's stop the result stands. Where every call stops, the filters have yet to run, and
         * change it. */
        task->at_exit = tracer->setup.spec->has_foreign_listener ? AT_EXIT_ANSWER : AT_EXIT_NOTHING;
        RESULT(regs) = (uint64_t)(task->answer = answer);
        task->after = NULL;
        NUMBER(regs) = -1ULL;
    } else if (call.page_used && !task->has_page) {
        task->at_exit = AT_EXIT_TAKE_PAGE;
        task->after = NULL;
        NUMBER(regs) = SYS_mmap;
        set_arguments(&regs, (uint64_t[]){(uint64_t)task->slot * PAGE_BYTES, PAGE_BYTES, PROT_READ,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1ULL, 0});
    } else if (task->is_passing) {
        task->at_exit = AT_EXIT_PASS;
        NUMBER(regs) = (uint64_t)call.replacement;
        set_arguments(&regs, call.args);
    } else {
        set_arguments(&regs, call.args);
        NUMBER(regs) = call.binds_first ? SYS_bind : NUMBER(regs);
        if (memcmp(&regs, &task->saved, sizeof regs) == 0 && !task->after)
            return;
        task->at_exit = call.binds_first ? AT_EXIT_RETRY : AT_EXIT_RESTORE;
    }
    SET_REGISTERS(task, &regs);
}

bool call_is_vfork(pid_t tid)
{
    const struct task *task = &(struct task){.tid = tid};
    struct user_regs_struct regs;
    uint64_t args[6];
    if (GET_REGISTERS(task, &regs) < 0)
        return false;
    get_arguments(&regs, args);
    return NUMBER(regs) == SYS_vfork ||
           (NUMBER(regs) == SYS_clone && (args[0] & CLONE_VM) && (args[0] & CLONE_VFORK));
}

/* The caller relies on its argument registers being as it left them. */
void call_on_exit(struct task *task)
{
    struct user_regs_struct regs = task->saved, now;
    uint64_t args[6];
    if (task->at_exit == AT_EXIT_NOTHING || GET_REGISTERS(task, &now) < 0)
        return;
    RESULT(regs) = task->at_exit == AT_EXIT_ANSWER ? (uint64_t)task->answer : RESULT(now);
    if (task->at_exit == AT_EXIT_TAKE_PAGE) {
        task->has_page = RESULT(now) == (uint64_t)task->slot * PAGE_BYTES;
        RESULT(regs) = task->has_page ? 0 : (uint64_t)-ENOMEM;
    }
    get_arguments(&regs, args);
    if (task->after && (long)RESULT(regs) >= 0)
        RESULT(regs) = (uint64_t)task->after(task, args, (long)RESULT(regs));
    bool repeats = !RESULT(regs) && (task->at_exit == AT_EXIT_TAKE_PAGE || task->at_exit == AT_EXIT_RETRY);
    if (task->is_passing && !repeats) {
        RESULT(regs) = (uint64_t)passing_on_result(task, (long)RESULT(regs));
        repeats = task->is_passing;
    }
    if (repeats) {
        RESULT(regs) = NUMBER(regs);
        NEXT_INSTRUCTION(regs) -= SYSCALL_INSTRUCTION_BYTES;
    }
    task->after = NULL;
    task->at_exit = AT_EXIT_NOTHING;
    SET_REGISTERS(task, &regs);
}

#else

/* The backend refuses every other processor. */
void call_on_entry(struct task *task)
{
    (void)task;
    setup_abort(INIT_FAILED, "trace the job on this processor", "");
}

void call_on_exit(struct task *task)
{
    call_on_entry(task);
}

bool call_is_vfork(pid_t tid)
{
    (void)tid;
    return false;
}

#endif
