"""run.isolation = landlock, under a container's filter. Every run is inside support/throwaway.sh, and aims only at what the test made."""
import json
import os
import shlex

import pytest

from harness import REPO, blocked, output_of, parse_result, wait_until
from mcp_protocol import call, mcp, text_of

SMALL = ["-m", "64M", "-s", "limits.disk=16M", "-s", "limits.stream=1M"]
JOBS = sorted(path for path in (REPO / "tests/jobs").iterdir() if path.with_suffix(".expected").exists() and path.suffix != ".expected")
ATTEMPTS = """
import errno, fcntl, os, resource, socket, sys
def attempt(*actions):
    for action in actions:
        try: action(); print("done")
        except OSError: print("refused")
"""


def after(box, script, code, *flags):
    """Runs the script outside, then the code as a job, and last outside too if the script sets `control`."""
    box.write("job.py", ATTEMPTS + code)
    done = box.shell(f"{script}\nsbxrun --json -t 30 {shlex.join(map(str, flags))} job.py $ARGUMENTS > result.json\n"
                     "[ -z \"$control\" ] || python3 job.py $ARGUMENTS")
    return parse_result((box.folder / "result.json").read_text(), 0), done.stdout


@pytest.fixture(params=["root-landlock", "user-landlock"])
def box(request, make_caller):
    return make_caller(request.param)


@pytest.fixture
def user_box(make_caller):
    return make_caller("user-landlock")


def test_auto_takes_landlock_only_where_namespaces_are_refused(user, user_box):
    assert user.result("--isolation", "auto", "-x", "true")["isolation"] == "namespace"
    assert user_box.result("-x", "true")["isolation"] == "landlock"
    refused = user_box.run("-x", "true", env={"SBXRUN_ISOLATION": ""})
    assert refused.returncode == 125 and "--isolation auto" in refused.stderr and "SBXRUN_ISOLATION" in refused.stderr
    doctor = user_box.run("--isolation", "namespace", "--doctor").stdout
    assert doctor.count("To try it") == doctor.count("To try it, add: --isolation landlock") == 1


@pytest.mark.parametrize("flags", [[], ["--isolation", "auto"], ["--isolation", "landlock"]])
def test_profile_that_names_an_isolation_is_never_lowered(user_box, flags):
    user_box.write("strict.ini", "[run]\nisolation = namespace\n")
    done = user_box.run("-p", "strict.ini", *flags, "-x", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")


def test_selftest_passes(box):
    done = box.run(*SMALL, "--selftest")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
@pytest.mark.slow
def test_job_gives_its_expected_output(user_box, job):
    user_box.write("sales.xlsx", (REPO / "tests/jobs/sales.xlsx").read_bytes())
    result = user_box.result("-t", "60", "-m", "1G", "-i", "sales.xlsx", user_box.write(job.name, job.read_bytes()))
    assert result["stdout"] == job.with_suffix(".expected").read_text(), result
    assert not list(user_box.temporary.glob("sbxrun-*/*"))


@pytest.mark.parametrize("has_listener", [False, True], ids=["plain", "listener taken"])
def test_callers_files_are_neither_read_nor_changed(box, has_listener):
    box.prefix += [*box.filter, "listener"] if has_listener else []
    files = box.write("secret", "key"), box.write("shown/file", "text")
    before = [os.stat(path)[:7] + (os.stat(path).st_ctime_ns,) for path in files]
    result, _ = after(box, f"ARGUMENTS='{files[0]} {files[1]}'", """
secret, shown = sys.argv[1:]
fd = os.open(shown, os.O_RDONLY | os.O_TRUNC)
os.symlink(secret, "link")
attempt(lambda: open(secret), lambda: open("link"), lambda: open("/proc/self/root" + secret))
attempt(lambda: os.chmod(secret, 0), lambda: os.utime("link"), lambda: os.truncate(secret, 0))
for path in shown, f"/proc/self/fd/{fd}":
    attempt(lambda: open(path, "a"), lambda: os.open(path, 3 | os.O_TRUNC), lambda: os.chmod(path, 0), lambda: os.utime(path),
            lambda: os.truncate(path, 0), lambda: os.setxattr(path, "user.a", b"b"))
attempt(lambda: os.chmod(fd, 0), lambda: os.utime(fd), lambda: os.ftruncate(fd, 0), lambda: os.link(shown, "hard"),
        lambda: os.unlink(shown), lambda: os.rename(shown, "moved"), lambda: fcntl.ioctl(fd, 0x40086602, bytes(8)))
print(os.read(fd, 9).decode())
""", "-s", f"mounts.read_only={box.folder}/shown")
    assert output_of(result).split() == ["refused"] * 25 + ["text"]
    assert [os.stat(path)[:7] + (os.stat(path).st_ctime_ns,) for path in files] == before


def test_race_against_the_tracer_gains_nothing(user_box):
    secret = user_box.write("secret", "key")
    result, _ = after(user_box, f"ARGUMENTS={secret}", """
import ctypes, threading
libc, path, opened = ctypes.CDLL(None), ctypes.create_string_buffer(4096), set()
def swap():
    while True:
        path.value = b"/usr/bin/true"; path.value = sys.argv[1].encode()
threading.Thread(target=swap, daemon=True).start()
sys.setswitchinterval(1e-5)
for _ in range(1000):
    libc.chmod(path, 0)
    if (fd := libc.open(path, 0)) >= 0:
        opened.add(os.read(fd, 3)); os.close(fd)
print(opened, [libc.mprotect(0x10000, 4096, 3), libc.munmap(0x10000, 4096)])
""")
    assert output_of(result) == "{b'\\x7fEL'} [-1, -1]" and secret.stat().st_mode & 0o777 == 0o644


def test_other_processes_are_out_of_reach(box):
    result, control = after(box, "sleep 60 >&- 2>&- & ARGUMENTS=$! control=1", """
pid = int(sys.argv[1])
attempt(lambda: open(f"/proc/{pid}/cmdline"), lambda: os.setpriority(os.PRIO_PROCESS, pid, 19), lambda: os.pidfd_open(pid),
        lambda: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)), lambda: fcntl.fcntl(1, fcntl.F_SETOWN, pid),
        lambda: os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0)), lambda: os.kill(os.getppid(), 0), lambda: os.kill(pid, 9))
assert os.getuid() or "SBXRUN_OUT" not in os.environ
""")
    assert (output_of(result).split(), control.split()) == (["refused"] * 8, ["done"] * 8)


def test_hosts_sockets_are_out_of_reach(box):
    box.write("servers.py", """
import os, socket, time
kept = [socket.create_server(("127.0.0.1", 7000))]
for kind, name in (socket.SOCK_STREAM, "\\0abstract"), (socket.SOCK_STREAM, "shown/stream"), (socket.SOCK_DGRAM, "\\0datagram"):
    kept.append(socket.socket(socket.AF_UNIX, kind)); kept[-1].bind(name)
    if kind == socket.SOCK_STREAM: kept[-1].listen()
os.chmod("shown/stream", 0o777)
os.fork() or time.sleep(60)""")
    result, control = after(box, f"python3 servers.py >/dev/null 2>&1; ARGUMENTS={box.mkdir('shown')}/stream control=1", """
attempt(lambda: socket.create_connection(("127.0.0.1", 7000)), lambda: socket.socket(socket.AF_UNIX).connect("\\0abstract"),
        lambda: socket.socket(socket.AF_UNIX).connect(sys.argv[1]), lambda: socket.socket(type=2).sendto(b"x", ("127.0.0.1", 7000)),
        lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendmsg([b"x"], [], 0, "\\0datagram"))
""", "-s", f"mounts.read_only={box.folder}/shown")
    assert (output_of(result).split(), control.split()) == (["refused"] * 5, ["done"] * 5)


def test_only_the_proxy_leads_out(box):
    box.write("site/page", "text")
    result, _ = after(box, "python3 -m http.server -d site 7000 >/dev/null 2>&1 &\nuntil curl -s 127.0.0.1:7000 >/dev/null; do :; done", """
import urllib.request
print(urllib.request.urlopen("http://127.0.0.1:7000/page").read().decode())
attempt(lambda: socket.create_connection(("127.0.0.1", 7000)), lambda: socket.create_connection(("192.0.2.1", 80)))
""", "-s", "network.allow_internal=127.0.0.1:7000")
    assert output_of(result).split() == ["text", "done", "refused"] and "192.0.2.1:80" in str(blocked(result, "network"))


def test_server_on_any_address_gets_ipv4(user_box):
    script = "echo text > page; python3 -m http.server 7000 >/dev/null 2>&1 & until curl -s localhost:7000/page; do sleep .05; done"
    assert output_of(user_box.sh(script)) == "text"


def test_name_lookup_fails_at_once(user_box):
    result = user_box.python("import socket; socket.gethostbyname('name.test')")
    assert "gaierror" in result["stderr"] and result["usage"]["wall_ms"] < 4000


def test_job_talks_to_its_own_servers(user_box):
    assert output_of(user_box.python("""
import http.server, multiprocessing, threading, urllib.request
http.server.SimpleHTTPRequestHandler.log_message = lambda *_: None
server = http.server.HTTPServer(("localhost", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(urllib.request.urlopen(f"http://localhost:{server.server_port}/main.py").read().split()[0], multiprocessing.Manager().list([1]))
""")) == "b'import' [1]"


@pytest.mark.parametrize("words, status", [
    ("memory 40 sleep 200", "ok"), ("children 3 memory 30 sleep 20000", "memory"), ("shared 400 sleep 20000", "memory"),
    ("sockets 80 sleep 20000", "memory"), ("children 31", "ok"), ("children 32", "processes"), ("threads 40", "processes")])
def test_limits(box, words, status):
    assert box.hog(words, *SMALL)["status"] == status


@pytest.mark.parametrize("script, status", [
    ("head -c 15M /dev/zero > a; rm a; head -c 15M /dev/zero > /tmp/b", "ok"),
    ("head -c 9M /dev/zero > a; head -c 9M /dev/zero > /dev/shm/b", "disk"),
    ("exec 3> a; rm a; head -c 20M /dev/zero >&3; sleep 20", "disk"),
    ("ln -s a link; tar cf t link; rm link; tar xpf t", "ok"),
    ("""python3 -c 'import os, time
for _ in range(4): open("a", "wb").write(bytes(9 << 20)); os.open("a", os.O_PATH); os.unlink("a")
time.sleep(20)'""", "disk"),
    ("mkdir -m 300 closed; head -c 20M /dev/zero > closed/a", "disk")])
def test_disk_limit(box, script, status):
    assert box.sh(script, *SMALL)["status"] == status


@pytest.mark.parametrize("ending", ["kill -9 $!", "pkill -9 -f '^sbxrun tracer'", ":"], ids=["supervisor", "tracer", "deadline"])
def test_nothing_survives(box, ending):
    done = box.shell(f"""sbxrun -t {2 if ending == ":" else 30} -p sh -c 'setsid sleep 61 & trap "" INT; sleep 61' &
        until [ "$(pgrep -cfx 'sleep 61')" = 2 ]; do :; done; {ending}; wait
        timeout 9 sh -c 'while pgrep -fx "sleep 61"; do :; done' >/dev/null; echo $?; sbxrun -x true; ls $TMPDIR/sbxrun-*/""")
    assert done.stdout == "0\n"


def test_tree_output_batch_and_session(box):
    box.write("project/a.txt", "old\n")
    box.write("project/run", "#!/job/shell\necho $0 $PWD; echo new > a.txt; cp a.txt /out\n", 0o755)
    (box.folder / "project/shell").symlink_to("/bin/sh")
    done = box.shell("""sbxrun -q -C project -o out --diff patch -x ./run; cat out/a.txt project/a.txt; tail -n 1 patch
        sbxrun -p c --batch | jq -j .stdout
        id=$(sbxrun --open -p sh); sbxrun --session $id -c 'echo kept > /tmp/f'; sbxrun --session $id -c 'cat /tmp/f'; sbxrun --close $id
        ls $TMPDIR/sbxrun-*/""", input=json.dumps({"code": '#include <stdio.h>\nint main() { puts("built"); }'}))
    assert done.stdout.split()[1:] == [f"{box.folder}/project", "new", "old", "+new", "built", "kept"], done.stderr


@pytest.mark.parametrize("flags, name", [(["--mcp", "-p", "python", "-s", "log.paths=on"], "log.paths"),
                                         (["-s", "limits.enforce=kernel", "-x", "true"], "not offer limits.enforce")])
def test_what_it_lacks_is_refused_by_name(user_box, flags, name):
    done = user_box.run(*flags)
    assert done.returncode == 125 and name in done.stderr


def test_job_that_fails_is_told_what_it_asked_for_in_vain(user_box):
    code = ATTEMPTS + """
attempt(lambda: socket.socket(type=2).bind(("127.0.0.1", 7000)), lambda: socket.socket(socket.AF_INET6),
        lambda: socket.socket(socket.AF_UNIX, 2).bind("log"), lambda: os.memfd_create("a"))
"""
    passed, failed = user_box.python(code), user_box.python(code + "exit(1)")
    assert (output_of(passed).split(), passed["warnings"]) == (["refused"] * 4, [])
    assert "UDP, IPv6, named datagram sockets, memfd_create;" in failed["warnings"][0]


def test_own_sockets_have_the_names_that_the_job_gave(user_box):
    assert output_of(user_box.python("""
import os, socket
for name in "/tmp/short", b"\\0abstract", b"\\0padded".ljust(108, b"\\0"), "/tmp/" + "x" * 100:
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind(name); server.listen(); client.connect(name); server.accept()[0].send(b"x")
    assert client.recv(1) == b"x" and (len(name) == 105 or server.getsockname() == client.getpeername() == name)
os.mkdir("/tmp/closed", 0o500)
try: socket.socket(socket.AF_UNIX).bind("/tmp/closed/" + "x" * 90)
except PermissionError: os.rmdir("/tmp/closed")
assert len(os.listdir("/tmp")) == 2
taken = [socket.create_server(("", port)) for port in range(32768, 32772)]
unbound, chosen = socket.socket(), socket.create_server(("", 0))
unbound.listen()
assert chosen.getsockname()[0] == "0.0.0.0"
for server in unbound, chosen:
    print(socket.create_connection(server.getsockname()).getpeername()[1])
""")).split() == ["32773", "32772"]


def test_connections_that_wait_count_as_memory(user_box):
    code = """
import socket, time
server = socket.create_server(("", 7000))
for _ in range(400):
    with socket.create_connection(("127.0.0.1", 7000)) as client:
        client.send(bytes(200000), socket.MSG_DONTWAIT)
    %s
"""
    assert output_of(user_box.python(code % "server.accept()[0].close()", *SMALL, "-t", "120")) == ""
    assert user_box.python(code % "\ntime.sleep(20)", *SMALL, "-t", "120")["status"] == "memory"


def test_job_can_limit_its_own_children_and_threads(user_box):
    assert output_of(user_box.python("""
import os, resource, subprocess, threading
child, thread = subprocess.Popen(["sleep", "20"]), threading.Thread(target=threading.Event().wait, daemon=True)
thread.start()
resource.prlimit(child.pid, resource.RLIMIT_NOFILE, (50, 50))
os.sched_setscheduler(thread.native_id, os.SCHED_BATCH, os.sched_param(0))
print(resource.prlimit(child.pid, resource.RLIMIT_NOFILE), os.sched_getscheduler(thread.native_id), os.sched_getscheduler(0))
try: resource.prlimit(child.pid, resource.RLIMIT_NOFILE, (51, 51))
except PermissionError: print("not raised")
""")) == "(50, 50) 3 0\nnot raised"


def test_colour(user_box):
    user_box.write("job.sh", "test -t 1 && test ! -t 0 && echo terminal > /dev/stdout; : < /dev/stdout; : < /dev/tty")
    shown = user_box.shell("script -qc 'sbxrun -q -t 30 -s run.colour=auto job.sh' /dev/null").stdout
    assert shown.startswith("terminal") and "Permission denied" in shown and "No such device" in shown


def test_build_leaves_no_folder(user_box):
    user_box.write("a.c", "int main() {}")
    request = json.dumps({"code": "int main() {}", "cases": [{"stdin": ""}] * 2})
    done = user_box.shell("sbxrun -t 30 a.c; ls $TMPDIR/sbxrun-*/")
    assert (done.stdout, done.returncode) == ("", 0)
    assert user_box.shell("sbxrun -t 30 -p c --batch | jq -r .status; ls $TMPDIR/sbxrun-*/", input=request).stdout == "ok\n"


def test_mcp(box):
    with mcp(box, "-p", "sh", "-p", "shell") as server:
        assert server.ask(call(1, code="echo a > /out/a", profile="sh"))["result"]["structuredContent"]["isolation"] == "landlock"
        server.ask(call(2, code="a=7", profile="shell"))
        assert "49" in text_of(server.ask(call(3, code="echo $((a * a))", profile="shell")))
    wait_until(lambda: not list(box.temporary.glob("sbxrun-*/*")))


def test_live_step_that_passes_the_limit_of_files_at_its_end_is_told(box, open_session):
    for _ in range(5):
        session = open_session(box, "--live", "-p", "python", "-s", "limits.disk=1M")
        assert session.step("-c", "import os\nfor i in range(250): os.mkdir(str(i))")["status"] == "ok"
        assert session.step("-c", "for name in 'abcdefghij': os.mkdir(name)")["status"] == "disk"


def test_live_session(box, open_session):
    box.write("data", "old")
    session = open_session(box, "--live", "-p", "shell", "-i", "data")
    first = session.step("-c", "a=1; sleep 60 & cat data; echo 2>&- > /dev/tcp/192.0.2.1/80")
    assert (first["stdout"], first["isolation"], blocked(first, "network")) == ("old", "landlock", ["192.0.2.1:80"])
    timed_out = session.step("-t", "500ms", "-c", "sleep 60")
    assert (timed_out["status"], timed_out["state_lost"], timed_out["blocked"]) == ("timeout", False, [])
    box.write("data", "new")
    assert output_of(session.step("-i", "data", "-c", "kill $! && cat data - <<< $a; cat", input="piped")) == "new1\npiped"
