"""--publish. Every client and server here is the test's own, on the loopback."""
import json
import os
import signal
import socket
import struct
import threading
from contextlib import ExitStack, contextmanager

import pytest

from harness import PYTHON, batch, descendants, is_alive, output_of, wait_until
from ports import free_port

# It answers once the client has ended its half, and echoes meanwhile.
SERVER = """
import socket, sys, threading
def serve(client):
    with client:
        while data := client.recv(65536): client.sendall(data)
        client.sendall(b"|end")
host, port = sys.argv[1], int(sys.argv[2])
server = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=999)
print("listening", flush=True)
threading.stack_size(1 << 17)
while True: threading.Thread(target=serve, args=server.accept()[:1], daemon=True).start()
"""
CLIENT = """
import socket, sys
with socket.create_connection((sys.argv[1], int(sys.argv[2])), 20) as client:
    client.sendall(b"hello"); client.shutdown(socket.SHUT_WR)
    print(client.makefile().read(), end="")
"""


@pytest.fixture
def port():
    return free_port()


def ask(caller, port, host="127.0.0.1"):
    return caller.outside(PYTHON, "-ISc", CLIENT, host, port).stdout


@contextmanager
def serving(caller, *flags, host="127.0.0.1", port):
    with caller.start(*flags, "-x", PYTHON, "-c", SERVER, host, port) as run:
        try:
            assert run.stdout.readline() == b"listening\n", run.stderr.read()
            yield run
        finally:
            run.terminate()
            run.said = run.communicate()[1].decode()


def publisher_of(run):
    return next(pid for pid in descendants(run.pid) if open(f"/proc/{pid}/cmdline").read().startswith("sbxrun publisher"))


@pytest.mark.parametrize("kind", ["root", "user", "root-landlock", "user-landlock"])
def test_host_reaches_the_job_on_both_addresses_and_only_while_it_runs(make_caller, kind, port):
    caller = make_caller(kind)
    with serving(caller, "-t", "60", "--publish", f"{port}:3000", port=3000) as run:
        assert [ask(caller, port, host) for host in ("127.0.0.1", "::1", "127.0.0.2")] == ["hello|end", "hello|end", ""]
        rows = caller.outside("ss", "-Hltn", f"sport = {port}").stdout.splitlines()
        assert sorted(row.split()[3] for row in rows) == [f"127.0.0.1:{port}", f"[::1]:{port}"]
    assert ask(caller, port) == "" and "hint" not in run.said


@pytest.mark.parametrize("host", ["::1", "0.0.0.0", "::"])
def test_job_may_listen_on_any_of_its_addresses(user, port, host):
    with serving(user, "-t", "60", "--publish", port, host=host, port=port):
        assert ask(user, port) == ask(user, port, "::1") == "hello|end"


@pytest.mark.parametrize("host, dual", [("127.0.0.1", False), ("::1", False), ("0.0.0.0", False), ("::", False), ("::", True)])
def test_taken_port_is_an_error_before_the_job_starts(make_caller, port, host, dual):
    box = make_caller("user-landlock")  # for its network of its own, since this listens on every address
    with box.serving(f"s = socket.create_server(({host!r}, {port}), family={10 if ':' in host else 2}, "
                     f"dualstack_ipv6={dual}, reuse_port=True)"):
        done = box.run("--publish", port, "-x", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "") and f"port {port}: it is taken" in done.stderr


@pytest.mark.parametrize("kind", ["user", "user-landlock"])
def test_auto_says_what_it_published(make_caller, kind, port):
    caller = make_caller(kind)
    with serving(caller, "-t", "60", "--publish", "auto", port=port) as run:
        assert run.stderr.readline().decode() == f"sbxrun: published the job's port {port} as localhost:{port}\n"
        assert ask(caller, port) == "hello|end"


def test_auto_leaves_the_hosts_server_alone_even_as_it_restarts(user, port):
    """The notice of a second port shows that sbxrun has looked again."""
    later = free_port(port + 1)
    code = f"import socket; a = socket.create_server(('', {port})); input(); b = socket.create_server(('', {later})); input()"
    with socket.create_server(("::1", port), family=socket.AF_INET6) as own, \
            user.start("-t", "60", "--publish", "auto", "-x", PYTHON, "-c", code, stdin=-1) as run:
        assert f"port {port} is not published: it is taken" in run.stderr.readline().decode()
        own.close()
        os.write(run.stdin.fileno(), b"\n")
        assert f"published the job's port {later} " in run.stderr.readline().decode()
        assert not user.outside("ss", "-Hltn", f"sport = {port}").stdout
        assert run.communicate(b"\n") == (b"", b"")


def test_auto_frees_a_port_that_the_job_has_closed_and_never_publishes_the_proxy(user, port):
    code = f"import socket; s = socket.create_server(('', {port})); input(); s.close(); input()"
    with user.start("-t", "60", "--publish", "auto", "-s", f"network.allow_internal=localhost:{port + 1}", "-x", PYTHON, "-c", code,
                    stdin=-1) as run:
        assert f"published the job's port {port} " in run.stderr.readline().decode()
        os.write(run.stdin.fileno(), b"\n")
        wait_until(lambda: not user.outside("ss", "-Hltn", f"sport = {port}").stdout)
        assert run.communicate(b"\n") == (b"", b"")


def test_job_gets_no_way_out(user, port):
    with socket.create_server(("127.0.0.1", 0)) as own:
        code = f"""import os, socket
print([socket.socket().connect_ex(("127.0.0.1", p)) for p in ({port}, {own.getsockname()[1]}, 888)], "http_proxy" in os.environ)"""
        assert output_of(user.python(code, "--publish", f"{port}:3000", "--publish", "auto")) == "[111, 111, 111] False"


def test_publisher_is_confined_and_its_death_stops_the_job(caller, port):
    with serving(caller, "-t", "60", "--publish", port, port=port) as run:
        assert ask(caller, port) == "hello|end"
        status = open(f"/proc/{publisher_of(run)}/status").read()
        assert "Seccomp:\t2" in status and "CapEff:\t0000000000000000" in status and "Uid:\t0\t" not in status
        os.kill(publisher_of(run), signal.SIGKILL)
        assert run.wait(20) == 125
    assert "publishes ports died" in run.said


def test_publisher_holds_only_sockets_and_is_closed_to_the_callers_other_processes(root, user, port):
    with serving(user, "-t", "60", "--publish", port, port=port) as run:
        assert ask(user, port) == "hello|end"
        folder = f"/proc/{publisher_of(run)}"
        held = root.outside("find", f"{folder}/fd", "-type", "l", "-printf", "%l\\n").stdout
        assert {name.split(":")[0] for name in held.split()} == {"socket"}
        assert [user.outside("cat", f"{place}/environ").returncode for place in (folder, "/proc/self")] == [1, 0]


def test_publisher_dies_with_the_supervisor_even_if_it_is_stopped(user, port):
    with serving(user, "-t", "60", "--publish", port, port=port) as run:
        assert ask(user, port) == "hello|end"
        os.kill(publisher := publisher_of(run), signal.SIGSTOP)
        run.kill()
        try:
            wait_until(lambda: not is_alive(publisher))
        except AssertionError:
            os.kill(publisher, signal.SIGKILL)
            raise


@pytest.mark.parametrize("children, status", [(7, "ok"), (8, "processes")])
def test_publisher_does_not_count_as_a_process_of_the_job(user, port, children, status):
    assert user.hog(f"sleep 200 children {children} sleep 300", "-s", "limits.processes=8", "--publish", port)["status"] == status


def test_large_streams_go_both_ways_beside_an_idle_connection(user, port):
    data = os.urandom(8 << 20)
    with serving(user, "-t", "60", "--publish", port, port=port):
        with socket.create_connection(("127.0.0.1", port), 20) as idle, socket.create_connection(("127.0.0.1", port), 20) as busy:
            threading.Thread(target=lambda: (busy.sendall(data), busy.shutdown(socket.SHUT_WR))).start()
            assert busy.makefile("rb").read() == data + b"|end"
            idle.sendall(b"a")
            assert idle.recv(9) == b"a"


def test_last_answer_of_a_job_that_exits_is_whole_and_a_reset_stays_one(user, port):
    code = f"""
import socket
server = socket.create_server(("", {port})); print(flush=True)
first = server.accept()[0]; first.recv(1); first.setsockopt(1, socket.SO_LINGER, {struct.pack("ii", 1, 0)}); first.close()
server.accept()[0].sendall(bytes(3 << 20))"""
    with user.start("-t", "60", "--publish", port, "-x", PYTHON, "-c", code) as run:
        run.stdout.readline()
        with socket.create_connection(("127.0.0.1", port), 20) as first, pytest.raises(ConnectionResetError):
            first.sendall(b"a"), first.recv(1)
        with socket.create_connection(("127.0.0.1", port), 20) as second:
            assert len(second.makefile("rb").read()) == 3 << 20


def test_clients_past_the_bound_wait_their_turn(user, port):
    with serving(user, "-t", "60", "-m", "1G", "-s", "limits.processes=600", "-s", "limits.open_files=1024", "--publish", port,
                 port=port), ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", port), 20)) for _ in range(513)]
        for client in clients:
            client.sendall(b"a")
        assert all(client.recv(1) == b"a" for client in clients[:-1])
        clients[-1].settimeout(0.2)
        with pytest.raises(TimeoutError):
            clients[-1].recv(1)
        clients[0].close()
        clients[-1].settimeout(20)
        assert clients[-1].recv(1) == b"a"


@pytest.mark.parametrize("kind, flags", [("user", ["-s", "session.parallel=yes"]), ("root", ["-s", "session.parallel=yes"]), ("user", []),
                                         ("user", ["-p", "python", "--live"]), ("user-landlock", ["-p", "python", "--live"])])
def test_sessions(make_caller, open_session, kind, flags, port):
    caller = make_caller(kind)
    session = open_session(caller, *flags, "--publish", f"{port + 1}:3000", "--publish", "auto")
    with serving(caller, "--session", session.id, port=3000):
        assert ask(caller, port + 1) == "hello|end"
    with serving(caller, "--session", session.id, port=port) as step:
        assert f"published the job's port {port} " in step.stderr.readline().decode()
        assert ask(caller, port) == "hello|end"


def test_session_with_a_taken_port_runs_no_step_until_it_is_free(user, open_session, port):
    session = open_session(user, "-s", "session.parallel=yes", "--publish", port)
    with socket.create_server(("127.0.0.1", port)):
        refused = session.sh("echo ran")
    assert (refused["exit"], refused["stdout"]) == (125, "") and "it is taken" in refused["message"]
    assert output_of(session.sh("echo ran")) == "ran"
    assert "network.publish" in session.sh("true", "--publish", "3000")["message"]


@pytest.mark.parametrize("flags", [["--warm"], ["-s", "run.preload=json"]])
def test_batch_starts_nothing_early_that_would_hold_the_port(user, port, flags):
    results, _ = batch(user, [{"code": "print(1)"}] * 3, "-q", "-j", "1", "-p", "python", "--publish", port, *flags)
    assert [result["stdout"] for result in results] == ["1\n"] * 3


def test_sbxrun_sh_keeps_a_background_server_published(user, port):
    project = user.mkdir("project")
    user.write("project/server.py", SERVER)
    profile = user.write("own.ini", f"[profile]\nextends = dev\n[network]\npublish = {port}:3000\n")
    (user.folder / "sbxrun-sh").symlink_to(user.binary)
    try:
        done = user.outside(user.folder / "sbxrun-sh", "-c", "python3 server.py 127.0.0.1 3000 >/dev/null 2>&1 &", cwd=project,
                            env={"SBXRUN_PROFILE": str(profile)})
        assert done.returncode == 0, done.stderr
        assert wait_until(lambda: ask(user, port)) == "hello|end"
    finally:
        user.run("--forget", "-w", project)
    assert ask(user, port) == ""


@pytest.mark.parametrize("kind, session_flags", [("user", None), ("user-landlock", None), ("user", ["-s", "session.parallel=yes"]),
                                                 ("user", ["-p", "python", "--live"])])
def test_stopped_job_with_an_unpublished_port_gets_a_hint(make_caller, open_session, kind, session_flags):
    caller = make_caller(kind)
    flags = ["--session", open_session(caller, *session_flags).id] if session_flags else ["-t", "60"]
    with serving(caller, *flags, "--result", "result", port=3000):
        pass
    assert "add --publish 3000" in json.loads((caller.folder / "result").read_text())["hints"][0]


@pytest.mark.parametrize("flags, words", [
    *((["--publish", value], "write PORT, HOSTPORT:PORT or auto")
      for value in ("0", "65536", "a", "3000:", ":3000", "0.0.0.0:3000", "1:2:3", "+3000", "3000-3010")),
    (["--publish", "80"], "below 1024"), (["--publish", "3000", "--publish", "3000:4000"], "both 3000 and 4000"),
    (["--publish", "5432", "-s", "network.allow_internal=localhost:5432"], "also in network.allow_internal"),
    ([f"--publish={20000 + i}" for i in range(65)], "at most 64"),
    *((["--publish", "3000", "--isolation", name], f"{name} does not offer --publish") for name in ("gvisor", "microvm"))])
def test_refusals(user, flags, words):
    done = user.run(*flags, "-x", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "") and words in done.stderr
