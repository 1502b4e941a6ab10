"""The same containment tests for each backend: namespace, gVisor and the microVM. An engine is runsc or QEMU."""
import contextlib
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import PYTHON, REPO, Server, blocked, descendants, is_alive, output_of, status_field, tree, wait_until
from web_server import Server as WebServer
from web_server import make_certificates
from mcp_protocol import call

BACKENDS = ["namespace", "gvisor", pytest.param("microvm", marks=pytest.mark.slow)]
PROGRAMS = {"gvisor": "runsc", "microvm": "qemu-system-x86_64"}
JOBS = REPO / "tests/jobs"
# One worker takes them all, so that the microVM is booted once.
pytestmark = pytest.mark.xdist_group("backends")


@pytest.fixture(params=BACKENDS)
def backend(request, with_isolation):
    """A caller on each backend."""
    return with_isolation(request.param)


# Root's microVM is tried in one test only, since each uid has to boot its own.
@pytest.fixture(params=["namespace-user", "gvisor-user", pytest.param("microvm-user", marks=pytest.mark.slow),
                        "namespace-root", "gvisor-root"])
def backend_for_either_caller(request, with_isolation, make_caller):
    name, kind = request.param.split("-")
    return with_isolation(name, make_caller(kind))


@pytest.fixture(params=BACKENDS[1:])
def engine(request, with_isolation):
    """A caller on each backend that has a kernel of its own."""
    return with_isolation(request.param)


@pytest.mark.parametrize("name", sorted(path.name for path in JOBS.glob("*.py") if path.with_suffix(".expected").exists()))
@pytest.mark.slow
def test_python_job(engine, name):
    for needed in name, "sales.xlsx":
        engine.write(needed, (JOBS / needed).read_bytes(), mode=0o600)
    done = engine.run("-q", "-t", "300", "-i", "sales.xlsx", "-o", "results", name, timeout=400)
    assert (done.stdout, done.returncode) == ((JOBS / name).with_suffix(".expected").read_text(), 0)
    assert done.stderr in ("", "Matplotlib is building the font cache; this may take a moment.\n")


@pytest.mark.parametrize("caller, name", [
    *itertools.product(["root", "user"], ["namespace", "gvisor"]),
    *(pytest.param(kind, "microvm", marks=pytest.mark.slow) for kind in ("root", "user"))], indirect=["caller"])
def test_file_system_and_identity(with_isolation, caller, name):
    backend = with_isolation(name, caller)
    secret = backend.write("secret", "outside")
    backend.write("tree/a", "tree")
    backend.write("data/b", "input", mode=0o600)
    backend.write("models/c", "mounted")
    result = backend.dash(f"""id -un; hostname; pwd; nproc; echo "[$CANARY]" $A; echo $(ls /proc/self/fd)
        cat a data/b /tmp/m/c /ref/c; echo
        grep CapEff /proc/self/status; cat {secret} /etc/shadow; grep -as CANARY /proc/*/environ; true < /proc/1/mem && echo read
        ls /sys/sbxrun; unshare -U echo nested; kill -9 1; kill -9 -1
        for f in /new /dev/new /usr/new /etc/passwd data/b /ref/c /tmp/m/c a /tmp/new /dev/shm/new ~/new
        do echo x > $f && echo $f; done""",
                          "-e", "A=1", "-C", "tree", "-i", "data", "-s", "mounts.read_only=models -> /ref", "-s",
                          "mounts.read_only=models -> /tmp/m",
                          env={"CANARY": "leaked"})
    assert result["stdout"].splitlines() == ["sandbox", "sandbox", f"{backend.folder}/tree", "1", "[] 1", "0 1 2 3",
                                             "treeinputmountedmounted", "CapEff:\t0000000000000000",
                                             "a", "/tmp/new", "/dev/shm/new", f"{backend.folder}/new"], result
    assert (result["status"], result["isolation"], tree(backend.folder / "tree")) == ("ok", name, {"a": b"tree"})
    assert (result["accelerator"] in ("kvm", "emulation")) == (name == "microvm")


def test_hidden_file_and_variable_are_visible_once_passed_in(backend):
    secret = backend.write("secret", "outside")
    result = backend.dash(f"cat {secret}; echo $CANARY", "-s", f"mounts.read_only={secret}", "-e", "CANARY=given")
    assert output_of(result) == "outsidegiven"


def test_ordinary_commands(backend):
    script = """echo > a; ls -l a | cut -c 1-10; stat -c %s a; find . -name a
        sleep 9 & kill -STOP $!; kill -CONT $!; kill $!; wait $!; echo $?"""
    assert backend.dash(script)["stdout"].split() == ["-rw-r--r--", "1", "./a", "143"]


def test_job_has_its_own_kernel(engine):
    assert output_of(engine.dash("cat /proc/version")) != Path("/proc/version").read_text().strip()


def test_no_network(backend_for_either_caller):
    backend = backend_for_either_caller
    with socket.create_server(("127.0.0.1", 0)) as listener:
        probe = f"exec 3<> /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        assert backend.outside("bash", "-c", probe).returncode == 0
        result = backend.sh("grep -c : /proc/net/dev; " + probe)
    assert (result["status"], result["stdout"]) == ("failed", "1\n") and bool(blocked(result, "network")) == (backend.isolation != "gvisor")


def test_proxy_and_credentials(backend_for_either_caller, tmp_path):
    backend = backend_for_either_caller
    make_certificates(tmp_path)
    backend.write("ca.pem", (tmp_path / "ca.pem").read_text())
    with WebServer(tmp_path, tmp_path) as secure, WebServer(tmp_path) as plain:
        backend.write("p.ini",
                      f"[network]\nca_file = ca.pem\n[credential api]\nhost = {secure.host}\nheader = Authorization\nfrom_env = TOKEN\n"
                      "allow = GET /protected\nvariable = TOKEN\n")
        result = backend.dash(f"curl -sf {secure.url}/protected {secure.url}/hello; echo $TOKEN; curl -s {plain.url}/zeros/3000000 | wc -c;"
                              f"curl -s '{plain.url}/hello/[1-70]' | wc -c;"
                              "curl -sf http://denied.test/; env | grep -c s3cret", "-p", "p.ini", *secure.rule, *plain.rule,
                              env={"TOKEN": secure.token})
    assert result["stdout"] == "welcomesbxrun-placeholder-for-a-credential\n3000000\n350\n0\n"
    assert {detail.split(":")[0] for detail in blocked(result, "network")} == {"GET localhost", "denied.test"}


@pytest.mark.parametrize("command, verdict", [
    (["sh", "-c", "exit 128"], ("failed", 128, None, 128)), (["sh", "-c", "kill -SEGV $$"], ("signaled", None, 11, 139)),
    (["./absent"], ("error", None, None, 127)), (["sh", "-c", "sleep 50 & exit 0"], ("ok", 0, None, 0))])
def test_verdict(backend, command, verdict):
    result = backend.result("-t", "40", "-x", *command)
    assert (result["status"], result["exit_code"], result["signal"], result["exit"]) == verdict


@pytest.mark.slow
def test_deadline(backend):
    result = backend.dash("trap '' INT; printf before; echo kept > /out/a; while :; do :; done", "-t", "5", "-o", "results")
    assert (result["status"], result["exit"], result["stdout"]) == ("timeout", 124, "before")
    assert tree(backend.folder / "results") == {"a": b"kept\n"}
    assert result["usage"]["wall_ms"] >= 5000 and result["usage"]["cpu_ms"] > 100


@pytest.mark.parametrize("status, under, over, flags", [
    ("memory", "memory 100", "memory 300 sleep 5000", ["-m", "200M"]), ("memory", "shared 100", "shared 2000 sleep 5000", ["-m", "200M"]),
    ("processes", "children 20", "children 40 sleep 3000", []), ("disk", "disk 450 memory 100", "disk 600", []),
    ("stream", "print 1", "print 3", ["-s", "limits.stream=2M"])])
@pytest.mark.slow
def test_limit_from_either_side(backend, status, under, over, flags):
    assert backend.hog(under, *flags)["status"] == "ok"
    result = backend.hog(over, *flags)
    assert (result["status"], result["exit"]) == (status, 137) and f"limits.{status}" in result["message"]


def test_cpu_fraction(engine):
    running = engine.start("--json", "-t", "60", "-s", "limits.cpus=0.5", "-x", Path(engine.binary).with_name("hog"), "spin", "1000")
    began, (_, status, usage) = time.monotonic(), os.wait4(running.pid, 0)
    running.returncode = status
    assert json.loads(running.communicate()[0])["enforced_by"]["cpus"] == "watchdog" and status == 0
    assert usage.ru_utime + usage.ru_stime < 0.75 * (time.monotonic() - began)


@pytest.mark.slow
@pytest.mark.slow
def test_gvisor_job_is_suspended_with_sbxrun(with_isolation):
    ticks = "import time\nprint(flush=True)\nfor _ in range(100): print(time.monotonic()); time.sleep(.02)"
    with with_isolation("gvisor").start("-p", "python", "-t", "60", "-c", ticks) as running:
        running.stdout.readline()
        running.send_signal(signal.SIGTSTP)
        time.sleep(3)
        running.send_signal(signal.SIGCONT)
        times = list(map(float, running.stdout))
    assert running.returncode == 0 and max(later - earlier for earlier, later in itertools.pairwise(times)) > 1.5


@pytest.mark.slow
def test_gvisor_survives_being_suspended_while_it_makes_processes(with_isolation):
    script = "for i in $(seq 25); do sleep 1 & done; wait; cat"
    for _ in range(2):
        with with_isolation("gvisor").start("-t", "60", "-x", "sh", "-c", script, stdin=subprocess.PIPE) as running:
            running.stdin.write(b"input")
            running.stdin.close()
            for signal_number in itertools.cycle([signal.SIGTSTP, signal.SIGCONT]):
                running.send_signal(signal_number)
                time.sleep(0.002)
                if running.poll() is not None:
                    break
            assert (running.returncode, running.stdout.read(), running.stderr.read()) == (0, b"input", b"")


@pytest.mark.slow
def test_copying_out_is_not_the_jobs_cpu_time(with_isolation):
    result = with_isolation("microvm").dash("cd /out; touch $(seq 200); truncate -s 60M big", "-o", "results", "-s", "limits.cpus=0.25")
    assert (result["status"], len(result["files"])) == ("ok", 201)


@pytest.mark.slow
def test_slow_reader_gets_all_of_a_stopped_jobs_output(engine):
    running = engine.start("--result", "result", "-t", "3", "-x", "sh", "-c", "head -c 380000 /dev/zero; sleep 30")
    received = len(running.stdout.read(1))
    while chunk := running.stdout.read(8192):
        received += len(chunk)
        time.sleep(0.13)
    running.communicate()
    assert (running.returncode, received) == (124, 380000)


def test_streams(backend):
    data = bytes(range(256)) * 4096
    done = backend.run("-q", "-t", "60", "-x", "sh", "-c", "cat; echo error > /dev/stderr", input=data)
    assert (done.stdout == data, done.stderr) == (True, b"error\n")
    run = f"sbxrun -q -t 60 -s run.isolation={backend.isolation} -x"
    done = backend.shell(f"seq 3 | {{ {run} sh -c 'read a; echo $a >&2; echo b; echo c >&2' 2>&1; cat; }};"
                         f"{run} yes | head -n 1; echo ${{PIPESTATUS[0]}}")
    assert done.stdout.split() == ["1", "b", "c", "2", "3", "y", "141"]


def test_output_contract(backend_for_either_caller):
    backend = backend_for_either_caller
    made = "cd /out; mkdir -p a/b; seq 9 > a/b/c.txt; ln -s /etc/passwd link; echo > .dot; mkfifo pipe; chmod 4777 a/b/c.txt; chmod 0 a"
    result = backend.dash(made, "-o", "good")
    assert [file["path"] for file in result["files"]] == ["a/b/c.txt"]
    assert sorted(blocked(result, "output")) == [".dot: a dotfile", "link: a link"] + ["pipe: a FIFO"] * (backend.isolation != "gvisor")
    assert (backend.folder / "good/a/b/c.txt").stat().st_mode & 0o7111 == 0
    for violation, rule in [("truncate -s 1T big", "output.max_size"), ("touch 1 2 3 4 5 6", "output.max_files"),
                            ("mkdir -p $(seq -s / 30)", "16 levels")]:
        result = backend.dash(f"cd /out; echo > a; {violation}", "-o", "bad", "-s", "output.max_files=4")
        assert result["exit"] == 123 and rule in result["message"] and not tree(backend.folder / "bad")
    result = backend.dash("cd /out; seq 999 > a.txt; head -c 1048000 /dev/zero > core;"
                          "truncate -s 2M $(seq -f %g.txt 99); touch z.txt; exit 1",
                          "-o", "partial", "-s", "output.allow=*.txt", "-s", "output.max_size=1M", "-s", "output.max_files=2")
    assert (result["status"], list(tree(backend.folder / "partial"))) == ("failed", ["a.txt", "z.txt"])
    assert "-o DIR" in backend.dash("mkdir /out/a")["warnings"][0]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL, "engine"])
def test_engine_is_confined_and_nothing_outlives_the_run(engine, how):
    running = engine.start("--result", "result", "-t", "60", "-x", "sh", "-c", "echo; sleep 50")
    running.stdout.readline()
    processes = descendants(running.pid)
    for pid in processes:
        assert (status_field(pid, "Seccomp"), status_field(pid, "NoNewPrivs")) == (["2"], ["1"]) and len(status_field(pid, "NSpid")) > 1
    cores = set()
    for thread in (thread for pid in processes[1:] for thread in os.listdir(f"/proc/{pid}/task")):
        with contextlib.suppress(OSError):  # it has ended
            cores.add(status_field(thread, "Cpus_allowed_list")[0])
    assert len(cores) == 1
    assert not Path(f"/proc/{processes[2]}/root{engine.folder}").exists() and Path(f"/proc/{processes[2]}/root/job").exists()
    for pid in processes[2:] if how == "engine" else [running.pid]:
        subprocess.run(["kill", f"-{int(9 if how == 'engine' else how)}", str(pid)], capture_output=True)
    running.communicate(timeout=30)
    wait_until(lambda: not any(map(is_alive, processes)))
    if how != signal.SIGKILL:
        result = json.loads((engine.folder / "result").read_text())
        expected = ("error", None, 125) if how == "engine" else ("cancelled", None, -how)
        assert (result["status"], result["exit_code"], running.returncode) == expected


def test_missing_or_broken_engine_is_never_the_jobs_failure(engine):
    program, package = PROGRAMS[engine.isolation], {"gvisor": "runsc", "microvm": "qemu-system-x86"}[engine.isolation]
    env = {"PATH": str(engine.folder / "bin"), "XDG_CACHE_HOME": str(engine.folder)}
    missing = engine.result("-x", "/usr/bin/echo", "ran", env=env)
    engine.write(f"bin/{program}", "#!/bin/sh\necho broken >&2; exit 7", mode=0o755)
    broken = engine.result("-x", "/usr/bin/echo", "ran", env=env)
    for result, cause in (missing, f"package {package}"), (broken, "broken"):
        assert (result["status"], result["exit"], result["stdout"], result["isolation"]) == ("error", 125, "", None)
        assert cause in result["message"]


# Stands in for runsc or QEMU, and says which parts of the host it can reach.
FAKE_ENGINE = """#!/usr/bin/python3
import os, socket, sys
def tries(probe):
    try:
        probe()
        return "open"
    except (OSError, KeyError):
        return "blocked"
sys.exit(" ".join(map(tries, [lambda: open({secret!r}), lambda: socket.create_connection({address!r}), lambda: os.environ["CANARY"],
                              lambda: os.sched_setaffinity(0, os.sched_getaffinity(0))])))
"""


@pytest.mark.parametrize("name", BACKENDS[1:])
def test_job_that_took_over_the_engine_is_still_in_a_sandbox(with_isolation, caller, name):
    engine = with_isolation(name, caller)
    env = {"PATH": str(engine.folder / "bin"), "XDG_CACHE_HOME": str(engine.folder), "CANARY": "leaked"}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        probes = FAKE_ENGINE.format(secret=str(engine.write("secret", "outside")), address=listener.getsockname())
        program = engine.write(f"bin/{PROGRAMS[name]}", probes, mode=0o755)
        assert engine.outside(program, env=env).stderr == "open open open open\n"
        assert "blocked blocked blocked blocked" in engine.result("-x", "/usr/bin/true", env=env)["message"]


def test_runsc_gets_einval_when_it_asks_for_a_seccomp_listener(with_isolation):
    engine = with_isolation("gvisor")
    engine.write("bin/runsc", f"""#!/usr/bin/python3
import ctypes, errno, sys
ctypes.CDLL(None, use_errno=True).syscall({317 if os.uname().machine == "x86_64" else 277}, 1, 8, None)
sys.exit(errno.errorcode[ctypes.get_errno()])""", mode=0o755)
    assert "EINVAL" in engine.result("-x", "/usr/bin/true", env={"PATH": str(engine.folder / "bin")})["message"]


@pytest.mark.parametrize("name, flags, lacking", [
    ("gvisor", ["-s", "log.paths=on", "-x", "true"], "log.paths"), ("gvisor", ["-s", "limits.enforce=kernel", "--open"], "limits.enforce"),
    ("microvm", ["--open"], "sessions"), ("gvisor", ["--mcp", "-s", "run.preload=a"], "run.preload"),
    ("microvm", ["--batch", "-p", "node", "-s", "run.preload=a"], "run.preload")])
def test_unsupported_feature_is_refused_by_name(with_isolation, name, flags, lacking):
    done = with_isolation(name).run(*flags)
    assert done.returncode == 125 and lacking in done.stderr and name in done.stderr


def test_batch_mcp_and_log(engine):
    requests = "".join(json.dumps({"code": "ls /tmp; touch /tmp/mark; cat", "stdin": str(i)}) + "\n" for i in range(2))
    done = engine.run("--batch", "-p", "sh", "-t", "60", "--log", "log", input=requests)
    assert [json.loads(line)["stdout"] for line in done.stdout.splitlines()] == ["0", "1"]
    assert json.loads(next((engine.folder / "log").iterdir()).read_text().splitlines()[-1])["result"]["isolation"] == engine.isolation
    with Server(engine, "--mcp", "-p", "sh", "-t", "60") as server:
        assert server.ask(call(1, code="printf 1 > /out/a.txt"))["result"]["content"][1]["text"] == "a.txt:\n1"


def test_session_on_gvisor(with_isolation, user):
    id = with_isolation("gvisor").run("--open", "-t", "60").stdout.strip()
    steps = [user.result("--session", id, "-x", "sh", "-c", code) for code in ("echo 1 > a", "cat a")]
    assert user.run("--close", id).returncode == 0 and (output_of(steps[1]), steps[1]["isolation"]) == ("1", "gvisor")


@pytest.mark.slow
def test_doctor_and_selftest(engine):
    assert f"{engine.isolation:11} works" in engine.run("--doctor").stdout
    done = engine.run("--selftest")
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_each_restored_microvm_has_new_randomness_and_the_right_time(with_isolation):
    backend = with_isolation("microvm")
    before = time.time()
    first, second = (output_of(backend.dash("head -c 16 /dev/urandom | od -An -tx8; date +%s")).split() for _ in range(2))
    assert not set(first[:2]) & set(second[:2]) and int(before) - 1 <= int(second[2]) <= time.time()
    assert blocked(backend.dash("cat /root/.aws/credentials", "-s", "log.paths=on"), "path") == ["/root/.aws/credentials"]


@pytest.mark.slow
def test_snapshot_is_made_once_kept_whole_and_remade_when_it_must_be(with_isolation):
    backend = with_isolation("microvm")
    backend.env["XDG_CACHE_HOME"] = str(backend.folder)
    backend.binary = str(shutil.copy(backend.binary, backend.mkdir("bin")))

    def boots(runs=1):
        started = [backend.start("-t", "4", "-x", "sh", "-c", "echo ran > /tmp/a; cat /tmp/a") for _ in range(runs)]
        outputs = [run.communicate(timeout=200) for run in started]
        assert [out for out, _ in outputs] == [b"ran\n"] * runs, outputs
        return sum(b"booted in" in err for _, err in outputs)

    assert boots(2) == 1
    snapshot = next((backend.folder / "sbxrun").glob("microvm-*"))
    content = snapshot.read_bytes()
    assert boots() == 0 and snapshot.read_bytes() == content
    snapshot.write_bytes(content[:-9000] + bytes([content[-9000] ^ 1]) + content[-8999:])
    assert boots() == 1
    os.utime(backend.binary)
    assert boots() == 1


@pytest.mark.slow
def test_kvm_that_does_not_work_is_tried_once(with_isolation, root):
    if not os.path.exists("/dev/kvm"):
        pytest.skip("there is no /dev/kvm to cover")
    backend = with_isolation("microvm", root)
    run = "sbxrun -t 30 -s run.isolation=microvm --result result -x true"
    done = backend.shell(f"unshare -m sh -c 'mount --bind /dev/null /dev/kvm; {run}; {run}'")
    assert done.stderr.count("with KVM") == 1 and json.loads((backend.folder / "result").read_text())["accelerator"] == "emulation"


def test_unusable_kernel_or_cache(with_isolation):
    backend = with_isolation("microvm")
    assert "run.kernel" in backend.result("-s", f"run.kernel={PYTHON}", "-x", "true")["message"]
    backend.mkdir("sbxrun").chmod(0o777)
    assert "another user" in backend.result("-x", "true", env={"XDG_CACHE_HOME": str(backend.folder)})["message"]
