/* Run by the supervisor: pauses and resumes runsc. On its ptrace platform, the guest's code runs in traced
 * host processes, the stubs. runsc waits for a SIGSTOP from each new thread of a stub. A SIGCONT cancels that
 * signal, and runsc then hangs or crashes. So only the guest's kernel is stopped. A stub gets SIGCHLD, which
 * runsc ignores, and at which it waits for its tracer. */
#include "backend/vm/host/internal.h"

#include "util/fd.h"
#include "util/units.h"

#include <ctype.h>
#include <signal.h>
#include <string.h>

#define KERNEL_NAME "runsc-sandbox"

static bool is_stub(int process)
{
    char status[1024];
    return read_text_at(process, "status", status, sizeof status) > 0 &&
           labelled_number(status, "TracerPid:");
}

/* The guest may control what a stub shows as its arguments. */
static bool is_kernel(int process)
{
    char first_word[sizeof KERNEL_NAME + 1];
    return !is_stub(process) && read_text_at(process, "cmdline", first_word, sizeof first_word) > 0 &&
           same(first_word, KERNEL_NAME);
}

/* Returns the process's folder, which is also a pidfd; or -1. */
static int next_process(DIR *proc, bool (*is_wanted)(int process))
{
    for (struct dirent *entry; proc && (entry = next_entry(proc));) {
        scoped_fd process =
            isdigit(entry->d_name[0]) ? openat(dirfd(proc), entry->d_name, O_DIRECTORY | O_CLOEXEC) : -1;
        if (process >= 0 && is_wanted(process))
            return take_fd(&process);
    }
    return -1;
}

static void signal_each(const struct sandbox *sandbox, bool (*is_wanted)(int process), int signal)
{
    scoped_dir proc = open_listing(sandbox->monitors[MONITOR_PROC], ".");
    for (int process; (process = next_process(proc, is_wanted)) >= 0; close(process))
        signal_pidfd(process, signal);
}

/* The other platform, systrap, does not trace the threads that run the guest's code. */
static bool uses_ptrace(const struct sandbox *sandbox)
{
    scoped_dir proc = open_listing(sandbox->monitors[MONITOR_PROC], ".");
    scoped_fd kernel = next_process(proc, is_kernel);
    scoped_buffer maps = {.limit = 16 * MIB};
    return buffer_read_file(&maps, kernel, "maps") == 0 && !strstr(buffer_text(&maps), "systrap-memory");
}

void gvisor_signal(struct backend *backend, enum init_command command)
{
    struct vm *vm = backend->state;
    bool is_about_pause = command == COMMAND_PAUSE || command == COMMAND_RESUME;
    /* runsc is still starting, and then waits for us. */
    if (is_about_pause && !vm->has_begun)
        return;
    if (command == COMMAND_PAUSE && !vm->knows_platform) {
        vm->uses_ptrace = uses_ptrace(&backend->sandbox);
        vm->knows_platform = true;
    }
    if (!is_about_pause || !vm->uses_ptrace) {
        vm_signal(backend, command);
        return;
    }
    signal_each(&backend->sandbox, is_kernel, command == COMMAND_PAUSE ? SIGSTOP : SIGCONT);
    if (command == COMMAND_PAUSE)
        signal_each(&backend->sandbox, is_stub, SIGCHLD);
}
