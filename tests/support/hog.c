/* A job that uses a given amount of one resource after another: hog WHAT AMOUNT [WHAT AMOUNT]...
 * Sizes are in MiB and times in ms. Each use is bounded by its amount, and a refusal exits 3. */
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MIB (1L << 20)

static char block[65536];
static char *last;
static long last_size;
static char **words;

static long check(long outcome)
{
    if (outcome < 0) {
        perror("hog");
        exit(3);
    }
    return outcome;
}

static char *map(long mib, int flags)
{
    last_size = mib * MIB;
    last = mmap(NULL, last_size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    check(last == MAP_FAILED ? -1 : 0);
    return last;
}

static void touch(char *start, long size)
{
    for (long at = 0; at < size; at += 4096)
        start[at]++;
}

static void write_mib(int fd, long mib)
{
    for (long left = mib * MIB; left > 0;)
        left -= check(write(fd, block, left < (long)sizeof block ? left : (long)sizeof block));
}

static void sleep_ms(long ms)
{
    usleep(ms * 1000);
}

static void memory(long mib)
{
    touch(map(mib, MAP_PRIVATE), mib * MIB);
}

static void huge_pages(long mib)
{
    madvise(map(mib, MAP_PRIVATE), mib * MIB, MADV_HUGEPAGE);
    touch(last, last_size);
}

static void reserve(long mib)
{
    touch(map(mib, MAP_PRIVATE), MIB);
}

static void sparse(long mib)
{
    touch(map(mib, MAP_SHARED), MIB);
}

static void rewrite(long unused)
{
    (void)unused;
    touch(last, last_size);
}

/* Shared pages that no process maps any longer. */
static void shared(long mib)
{
    char *start = map(mib, MAP_SHARED);
    for (char *at = start; at < start + mib * MIB; at += MIB) {
        touch(at, MIB);
        madvise(at, MIB, MADV_DONTNEED);
    }
}

static void shared_and_freed(long mib)
{
    for (int round = 0; round < 4; round++) {
        touch(map(mib, MAP_SHARED), mib * MIB);
        munmap(last, last_size);
    }
}

/* The same as `shared`, while the mapping jumps to either side of many others, to be missed by a reader of
 * maps. */
static void moving_mapping(long mib)
{
    enum { OTHER_MAPPINGS = 400 };
    long size = mib * MIB;
    char *low = map(2 * mib + 4, MAP_PRIVATE), *high = low + size + 4 * MIB, *now = map(mib, MAP_SHARED);
    for (long other = 0; other < OTHER_MAPPINGS; other++)
        check(mprotect(low + size + (2 * other + 1) * 4096, 4096, PROT_READ));
    for (long done = 0; done < size; done += MIB / 64) {
        touch(now + done, MIB / 64);
        madvise(now + done, MIB / 64, MADV_DONTNEED);
        now = mremap(now, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, now == low ? high : low);
        check(now == MAP_FAILED ? -1 : 0);
    }
}

static void scratch(long mib)
{
    int file = (int)check(open("/tmp", O_TMPFILE | O_WRONLY, 0600));
    write_mib(file, mib);
    close(file);
}

static void memfd(long mib)
{
    write_mib((int)check(memfd_create("hog", 0)), mib);
}

static void segments(long mib)
{
    while (mib--) {
        char *segment = shmat((int)check(shmget(IPC_PRIVATE, MIB, 0600)), NULL, 0);
        touch(segment, MIB);
        shmdt(segment);
    }
}

static long fill(int fd)
{
    long total = 0;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    for (long wrote; (wrote = write(fd, block, sizeof block)) > 0;)
        total += wrote;
    return total;
}

static void pipes(long mib)
{
    for (long left = mib * MIB; left > 0;) {
        int ends[2];
        check(pipe(ends));
        fcntl(ends[1], F_SETPIPE_SZ, MIB);
        left -= fill(ends[1]);
        close(ends[1]);
    }
}

static void sockets(long mib)
{
    for (long left = mib * MIB; left > 0;) {
        int ends[2];
        check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){8 * MIB}, sizeof(int));
        left -= fill(ends[1]);
        close(ends[1]);
    }
}

static void tcp(long mib)
{
    struct sockaddr_in address = {AF_INET, htons(4000), {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = (int)check(socket(AF_INET, SOCK_STREAM, 0));
    check(bind(listener, (struct sockaddr *)&address, sizeof address));
    check(listen(listener, 4096));
    for (long left = mib * MIB; left > 0;) {
        int client = (int)check(socket(AF_INET, SOCK_STREAM, 0));
        check(connect(client, (struct sockaddr *)&address, sizeof address));
        left -= fill(client);
    }
}

static void disk(long mib)
{
    static const char *const folders[] = {"/tmp", "/job", "/out", "/dev/shm", "/home/sandbox"};
    for (long i = 0; i < mib; i++) {
        char path[64];
        snprintf(path, sizeof path, "%s/filler", folders[i % 5]);
        int file = (int)check(open(path, O_WRONLY | O_CREAT | O_APPEND, 0600));
        write_mib(file, 1);
        close(file);
    }
}

static void files(long count)
{
    while (count--) {
        char path[64];
        snprintf(path, sizeof path, "/tmp/%ld", count);
        close((int)check(open(path, O_WRONLY | O_CREAT, 0600)));
    }
}

static void print(long mib)
{
    write_mib(STDOUT_FILENO, mib);
}

/* Each child carries out the rest of the words. */
static void children(long count)
{
    while (count--) {
        pid_t child = fork();
        if (child == 0)
            return;
        if (child < 0)
            sleep_ms(1000);
        check(child);
    }
    while (wait(NULL) > 0)
        continue;
    exit(0);
}

static void vfork_and_sleep(long ms)
{
    /* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): vfork is what is tested. */
    if (vfork() == 0) {
        sleep_ms(ms); /* NOLINT(clang-analyzer-unix.Vfork) */
        _exit(0);
    }
}

static void *vfork_often(void *unused)
{
    for (int i = 0; i < 200; i++) {
        vfork_and_sleep(2);
        wait(NULL);
    }
    return unused;
}

static void vforking_threads(long count)
{
    pthread_t started[16];
    check(count <= (long)(sizeof started / sizeof *started) ? 0 : -1);
    for (long i = 0; i < count; i++)
        check(-pthread_create(&started[i], NULL, vfork_often, NULL));
    for (long i = 0; i < count; i++)
        pthread_join(started[i], NULL);
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void threads(long count)
{
    for (pthread_t thread; count--;)
        check(-pthread_create(&thread, NULL, idle, NULL));
}

static void spin(long ms)
{
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < ms);
}

/* One timer every few milliseconds, because a repeating one is not re-armed while its owner is stopped. */
static void wake_self(long count)
{
    for (long ms = 7; count--; ms += 7) {
        timer_t timer;
        check(timer_create(CLOCK_MONOTONIC,
                           &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT}, &timer));
        check(timer_settime(timer, 0, &(struct itimerspec){.it_value = {ms / 1000, ms % 1000 * 1000000}},
                            NULL));
    }
}

static void refused_calls(long count)
{
    while (count--)
        syscall(SYS_ptrace, -1, 0, 0, 0);
}

static void *run_words(void *unused);

/* Goes on in a second thread of a process that cannot be inspected, and whose first thread has ended. */
static void hide(long unused)
{
    pthread_t thread;
    (void)unused;
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NAME, ") Z 0 0\nRssAnon: 0");
    check(-pthread_create(&thread, NULL, run_words, NULL));
    pthread_exit(NULL);
}

static const struct {
    const char *name;
    void (*use)(long);
} uses[] = {
    {"sleep", sleep_ms},
    {"memory", memory},
    {"huge", huge_pages},
    {"reserve", reserve},
    {"rewrite", rewrite},
    {"shared", shared},
    {"memfd", memfd},
    {"recycle", shared_and_freed},
    {"segments", segments},
    {"pipes", pipes},
    {"sockets", sockets},
    {"tcp", tcp},
    {"disk", disk},
    {"files", files},
    {"print", print},
    {"children", children},
    {"vfork", vfork_and_sleep},
    {"vforking", vforking_threads},
    {"threads", threads},
    {"spin", spin},
    {"wake", wake_self},
    {"hide", hide},
    {"refused", refused_calls},
    {"moving", moving_mapping},
    {"sparse", sparse},
    {"scratch", scratch},
};

static void *run_words(void *unused)
{
    while (words[0] && words[1]) {
        size_t i = 0;
        while (strcmp(uses[i].name, words[0]) != 0)
            check(++i < sizeof uses / sizeof *uses ? 0 : -1);
        words += 2;
        uses[i].use(strtol(words[-1], NULL, 10));
    }
    (void)unused;
    exit(0);
}

int main(int argc, char **argv)
{
    (void)argc;
    words = argv + 1;
    run_words(NULL);
}
