"""Warm starts: jobs that are forks of one started interpreter. The tests of walls and limits also run warm."""
import json
import os
import shutil
import signal
import sysconfig
import time
from pathlib import Path

import pytest

from cgroup_guest import AS_USER, IN_DELEGATED, Guest
from harness import (PYTHON, FilteredCaller, Server, WarmCaller, as_line, descendants, is_alive, output_of, quoted, status_field, tree,
                     wait_until)

pytestmark = pytest.mark.runtimes

IS_WARM = "import sys; print('colorsys' in sys.modules and 'ctypes' in sys.modules)"
FLAGS = ["--batch", "--warm", "-t", "30", "-p", "python", "-s", "run.preload=colorsys"]


def warm_server(caller, *flags):
    return Server(caller, *FLAGS, "-j", "1", *flags)


def warm_batch(caller, requests, *flags):
    done = caller.run(*FLAGS, *flags, input=b"".join(map(as_line, requests)))
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr.decode()


def template_processes(server):
    """The template's worker, its PID 1 and its interpreter, while no job runs."""
    return wait_until(lambda: len(found := descendants(server.process.pid)) == 3 and found)


def test_exit_status_is_the_interpreters(user):
    statuses = {
        "import sys; sys.exit(3)": 3, "raise SystemExit('why')": 1, "exit(256)": 0, "exit(-1)": 255, "assert False": 1, "": 0,
        "import unittest\nclass T(unittest.TestCase):\n    def test(self): self.fail()\nunittest.main()": 1,
        "import argparse; argparse.ArgumentParser().parse_args(['-x'])": 2,
        "globals().pop('__file__'), globals().pop('__cached__', None); exit(4)": 4,
        "import sys; sys.excepthook = lambda *_: (vars(sys).pop('last_value'), exit(5)); 1 / 0": 5,
        "import atexit, sys; atexit.register(vars(sys).pop, 'last_value'); 1 / 0": 1,
        "import sys; sys.stdout = open('/dev/full', 'w'); print(1)": 120,
        "import atexit, os; sys.stdout.reconfigure(write_through=False); atexit.register(print, 1); os.close(1)": 120,
        "import atexit; atexit.register(setattr, sys, 'stdout', open('/dev/full', 'w')); atexit.register(exit, 9)": 0,
        "def f(*_): raise OSError\nsys.setprofile(lambda _, event, __: event == 'return' and f())": 1,
        "try: exit(6)\nfinally: pass": 6,
    }
    results, said = warm_batch(user, [{"code": f"{IS_WARM}\n{code}"} for code in statuses])
    assert dict(zip(statuses, (result["exit_code"] for result in results))) == statuses
    assert {result["stdout"] for result in results} == {"True\n"} and said == ""


@pytest.mark.parametrize("code", [
    "import os, sys; print(__name__, __file__, sorted(globals()), sys.argv, sys.orig_argv, sys.path, os.environ, sys.flags,"
    " os.listdir('/proc/self/fd'), os.listdir(), input(), sys.modules.get('sitecustomize'), os.getppid(), os.umask(0))",
    "import inspect, os; print(len(inspect.stack()), os.getpgrp() == os.getpid(), os.getcwd(), len(os.sched_getaffinity(0)))",
    "print(open('/proc/self/limits').read(), [line for line in open('/proc/self/status')"
    " if line.startswith(('Cap', 'Sig', 'Uid', 'Gid', 'NoNew', 'THP')) and not line.startswith('SigQ')])",
    "def f(): 1 / 0\nf()", "def (", "exit(7)", "exit('why')", "raise KeyboardInterrupt", "import os; os.abort()",
    "import sys; globals().clear(); __import__('sys').exit(3)", "import sys; sys.last_value = 1",
    "import atexit; atexit.register(print, 'bye'); exit(7)",
    "def f():\n    try: yield\n    finally: print('closed')\ng = f(); next(g); exit(2)",
    "import threading, time; threading.Thread(target=lambda: (time.sleep(0.1), print('late'))).start()",
    "import threading, time; threading.Thread(target=time.sleep, args=[99], daemon=True).start()",
    "import signal, time; signal.signal(signal.SIGALRM, lambda *_: exit(4)); signal.setitimer(0, 0.05); time.sleep(9)",
    "f = open(1, 'w', closefd=False); f.write('left open')",
    "import colorsys; colorsys.f = open(1, 'w', closefd=False); colorsys.f.write('left in a module')",
    "import io, sys; sys.stdout = io.TextIOWrapper(open(1, 'wb', closefd=False)); print('replaced')",
    "import os, sys; sys.stdout = open(1, 'w', closefd=False); print('lost'); os.close(1)",
    "class A:\n    def __del__(self): print('finalized', name)\nname = 'a'; a = A(); a.cycle = a",
    "import colorsys\nclass A:\n    def __del__(self): print('finalized')\na = A(); colorsys.kept = A",
    "import ctypes; ctypes.CDLL(None).printf(b'from C')",
    "open('mine.py', 'w').write('print(1)'); import mine",
    "import os; os.system('python3 -c \"print(1)\"')", "import ctypes; print(ctypes.CDLL(None).unshare(0x10000000))",
    "import multiprocessing as m\nif __name__ == '__main__': print([m.get_context(k).Pool(1).map(abs, [-1]) for k in ('fork', 'spawn')])",
])
def test_job_cannot_tell(user, code):
    request = {"code": code, "args": ["a b", "", "é"], "stdin": "typed\n"}
    cold = json.loads(user.run("--batch", "-t", "30", "-p", "python", input=json.dumps(request)).stdout)
    (probe, warm), said = warm_batch(user, [{"code": IS_WARM}, request])
    ignored = {"id": None, "line": None, "usage": None}
    assert (output_of(probe), said) == ("True", "")
    assert {**warm, **ignored} == {**cold, **ignored}


def test_nothing_crosses_between_forks(caller):
    code = ("import sys; assert 'numpy.random' in sys.modules, 'not a fork'\n"
            "import colorsys, numpy, os, random\n"
            "folders = '/job', '/tmp', '/dev/shm', '/out', os.environ['HOME']\n"
            "print(hasattr(colorsys, 'mark'), any(os.path.exists(f'{folder}/mark') for folder in folders), os.listdir('/proc/self/fd'))\n"
            "print(random.random(), numpy.random.rand())\n"
            "print(numpy.linalg.inv(numpy.eye(300) @ numpy.eye(300)).sum(), sum(map(str.isdigit, os.listdir('/proc'))))\n"
            "colorsys.mark = [open(f'{folder}/mark', 'w') for folder in folders]")
    results, said = warm_batch(caller, [{"code": code}] * 2, "-s", "run.preload=numpy.random", "-s", "run.preload=random")
    first, second = (output_of(result).splitlines() for result in results)
    assert first[0] == second[0] == "False False ['0', '1', '2', '3']" and first[2] == second[2] == "300.0 2"
    assert not set(first[1].split()) & set(second[1].split()) and said == ""


def test_jobs_share_no_namespace_with_each_other_or_the_template(caller):
    with warm_server(caller, "-j", "2") as server:
        server.ask({"code": "1"})
        template = template_processes(server)[2]
        for _ in range(2):
            server.send({"code": "import signal; open('/proc/self/comm'); signal.pause()"})
        jobs = wait_until(lambda: len(found := [pid for pid in descendants(server.process.pid) if is_job(pid)]) == 2 and found)
        for kind in "user", "mnt", "pid", "net", "ipc", "uts", "cgroup":
            assert len({os.readlink(f"/proc/{pid}/ns/{kind}") for pid in ["self", template, *jobs]}) == 4
        assert len({status_field(pid, "Uid")[0] for pid in ["self", template, *jobs]}) == (4 if caller.uid == 0 else 1 + (os.getuid() == 0))
        for pid in jobs:
            os.kill(pid, signal.SIGKILL)


def is_job(pid):
    """Whether it is a fork that has been given its job."""
    try:
        return len(status_field(pid, "NSpid")) == len(status_field("self", "NSpid")) + 2 and len(os.listdir(f"/proc/{pid}/fd")) == 3
    except OSError:
        return False


def test_template_is_sandboxed(caller):
    secret = caller.write("secret")
    caller.write("probe.py", "import ctypes, os\n"
                 f"seen = os.path.exists('{secret}'), ctypes.CDLL(None).unshare(0x10000000), os.access('/usr', os.W_OK)")
    with warm_server(caller, "-i", "probe.py", "-s", "run.preload=probe") as server:
        assert output_of(server.ask({"code": "import probe; print(probe.seen)"})) == "(False, -1, False)"
        template = template_processes(server)[2]
        assert [status_field(template, name) for name in ("CapPrm", "CapBnd", "NoNewPrivs", "Seccomp")] == [
            ["0" * 16], ["0" * 16], ["1"], ["2"]]


def test_template_sees_no_request(caller):
    if os.getuid():
        pytest.skip("only root can read the template's memory")
    with warm_server(caller, "-e", "CONTROL=CONTROL_MARK") as server:
        output_of(server.ask({"code": "1 # CANARY", "args": ["CANARY"], "stdin": "CANARY"}))
        template, held = template_processes(server)[2], b""
        with open(f"/proc/{template}/mem", "rb", 0) as memory:
            for line in Path(f"/proc/{template}/maps").read_text().splitlines():
                start, end = (int(number, 16) for number in line.split()[0].split("-"))
                held += os.pread(memory.fileno(), end - start, start) if " rw" in line else b""
    assert (b"CONTROL_MARK" in held, b"CANARY" in held) == (True, False)


def test_limits_hold_without_an_exec(caller):
    results, _ = warm_batch(caller, [
        {"code": "a = bytearray(b'1') * (99 << 20)\nwhile True: pass"}, {"code": "while True: pass", "timeout": 0.3},
        {"code": "import os, time\nfor _ in range(40): os.fork() or time.sleep(9)"}, {"code": IS_WARM}],
        "-m", "64M", "-s", "limits.processes=8")
    assert [result["status"] for result in results] == ["memory", "timeout", "processes", "ok"]
    assert "KeyboardInterrupt" in results[1]["stderr"] and output_of(results[3]) == "True"


def test_template_is_paused_for_a_fraction_of_a_core_and_goes_on(user):
    user.write("busy.py", "import signal\nresumed = []\nsignal.signal(signal.SIGCONT, lambda *_: resumed.append(1))\n"
                          "while not resumed: pass")
    results, said = warm_batch(user, [{"code": IS_WARM}] * 3, "-i", "busy.py", "-s", "run.preload=busy", "-s", "limits.cpus=0.25")
    assert ([output_of(result) for result in results], said) == (["True"] * 3, "")


@pytest.mark.parametrize("change, check", [("os.open('/dev/null', os.O_RDONLY)", "descriptors"), ("os.chdir('/')", "root folder"),
                                           ("os.dup2(1, 2)", "descriptors")])
def test_fork_that_fails_a_check_gets_no_job(user, change, check):
    user.write("odd.py", f"import os\nos.register_at_fork(after_in_child=lambda: {change})")
    results, said = warm_batch(user, [{"code": IS_WARM}] * 4, "-j", "1", "-i", "odd.py", "-s", "run.preload=odd")
    assert [output_of(result) for result in results] == ["False"] * 4
    assert said.count("\n") == 1 and f"check of its {check}" in said


@pytest.mark.parametrize("module, why", [
    ("import mmap; kept = mmap.mmap(-1, 4096)", "shared memory"), ("kept = open('/dev/null')", "keeps a file open"),
    ("import threading, time; threading.Thread(target=time.sleep, args=[99], daemon=True).start()", "a thread"),
    ("import subprocess; kept = subprocess.Popen(['sleep', '99'])", "a process"), ("1 / 0", "ZeroDivisionError"),
    ("import os; os._exit(0)", "did not start"),
])
def test_module_that_cannot_be_forked_is_named_once(user, module, why):
    user.write("odd.py", module)
    results, said = warm_batch(user, [{"code": IS_WARM}] * 3, "-i", "odd.py", "-s", "run.preload=odd")
    assert [result["stdout"] for result in results] == ["False\n"] * 3
    assert said.count("run.warm") == 1 and why in said


def test_other_runtimes_say_so_once(user):
    done = user.run("--batch", "--warm", "-p", "sh", input='{"code": "echo 1"}\n' * 2)
    assert [json.loads(line)["stdout"] for line in done.stdout.splitlines()] == ["1\n"] * 2
    assert done.stderr.count("\n") == 1 and "only Python" in done.stderr


def test_requests_own_settings(user):
    results, said = warm_batch(user, [{"code": IS_WARM + "\nwhile True: pass", "cpu_time": 0.2},
                                      {"code": IS_WARM, "env": {"PYTHONHASHSEED": "1"}},
                                      {"code": IS_WARM, "cases": [{}]}, {"code": IS_WARM}])
    assert [(result["status"], result.get("cases", [result])[0]["stdout"]) for result in results] == [
        ("cpu_time", "True\n"), ("ok", "False\n"), ("ok", "True\n"), ("ok", "True\n")]
    assert said.count("\n") == 1


def test_each_case_is_a_fork_with_its_own_input(user):
    code = IS_WARM + "; import os; print(sys.argv[1:], input(), os.path.exists('left')); open('left', 'w')"
    cases = [{"args": [str(i)], "stdin": f"line {i}"} for i in range(3)]
    (forked, unfit), said = warm_batch(user, [{"code": code, "args": ["all"], "cases": cases},
                                              {"code": IS_WARM, "env": {"TZ": "UTC"}, "cases": [{}, {}]}])
    assert [case["stdout"] for case in forked["cases"]] == [f"True\n['all', '{i}'] line {i} False\n" for i in range(3)]
    assert [case["stdout"] for case in unfit["cases"]] == ["False\n"] * 2
    assert not any("warm" in result for result in [forked, unfit, *forked["cases"], *unfit["cases"]])
    assert said.count("\n") == 1 and "started cold" in said


def test_requests_with_files(user):
    user.write("job.py", IS_WARM)
    user.write("data", "x")
    results, said = warm_batch(user, [{"code": "open('a'), open('data');" + IS_WARM, "files": {"a": ""}, "inputs": ["data"]},
                                      {"code": IS_WARM, "files": {"colorsys.py": ""}}, {"file": "job.py"}, {"code": IS_WARM}])
    assert [output_of(result) for result in results] == ["True", "False", "True", "True"]
    assert said.count("\n") == 1 and "started cold" in said


def cold_and_warm(caller, requests, *flags):
    done = caller.run("--batch", "-t", "30", "-p", "python", *flags, input=b"".join(map(as_line, requests)))
    warm, said = warm_batch(caller, requests, *flags)
    cold = map(json.loads, done.stdout.splitlines())
    return [[{**result, "id": None, "usage": None} for result in side] for side in (cold, warm)], said


def test_file_is_forked_and_cannot_tell(user):
    code = ("import inspect, sys, beside\n"
            "print(__file__, __loader__.path, sys.argv, getattr(sys, 'orig_argv', ''), sys.path[0], len(inspect.stack()))\n1 / 0")
    names = ["plain.py", "no suffix é", "folder/inner.py", "x" * 200 + ".py"]
    for name in names:
        user.write(name, code)
    user.write("beside.py"), user.write("folder/beside.py")
    (cold, warm), said = cold_and_warm(user, [{"file": name, "args": ["a"], "inputs": ["beside.py", "folder"]} for name in names])
    assert (warm, said) == (cold, "") and all("ZeroDivisionError" in result["stderr"] for result in warm)


def test_archive_and_file_beside_a_module_start_cold(user):
    user.write("app/__main__.py", IS_WARM)
    user.write("app/colorsys.py")
    user.outside(PYTHON, "-m", "zipapp", "app", "-o", "packed.py")
    results, _ = warm_batch(user, [{"file": "packed.py"}, {"file": "app/__main__.py", "inputs": ["app"]}])
    assert [output_of(result) for result in results] == ["False"] * 2


def test_variables_are_forked_and_reach_no_other_job(user):
    code = "import os; print(sorted(os.environ.items()), flush=True); os.system('echo $SEED')"
    requests = [{"code": code, "env": env} for env in ({"SEED": "é =1", "EMPTY": "", "USER": "other"}, {}, {"SEED": "2"})]
    (cold, warm), said = cold_and_warm(user, requests)
    assert (warm, said) == (cold, "") and "é =1\n" in warm[0]["stdout"]


@pytest.mark.parametrize("name, module", [
    ("PYTHONHASHSEED", ""), ("LD_BIND_NOW", ""), ("LC_ALL", ""), ("HOME", ""), ("MINE", "import os; os.getenv('MINE')"),
    ("MINE", "import os; os.environb.get(b'MINE')"), ("MINE", "import os; dict(os.environ)"),
    ("MINE", "import ctypes; ctypes.CDLL(None).getenv(b'MINE')")])
def test_variable_that_was_read_at_the_start_is_not_forked(user, name, module):
    user.write("reader.py", module)
    requests = [{"code": IS_WARM, "env": {name: "1"}}, {"code": IS_WARM}]
    results, said = warm_batch(user, requests, "-i", "reader.py", "-s", "run.preload=reader")
    assert [output_of(result) for result in results] == ["False", "True"] and f"it sets '{name}'" in said


@pytest.mark.parametrize("victim", [0, 1, 2], ids=["worker", "init", "interpreter"])
@pytest.mark.slow
def test_dead_template_is_replaced(caller, victim):
    with warm_server(caller) as server:
        for _ in range(4):
            assert output_of(server.ask({"code": IS_WARM})) == "True"
            processes = template_processes(server)
            os.kill(processes[victim], signal.SIGKILL)
            wait_until(lambda: not is_alive(processes[2]))
            assert output_of(server.ask({"code": IS_WARM})) == "False"
            assert output_of(server.ask({"code": IS_WARM})) == "True"
            wait_until(lambda: not is_alive(processes[0]))
    assert server.stderr == ""


@pytest.mark.parametrize("victim", [0, 1, 2], ids=["worker", "init", "interpreter"])
def test_running_request_outlives_its_template(caller, victim):
    with warm_server(caller) as server:
        server.ask({"code": "1"})
        processes = template_processes(server)
        server.send({"code": "import time; time.sleep(0.5); print(input())", "stdin": "done"})
        wait_until(lambda: any(map(is_job, descendants(server.process.pid))))
        os.kill(processes[victim], signal.SIGKILL)
        assert output_of(server.receive()) == "done"


def test_changed_input_replaces_the_template(caller):
    code = "import mine; print(mine.value, end=' ');" + IS_WARM
    caller.write("mine.py", "value = 'old'")
    with warm_server(caller, "-i", "mine.py", "-s", "run.preload=mine") as server:
        assert output_of(server.ask({"code": code})) == "old True"
        caller.write("mine.py", "value = 'new'")
        assert [output_of(server.ask({"code": code})) for _ in range(2)] == ["new False", "new True"]


def test_output_and_log(caller):
    code = "f = open('/out/a', 'w'); f.write('1');" + IS_WARM
    (result,), _ = warm_batch(caller, [{"id": "x", "code": code}], "-o", "results", "--log", "log", "-s", "run.preload=this")
    start, end = map(json.loads, next((caller.folder / "log").iterdir()).read_text().splitlines())
    assert (result["stdout"], start["job"]["code"], start["id"], end["id"]) == ("True\n", code, result["id"], result["id"])
    assert tree(caller.folder / "results") == {"x": None, "x/a": b"1"}


def test_work_tree_layer_and_display(caller):
    caller.write("tree/a", "1")
    caller.write("layer/b", "2")
    code = "open('a', 'a').write('x'), open('/l/b', 'a').write('y'); open('a').read() + open('/l/b').read()"
    result = WarmCaller(caller).python(code, "-C", "tree", "-s", "mounts.layer=layer -> /l", "-s", "run.display=yes")
    assert (result["status"], result["value"]) == ("ok", "'1x2y'"), result


@pytest.mark.slow
def test_each_result_is_its_requests(user):
    results, said = warm_batch(user, [{"code": f"import sys; print({i}, sys.argv[1], input(), 'colorsys' in sys.modules)",
                                       "args": [str(i)], "stdin": str(i)} for i in range(200)], "-j", "8")
    assert [output_of(result) for result in results] == [f"{i} {i} {i} True" for i in range(200)] and said == ""


def test_idle_template_uses_no_cpu_and_ends_with_sbxrun(caller):
    with warm_server(caller) as server:
        server.ask({"code": "1"})
        processes = template_processes(server)
        time.sleep(0.1)
        before = [Path(f"/proc/{pid}/schedstat").read_text() for pid in processes]
        time.sleep(0.3)
        assert before == [Path(f"/proc/{pid}/schedstat").read_text() for pid in processes]
        server.process.kill()
        wait_until(lambda: not any(map(is_alive, processes)))


def test_mcp(user):
    with Server(user, "--mcp", "--warm", "-p", "python", "-s", "run.preload=colorsys") as server:
        server.ask({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-06-18"}})
        for number in 1, 2:
            reply = server.ask({"jsonrpc": "2.0", "id": number, "method": "tools/call",
                                "params": {"name": "run_code", "arguments": {"code": IS_WARM}}})
            assert "True" in reply["result"]["content"][0]["text"], reply
    assert server.stderr == ""


def test_proxy_and_a_taken_listener(caller):
    code = "import socket; socket.create_connection(('127.0.0.1', 888));" + IS_WARM
    assert output_of(WarmCaller(caller).python(code, "-s", "network.allow=a.test:443")) == "True"
    code = "import ctypes; print(ctypes.CDLL(None).setns(-1, 0), end=' ');" + IS_WARM
    (result,), said = warm_batch(FilteredCaller(caller, "listener"), [{"code": code}])
    assert (output_of(result), said) == ("-1 True", "")


@pytest.mark.slow
@pytest.mark.xdist_group("guest")
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the guest is x86-64")
def test_fork_is_in_the_jobs_cgroup(binary, tmp_path):
    library = Path(sysconfig.get_path("stdlib"))
    extension = next(library.glob("lib-dynload/_ctypes.*"))
    copy = tmp_path / "root" / library.relative_to("/")
    for name in "ctypes", "encodings":
        shutil.copytree(library / name, copy / name)
    (copy / "lib-dynload").mkdir()
    for name in "os.py", "struct.py", "types.py", "colorsys.py", extension.relative_to(library):
        shutil.copy(library / name, copy / name)
    requests = "".join(json.dumps({"code": f"{IS_WARM}; print(open('/proc/self/cgroup').read(), end='')\n{code}"}) + "\n" for code in [
        "", "a = bytearray(b'1') * (99 << 20)", "import os, time\nfor _ in range(20): os.fork() or time.sleep(60)"])
    flags = quoted(*FLAGS, "-j", "1", "-t", "60", "-m", "48M", "-s", "limits.processes=8")
    guest = Guest(tmp_path, [binary, PYTHON, extension])
    try:
        for prefix, command in ("", "sbxrun -s limits.cgroup=/sys/fs/cgroup/admin"), (IN_DELEGATED, f"{AS_USER} sbxrun"):
            printed, _ = guest.shell(f"printf %s {quoted(requests)} > requests; {prefix} {command} {flags} < requests 2>&1 | cat")
            assert "sbxrun: " not in printed, printed
            assert [(result["status"], result["stdout"], result["enforced_by"]["memory"]) for result in map(
                json.loads, printed.splitlines())] == [(status, "True\n0::/\n", "cgroup") for status in ("ok", "memory", "processes")]
    finally:
        guest.stop()
