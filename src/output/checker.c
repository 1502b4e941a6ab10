/* The checker process, which parses the job's untrusted files under a filter, and its parent's side. The
 * parent reads back only the numbers in `struct findings`, and is safe with any values. */
#include "output/checker.h"

#include "core/filter.h"
#include "util/fd.h"
#include "util/signals.h"
#include "util/units.h"

#include <sys/prctl.h>
#include <sys/resource.h>

enum { BASE_SECONDS = 10, SLOWEST_MIB_PER_SECOND = 4, PIPE_BYTES = 1 << 20 };

static _Noreturn void serve(int from, int to, uint64_t total_bytes)
{
    static char chunk[65536];
    rlim_t seconds = BASE_SECONDS + total_bytes / MIB / SLOWEST_MIB_PER_SECOND;
    struct rlimit cpu;
    if (getrlimit(RLIMIT_CPU, &cpu) < 0)
        _exit(1);
    cpu.rlim_cur = cpu.rlim_max = MIN(seconds, cpu.rlim_max);
    if (close_all_but((int[]){from, to}, 2) < 0 || setrlimit(RLIMIT_CPU, &cpu) < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        filter_load(FILTER_CHECKER, false) < 0)
        _exit(1);

    for (uint64_t left; read_exactly(from, &left, sizeof left) == 0;) {
        struct examination examination;
        examination_start(&examination);
        while (left) {
            ssize_t got = read_some(from, chunk, MIN(left, sizeof chunk));
            if (got <= 0)
                _exit(1);
            examination_add(&examination, chunk, (size_t)got);
            left -= (uint64_t)got;
        }
        struct findings findings = examination_end(&examination);
        if (write_all(to, &findings, sizeof findings) < 0)
            break;
    }
    _exit(0);
}

int checker_start(struct checker *checker, uint64_t total_bytes)
{
    int to_child[2] = {-1, -1}, from_child[2] = {-1, -1};
    pid_t pid = pipe2(to_child, O_CLOEXEC) < 0 || pipe2(from_child, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0)
        serve(to_child[0], from_child[1], total_bytes);
    *checker = (struct checker){pid, to_child[1], from_child[0]};
    close_fd(&to_child[0]);
    close_fd(&from_child[1]);
    if (pid > 0 && total_bytes > PIPE_BYTES)
        fcntl(checker->to, F_SETPIPE_SZ, PIPE_BYTES); /* only for speed */
    return pid < 0 ? -1 : 0;
}

int checker_begin(const struct checker *checker, uint64_t size)
{
    return write_all(checker->to, &size, sizeof size);
}

int checker_add(const struct checker *checker, const char *bytes, size_t length)
{
    return write_all(checker->to, bytes, length);
}

int checker_end(const struct checker *checker, struct findings *findings)
{
    return read_exactly(checker->from, findings, sizeof *findings);
}

void checker_stop(struct checker *checker)
{
    close_fd(&checker->to);
    close_fd(&checker->from);
    kill_and_reap(&checker->pid);
}
