"""Standbys: sandboxes that start and import the modules in run.preload before their job arrives."""
import json
import os
import signal
import time
from pathlib import Path

import pytest

from harness import Server, descendants, is_alive, output_of, tree, wait_until

pytestmark = pytest.mark.runtimes

MODULES = {"python": "decimal", "node": "zlib"}
IS_WARM = {"python": "import sys; print('decimal' in sys.modules)",
           "node": "console.log(process.moduleLoadList.includes('NativeModule zlib') ? 'True' : 'False')"}


def batch_with_preload(caller, language, *flags):
    return Server(caller, "--batch", "-j", "1", "-t", "30", "-p", language, "-s", f"run.preload={MODULES[language]}", *flags)


def ask_when_ready(server, **request):
    wait_until(server.standby_pids)
    return server.ask(request)


@pytest.mark.parametrize("language, code", [
    ("python", "import os, sys; print(__name__, __file__, sorted(globals()), sys.argv, sys.orig_argv, sys.path, os.environ, sys.flags,"
               " os.listdir('/proc/self/fd'), os.listdir(), input(), sys.modules.get('sitecustomize'))"),
    ("python", "def f(): 1 / 0\nf()"), ("python", "def ("), ("python", "import atexit; atexit.register(print, 'bye'); exit(7)"),
    ("python", "class A:\n    def __del__(self): print('finalized', name)\nname = 'a'; a = A(); a.cycle = a"),
    ("python", "def g(): pass\nf = open(1, 'w', closefd=False); f.write('left open')"),
    ("python", "import sys; print('ctypes' in sys.modules); import ctypes; ctypes.CDLL(None).puts(ctypes.c_char_p(b'from C'))"),
    ("python", "import os; os.abort()"), ("python", "import os; os.system('python3 -c \"print(1)\"')"),
    ("python", "import multiprocessing as m\nif __name__ == '__main__': print(m.get_context('spawn').Pool(1).map(abs, [-1]))"),
    ("node", "console.log(require.main === module, __filename, process.argv, process.execArgv, process.env, require('fs').readFileSync(0),"
             " require('v8').getHeapStatistics().heap_size_limit)"),
    ("node", "function f() { null.a }\nf()"), ("node", "process.exitCode = 7; setTimeout(() => console.log('late'), 10)"),
    ("node", "new (require('worker_threads').Worker)('console.log(1)', {eval: true})"),
])
def test_job_behaves_the_same_in_a_standby(caller, language, code):
    request = {"code": code, "args": ["a b", "", "é"], "stdin": "typed\n"}
    cold = json.loads(caller.run("--batch", "-t", "30", "-p", language, input=json.dumps(request)).stdout)
    with batch_with_preload(caller, language) as server:
        assert output_of(ask_when_ready(server, code=IS_WARM[language])) == "True"
        warm = ask_when_ready(server, **request)
    ignored = {"id": None, "line": None, "usage": None}
    assert {**warm, **ignored} == {**cold, **ignored}


@pytest.mark.parametrize("module, code", [
    ("file = open(1, 'w', closefd=False)", "mine.file.write('kept')"),
    ("", "mine.file = open(1, 'w', closefd=False); mine.file.write('kept')"),
    ("", "mine.Holder.hook = lambda: 0; file = open(1, 'w', closefd=False); file.write('kept')"),
    ("", "mine.Holder.one = type('A', (), {'__del__': lambda self, say=print: say('kept')})()")])
def test_what_a_preloaded_module_refers_to_is_finalized(user, module, code):
    user.write("mine.py", f"class Holder:\n    def method(self): pass\n{module}")
    with batch_with_preload(user, "python", "-i", "mine.py", "-s", "run.preload=mine") as server:
        assert output_of(ask_when_ready(server, code=f"import sys; mine = sys.modules['mine']; {code}")) == "kept"


def test_nothing_crosses_between_standbys(caller):
    code = ("import sys; assert 'numpy.random' in sys.modules, 'not a standby'\n"
            "import decimal, numpy, os, random\n"
            "print(hasattr(decimal, 'mark'), [os.path.exists(f'{folder}/mark') for folder in ('/job', '/tmp', '/dev/shm', '/out')])\n"
            "print(random.random(), numpy.random.rand(), hash('a'))\n"
            "decimal.mark = [open(f'{folder}/mark', 'w') for folder in ('/job', '/tmp', '/dev/shm', '/out')]")
    with batch_with_preload(caller, "python", "-s", "run.preload=numpy.random", "-s", "run.preload=random") as server:
        first, second = (output_of(ask_when_ready(server, code=code)).splitlines() for _ in range(2))
    assert first[0] == second[0] == "False [False, False, False, False]"
    assert not set(first[1].split()) & set(second[1].split())


def test_limits_hold_and_the_deadline_starts_with_the_job(caller):
    with batch_with_preload(caller, "python", "-t", "0.5", "-m", "64M") as server:
        wait_until(server.standby_pids)
        time.sleep(1.7)
        assert output_of(server.ask({"code": IS_WARM["python"]})) == "True"
        stuck = ask_when_ready(server, code="while True: pass")
        assert stuck["status"] == "timeout" and stuck["usage"]["wall_ms"] >= 500 and "KeyboardInterrupt" in stuck["stderr"]
        assert "after 100ms" in ask_when_ready(server, code="while True: pass", timeout=0.1)["message"]
    with batch_with_preload(caller, "python", "-t", "30", "-m", "64M") as server:
        assert ask_when_ready(server, code="a = bytearray(b'1') * (99 << 20)\nwhile True: pass")["status"] == "memory"


def test_idle_standbys_are_bounded_use_no_cpu_and_end_with_sbxrun(user):
    with batch_with_preload(user, "python", "-j", "50") as server:
        wait_until(lambda: len(server.standby_pids()) == 8)
        time.sleep(0.3)
        processes = descendants(server.process.pid)
        before = [Path(f"/proc/{pid}/schedstat").read_text() for pid in processes]
        time.sleep(0.3)
        assert len(processes) == 3 * 8 and before == [Path(f"/proc/{pid}/schedstat").read_text() for pid in processes]
        server.process.kill()
        wait_until(lambda: not any(map(is_alive, processes)))


@pytest.mark.parametrize("language, module, flags", [("python", "no_such_module", []), ("node", "no_such_module", []),
                                                     ("python", "pandas", ["-m", "16M"]),
                                                     ("python", "json", ["-s", "run.interpreter=python3 -I"])])
def test_failed_preload_is_named(user, language, module, flags):
    with batch_with_preload(user, language, "-s", f"run.preload={module}", *flags) as server:
        time.sleep(0.2)
        results = [server.ask({"code": "1"}) for _ in range(2)]
    assert all(result["status"] == "ok" and module in result["warnings"][0] for result in results)
    assert server.stderr.count(module + ":") == 1


def test_preload_needs_a_loader(user):
    done = user.run("--batch", "-p", "ruby", "-s", "run.preload=json")
    assert done.returncode == 125 and "run.loader" in done.stderr


def test_changed_input_own_files_and_a_dead_standby_get_a_fresh_sandbox(caller):
    caller.write("data/a", "old")
    code = "print(open('data/a').read(), end=' ');" + IS_WARM["python"]
    with batch_with_preload(caller, "python", "-i", "data") as server:
        assert output_of(ask_when_ready(server, code=code)) == "old True"
        wait_until(server.standby_pids)
        caller.write("data/a", "new")
        assert output_of(server.ask({"code": code})) == "new False"
        assert output_of(ask_when_ready(server, code="open('b');" + code, files={"b": ""})) == "new False"
        victim = wait_until(server.standby_pids)[0]
        os.kill(victim, signal.SIGKILL)
        wait_until(lambda: len(descendants(server.process.pid)) == 1)
        assert output_of(server.ask({"code": code})) == "new False"


@pytest.mark.parametrize("fields, is_warm", [({"env": {}, "inputs": [], "memory": None, "cpu_time": 9, "id": 1}, "True"),
                                             ({"env": {"A": "1"}}, "False"), ({"memory": "100M"}, "False")])
def test_only_a_request_that_leaves_the_sandbox_alone_gets_a_standby(user, fields, is_warm):
    with batch_with_preload(user, "python") as server:
        assert output_of(ask_when_ready(server, code=IS_WARM["python"], **fields)) == is_warm


def test_output_and_log_hold_nothing_from_the_preload(caller):
    code = "open('/out/a', 'w').write('1');" + IS_WARM["python"]
    with batch_with_preload(caller, "python", "-o", "results", "--log", "log", "-s", "run.preload=this") as server:
        result = ask_when_ready(server, id="x", code=code)
    start, end = map(json.loads, next((caller.folder / "log").iterdir()).read_text().splitlines())
    assert (result["stdout"], start["job"]["code"], start["id"], end["id"]) == ("True\n", code, result["id"], result["id"])
    assert tree(caller.folder / "results") == {"x": None, "x/a": b"1"}


@pytest.mark.parametrize("changed", ["token", "mounted"])
def test_changed_secret_or_mount_gets_a_fresh_sandbox(user, changed):
    for name in "token", "mounted", "new":
        user.write(name, name)
    user.write("p.ini", "[profile]\nextends = python\n[mounts]\nread_only = mounted -> /m\n[network]\nallow = a.test:443\n"
                        "[credential a]\nhost = a.test:443\nheader = A\nfrom_file = token\n")
    with batch_with_preload(user, "python", "-p", "p.ini") as server:
        assert output_of(ask_when_ready(server, code=IS_WARM["python"])) == "True"
        wait_until(server.standby_pids)
        os.rename(user.folder / "new", user.folder / changed)
        assert output_of(server.ask({"code": IS_WARM["python"]})) == "False"


def test_hidden_file_that_is_replaced_meanwhile_stays_hidden(caller):
    caller.write("conda/conda-meta/history")
    tool, hidden = caller.write("conda/bin/tool", "#!/bin/sh\n", 0o755), caller.write("conda/ssl/client.key", "first")
    code = f"print(repr(open('{hidden}').read()), end=' ');" + IS_WARM["python"]
    with batch_with_preload(caller, "python", "--tool", tool) as server:
        assert output_of(ask_when_ready(server, code=code)) == "'' True"
        wait_until(server.standby_pids)
        os.rename(caller.write("new", "second"), hidden)
        assert output_of(server.ask({"code": code})) == "'' False"
