"""run.debug, and the leak check: they work among the job's own processes, reach no other, and lift no limit."""
import subprocess

import pytest

from harness import PYTHON, REPO, FilteredCaller, blocked, descendants, output_of, status_field, wait_until

# It leaks if it has an argument. With HANDLER, sbxrun is tracing it when the leak check starts.
LEAKER = """
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
void *volatile kept;
void ignore(int signal) {}
void *hold(void *unused) { void *volatile mine = malloc(7); for (;;) pause(); return mine; }
int main(int count, char **words) {
    pthread_t thread;
    if (getenv("HANDLER")) sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    pthread_create(&thread, NULL, hold, NULL);
    for (int i = 0; i < 9; i++) kept = count > 1 ? malloc(99) : NULL;
    return 0;
}"""
PTRACE = """
import ctypes, errno, os, signal, time
libc = ctypes.CDLL(None, use_errno=True)
TRACEME, CONT, ATTACH, SEIZE = 0, 7, 16, 0x4206
def answer(outcome): return "ok" if outcome >= 0 else errno.errorcode[ctypes.get_errno()]
def ptrace(request, pid=0): return answer(libc.ptrace(request, pid, None, None))
def read_memory(pid):
    byte = ctypes.c_char()
    span = (ctypes.c_size_t * 2)(ctypes.addressof(byte), 1)
    return answer(libc.process_vm_readv(pid, span, 1, span, 1, 0))
def child(work=signal.pause):
    return os.fork() or (work(), os._exit(0))
"""
DEBUG = ["-s", "run.debug=yes"]
# A shell with this trap is traced by sbxrun, and so is each child until its exec.
TRAP = "trap : ALRM; "


def build_leaker(caller):
    assert caller.outside("gcc", "-g", "-fsanitize=address", "-o", "leaker", caller.write("a.c", LEAKER)).returncode == 0
    return ["-t", "60", "-i", "leaker"]


def verdict(result):
    return result["status"], "detected memory leaks" in result["stderr"], result["blocked"], result["warnings"]


@pytest.mark.parametrize("debug", ["yes", "no"])
def test_leak_fails_and_a_correct_program_passes(caller, debug):
    job = [*build_leaker(caller), "-s", f"run.debug={debug}"]
    for variables in [], ["-s", "env.HANDLER=1"]:
        assert verdict(caller.result(*job, *variables, "-x", "./leaker")) == ("ok", False, [], [])
        assert verdict(caller.result(*job, *variables, "-x", "./leaker", "leak")) == ("failed", True, [], [])


def test_leak_check_in_a_compiled_job_a_fork_and_a_session(user, make_caller, open_session):
    build = ["-t", "60", "-s", "run.build=cc -fsanitize=address -o {program} {file}", user.write("a.c", LEAKER)]
    assert [user.result(*build, *words)["exit_code"] for words in ([], ["leak"])] == [0, 1]
    build_leaker(user)
    warm = make_caller("user-warm")
    assert verdict(warm.sh(f"{user.folder}/leaker leak", "-s", f"mounts.read_only={user.folder}/leaker"))[:2] == ("failed", True)
    session = open_session(user, "-p", "sh", "-i", "leaker")
    assert [session.sh(f"./leaker {word}")["exit_code"] for word in ("", "leak")] == [0, 1]


@pytest.mark.slow
def test_leak_check_and_strace_in_a_microvm(user, with_isolation):
    result = with_isolation("microvm").dash("./leaker && strace -qqe exit_group true && ./leaker leak", *build_leaker(user), *DEBUG)
    assert verdict(result)[:2] == ("failed", True) and "exit_group(0)" in result["stderr"]


@pytest.mark.parametrize("place", ["landlock", "gvisor", "listener"])
def test_run_fails_where_the_leak_check_cannot_run(make_caller, with_isolation, place):
    caller = make_caller("user-landlock" if place == "landlock" else "user")
    job = [*build_leaker(caller), *DEBUG, "-m", "1G"]
    caller = {"gvisor": with_isolation("gvisor", caller), "listener": FilteredCaller(caller, "listener")}.get(place, caller)
    result = caller.result(*job, "-x", "./leaker", "leak")
    assert result["status"] == "failed" and "-s env.LSAN_OPTIONS=detect_leaks=0" in result["hints"][0], result
    assert caller.result(*job, "-s", "env.LSAN_OPTIONS=detect_leaks=0", "-x", "./leaker")["status"] == "ok"


def test_leak_check_under_dockers_filter_needs_run_debug(user):
    job = [*build_leaker(user), "-x", "./leaker"]
    docker = FilteredCaller(user, user.write("docker.json", (REPO / "src/packaging/docker-seccomp.json").read_text()))
    assert "add -s run.debug=yes" in docker.result(*job)["hints"][0]
    assert docker.result(*DEBUG, *job)["status"] == "ok"


@pytest.mark.parametrize("start", ["", TRAP], ids=["plain", "traced"])
def test_strace(caller, start):
    result = caller.sh(start + """strace -fo log bash -c 'trap : ALRM; cat /etc/passwd; exit 3' > /dev/null; echo $?
                                  grep -c 'open.*"/etc/passwd"' log""")
    assert output_of(result).split()[0] == "3" and result["blocked"] == []


def test_gdb(user):
    user.write("a.c", "int number = 1; int main(void) { return number; }")
    assert user.outside("gcc", "-g", "a.c").returncode == 0
    result = user.sh(TRAP + "gdb -batch -ex 'break main' -ex run -ex 'set var number = 5' -ex backtrace -ex continue ./a.out",
                     "-i", "a.out", "-i", "a.c", "-m", "1G")
    assert "#0  main () at a.c:1" in result["stdout"] and "exited with code 05" in result["stdout"], result


@pytest.mark.parametrize("kind", ["root", "user", "user-warm"])
@pytest.mark.parametrize("debug, own", [("yes", "ok"), ("no", "EPERM")])
def test_only_the_jobs_own_processes_can_be_traced(make_caller, kind, debug, own):
    code = PTRACE + """
print(ptrace(ATTACH, child()), ptrace(SEIZE, child()), read_memory(os.getpid()), end=" ", flush=True)
os.waitpid(child(lambda: print(ptrace(TRACEME), flush=True)), 0)
print(ptrace(ATTACH, 1), ptrace(SEIZE, 1), read_memory(1), ptrace(TRACEME))
print(*sorted(name for name in os.listdir("/proc") if name.isdigit() and "init" in open(f"/proc/{name}/cmdline").read()[:4]))"""
    result = make_caller(kind).python("pass" + code, "-s", f"run.debug={debug}")
    assert output_of(result).split() == [own] * 4 + ["EPERM"] * 4 + ["1"] and "ptrace" in blocked(result, "syscall")


def test_threads_that_sbxrun_traces_are_handed_over_and_taken_back(user):
    code = PTRACE + """
def tracer(pid): return int(open(f"/proc/{pid}/status").read().split("TracerPid:")[1].split()[0])
signal.signal(signal.SIGALRM, lambda *_: None)
os.waitpid(child(lambda: print(ptrace(TRACEME), tracer("self") == os.getppid(), flush=True)), 0)
os.waitpid(child(lambda: print(ptrace(SEIZE, os.getppid()), tracer(os.getppid()) == os.getpid(), flush=True)), 0)
print(flush=True), os.read(0, 1)"""
    with user.start("-t", "30", *DEBUG, "-p", "python", "-c", code, stdin=subprocess.PIPE, text=True) as running:
        assert [running.stdout.readline() for _ in range(3)] == ["ok True\n", "ok True\n", "\n"]
        wait_until(lambda: any(status_field(pid, "TracerPid") != ["0"] for pid in descendants(running.pid)))
    assert running.returncode == 0


def test_tracers_cannot_form_a_ring(user):
    code = PTRACE + """
reader, writer = os.pipe()
pid = child(lambda: (os.read(reader, 1), print(ptrace(SEIZE, os.getppid()), flush=True)))
print(ptrace(SEIZE, pid), flush=True), os.write(writer, b"."), os.wait()"""
    assert output_of(user.python(code, *DEBUG)).split() == ["ok", "EPERM"]


def test_filter_holds_for_a_traced_program(make_caller):
    for kind in "user", "user-warm":
        result = make_caller(kind).sh("strace -qqo /dev/null unshare -U true", *DEBUG)
        assert "Operation not permitted" in result["stderr"] and blocked(result, "syscall") == ["unshare"]


@pytest.mark.parametrize("flags, code, status", [
    (["-m", "64M"], "b'1' * (200 << 20); __import__('time').sleep(9)", "memory"),
    (["-s", "limits.cpu_time=300ms"], "while True: pass", "cpu_time"),
    (["-t", "1"], "__import__('time').sleep(60)", "timeout")], ids=["memory", "cpu_time", "timeout"])
def test_limits_hold_for_a_traced_program(user, flags, code, status):
    assert user.result("-t", "30", *flags, *DEBUG, "-x", "strace", "-fo", "/dev/null", PYTHON, "-IS", "-c", code)["status"] == status


def test_memory_that_a_debugger_writes_to_counts(user):
    """The child shares its pages until they are written to, and takes no fault of its own."""
    code = PTRACE + """
block = ctypes.create_string_buffer(b"1" * (20 << 20))
span = (ctypes.c_size_t * 2)(ctypes.addressof(block), len(block))
for pid in [child() for _ in range(8)]:
    assert WRITES <= (libc.process_vm_writev(pid, span, WRITES, span, WRITES, 0) > 0)
time.sleep(9 * WRITES)"""
    statuses = [user.python(code.replace("WRITES", writes), *DEBUG, "-m", "100M")["status"] for writes in "01"]
    assert statuses == ["ok", "memory"]


def test_hint_names_the_key(user):
    job = ["-x", "strace", "-o", "/dev/null", "true"]
    [hint] = user.result(*job)["hints"]
    assert "add -s run.debug=yes" in hint and user.result(*DEBUG, *job)["status"] == "ok"
