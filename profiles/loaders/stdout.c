/* Compiled into each C and C++ job, so that text printed before a kill or a crash is kept.
 *
 * stdout starts unbuffered. Once the job prints so fast that this costs time, it gets an ordinary buffer. A timer
 * of CPU time, and a handler of fatal signals, then send what waits there. They cannot call fflush, since they may
 * have interrupted stdio. They only read the buffer, and the stream's write function skips what they have sent.
 *
 * This is both C and C++. It calls the kernel directly where a job may have taken the name, as for write. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>

#ifndef __GLIBC__
__attribute__((constructor)) static void start(void)
{
    setvbuf(stdout, NULL, _IONBF, 0);
}
#else
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { FAST_WRITES = 2000, FAST_NANOSECONDS = 200000000, TICK_NANOSECONDS = 1000000 };
enum { GLIBC_UNBUFFERED = 2 /* in a stream's _flags */, TICK_SIGNAL = SIGURG /* ignored by default */ };

static FILE *original, *stream;
static char buffer[16384];    /* zero where nothing has been put */
static size_t sent;           /* how much of it a signal handler has written */
static void *writer;          /* the thread that is writing, by its `thread_mark` */
static __thread char thread_mark;
static clockid_t main_clock;

static int try_lock(void)
{
    void *none = NULL;
    return __atomic_compare_exchange_n(&writer, &none, (void *)&thread_mark, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

/* Returns 0 if this thread has the lock already, and was interrupted by a signal. */
static int lock(void)
{
    while (!try_lock()) {
        if (__atomic_load_n(&writer, __ATOMIC_RELAXED) == &thread_mark)
            return 0;
        syscall(SYS_sched_yield);
    }
    return 1;
}

static void unlock(void)
{
    __atomic_store_n(&writer, (void *)NULL, __ATOMIC_RELEASE);
}

static size_t write_from(const char *bytes, size_t done, size_t size)
{
    for (long wrote; done < size && (wrote = syscall(SYS_write, STDOUT_FILENO, bytes + done, size - done)) > 0;)
        done += (size_t)wrote;
    return done;
}

/* putc moves the pointer before it stores the byte, so a last byte of zero may not be there yet. */
static void send_waiting(void)
{
    size_t size = (size_t)(stream->_IO_write_ptr - buffer);
    if (size && size <= sizeof buffer)
        sent = write_from(buffer, sent, size - !buffer[size - 1]);
    unlock();
}

static void on_tick(int number)
{
    int saved = errno;
    (void)number;
    if (try_lock())
        send_waiting();
    errno = saved;
}

static void on_fatal_signal(int number)
{
    if (lock())
        send_waiting();
    syscall(SYS_tkill, syscall(SYS_gettid), number);
}

static void handle(int number, void (*handler)(int), unsigned flags)
{
    struct sigaction action;
    if (sigaction(number, NULL, &action) < 0 || action.sa_handler != SIG_DFL)
        return;
    action.sa_handler = handler;
    action.sa_flags = (int)(flags | SA_RESTART);
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

/* A thread's own CPU time passes only while it runs, so the signal does not cut a sleep short. */
static void start_timer(clockid_t clock, long thread)
{
    static const struct itimerspec period = {{0, TICK_NANOSECONDS}, {0, TICK_NANOSECONDS}};
    static struct sigevent event;
    timer_t timer;
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = TICK_SIGNAL;
    event._sigev_un._tid = (pid_t)thread;
    if (timer_create(clock, &event, &timer) == 0)
        timer_settime(timer, 0, &period, NULL);
}

static void start_own_timer(void)
{
    start_timer(CLOCK_THREAD_CPUTIME_ID, syscall(SYS_gettid));
}

static void flush(void)
{
    fflush(stream);
}

/* stdio sets the stream's other pointers from these when the write function returns. */
static void start_buffering(void)
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGALRM, SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    static char spare_stack[65536]; /* for a stack overflow */
    stack_t spare = {spare_stack, 0, sizeof spare_stack}, earlier;
    if (sigaltstack(NULL, &earlier) == 0 && !earlier.ss_size)
        sigaltstack(&spare, NULL);
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        handle(fatal[i], on_fatal_signal, SA_RESETHAND | SA_ONSTACK);
    handle(TICK_SIGNAL, on_tick, 0);
    start_own_timer();
    if (syscall(SYS_gettid) != syscall(SYS_getpid))
        start_timer(main_clock, syscall(SYS_getpid));
    pthread_atfork(flush, NULL, start_own_timer);
    stream->_IO_buf_base = buffer;
    stream->_IO_buf_end = buffer + sizeof buffer;
    stream->_flags &= ~GLIBC_UNBUFFERED;
}

static int prints_fast(void)
{
    static unsigned long writes;
    static long long since;
    struct timespec now;
    if (writes++ % FAST_WRITES || clock_gettime(CLOCK_MONOTONIC, &now) < 0)
        return 0;
    long long before = since;
    since = now.tv_sec * 1000000000LL + now.tv_nsec;
    return since - before < FAST_NANOSECONDS;
}

static ssize_t write_stream(void *cookie, const char *bytes, size_t size)
{
    (void)cookie;
    lock();
    size_t done = write_from(bytes, bytes == buffer ? sent : 0, size);
    if (bytes == buffer) {
        stream->_IO_write_ptr = buffer;
        memset(buffer, 0, size);
        sent = 0;
    } else if (done == size && stream->_flags & GLIBC_UNBUFFERED && prints_fast()) {
        start_buffering();
    }
    unlock();
    return (ssize_t)done;
}

static int seek_stream(void *cookie, off64_t *offset, int whence)
{
    (void)cookie;
    return (*offset = syscall(SYS_lseek, STDOUT_FILENO, *offset, whence)) < 0 ? -1 : 0;
}

static int close_stream(void *cookie)
{
    (void)cookie;
    stream = original;
    return fclose(original);
}

/* glibc cannot reopen a stream like ours. The original keeps its descriptor, so ours follows it. */
__attribute__((weak)) FILE *freopen(const char *path, const char *mode, FILE *file)
{
    FILE *(*reopen)(const char *, const char *, FILE *);
    *(void **)&reopen = dlsym(RTLD_NEXT, "freopen");
    if (file != stream)
        return reopen(path, mode, file);
    flush();
    return reopen(path, mode, original) ? stream : NULL;
}

#ifdef __cplusplus
/* libstdc++'s sync_with_stdio(false) gives cout a buffer of its own. This lets it speed up cin, and then leads cout
 * back to stdout. The names are mangled because <iostream> takes longer to compile than most jobs. */
#define SYNC_WITH_STDIO "_ZNSt8ios_base15sync_with_stdioEb"
bool sync_with_stdio(bool syncs) __asm__(SYNC_WITH_STDIO);
bool sync_with_stdio(bool syncs)
{
    static void *stdio_filebuf[32];
    auto real = (bool (*)(bool))dlsym(RTLD_NEXT, SYNC_WITH_STDIO);
    auto construct = (void (*)(void *, FILE *))dlsym(
        RTLD_DEFAULT, "_ZN9__gnu_cxx18stdio_sync_filebufIcSt11char_traitsIcEEC1EP8_IO_FILE");
    auto set_rdbuf = (void *(*)(void *, void *))dlsym(
        RTLD_DEFAULT, "_ZNSt9basic_iosIcSt11char_traitsIcEE5rdbufEPSt15basic_streambufIcS1_E");
    auto cout = (void **)dlsym(RTLD_DEFAULT, "_ZSt4cout");
    bool did_sync = real ? real(syncs) : true;
    if (did_sync && !syncs && construct && set_rdbuf && cout) {
        construct(stdio_filebuf, stdout);
        set_rdbuf(cout + 1, stdio_filebuf); /* its basic_ios follows one pointer */
    }
    return did_sync;
}
#endif

/* Whether the job imports a function that chooses a buffer, or that a stream like ours cannot serve. */
static int needs_original(void)
{
    static const char *const parts[] = {"setvbuf", "setlinebuf", "wprintf", "putw", "fwide", "wcout", "freopen64"};
    const char *names = NULL;
    size_t size = 0;
    for (const ElfW(Dyn) *entry = _DYNAMIC; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB)
            names = (const char *)entry->d_un.d_ptr;
        else if (entry->d_tag == DT_STRSZ)
            size = entry->d_un.d_val;
    /* Where the loader leaves this address relative, as on RISC-V, it is below the program's own headers. */
    if ((unsigned long)names < getauxval(AT_PHDR) || memmem(names, size, "setbuf", sizeof "setbuf"))
        return 1;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (memmem(names, size, parts[i], __builtin_strlen(parts[i])))
            return 1;
    return 0;
}

static void start(void)
{
    cookie_io_functions_t functions = {NULL, write_stream, seek_stream, close_stream};
    original = stdout;
    if (!needs_original() && (stream = fopencookie(NULL, "w", functions))) {
        pthread_getcpuclockid(pthread_self(), &main_clock);
        stream->_fileno = STDOUT_FILENO;
        stdout = stream;
    }
    setbuffer(stdout, NULL, 0);
}

/* This runs before the constructors of libraries, so cout gets the new stdout. */
__attribute__((section(".preinit_array"), used)) static void (*const starter)(void) = start;
#endif
