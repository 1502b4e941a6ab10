"""Many runs at once, of every kind and verdict. At full size they add up to 20,000."""
import concurrent.futures
import contextlib
import json
import os
import random
from pathlib import Path

import pytest

import images
from harness import PYTHON, REPO, Server, descendants, output_of, tree, wait_until
from ports import ASK_UNTIL_ANSWERED, free_port
from repository import make_repository, outside
from scenes import WITH_LAYER
from stress import scaled
from undo import UndoProject

# One at a time, or their load would add up, and other tests' jobs would pass their timeouts.
pytestmark = [pytest.mark.soak, pytest.mark.xdist_group("wide")]
SLOW_CALLERS = pytest.mark.parametrize("caller", [pytest.param("root", marks=pytest.mark.slow), "user"], indirect=True)
LIMITS = ["-m", "24M", "-s", "limits.processes=8", "-s", "limits.stream=1M", "-s", "limits.disk=8M", "-t", "100"]
HOG_WORDS = {"ok": "memory 2 disk 1", "timeout": "sleep 90000", "memory": "memory 64 sleep 90000", "disk": "disk 9",
             "processes": "children 16 sleep 90000", "stream": "print 4", "cpu_time": "spin 90000"}
TIMES = {"timeout": {"timeout": "50ms"}, "cpu_time": {"cpu_time": "20ms"}}


def mixture(caller, full, least, kinds=HOG_WORDS):
    """Each kind at least once. Each of two callers runs `full`."""
    chance = random.Random(caller.uid + full)
    chosen = [*kinds, *chance.choices(list(kinds), k=max(scaled(full, least) - len(kinds), 0))]
    return chance.sample(chosen, len(chosen))


@pytest.fixture
def assert_verdicts(record_property):
    def check(kinds, results):
        record_property("mixed runs", len(kinds))
        wrong = [(kind, result["status"], result["message"], result["stderr"])
                 for kind, result in zip(kinds, results) if kind != result["status"]]
        assert not wrong and len(results) == len(kinds), f"{len(wrong)} wrong: {wrong[:5]}"

    return check


def in_parallel(function, items, width=16):
    with concurrent.futures.ThreadPoolExecutor(width) as pool:
        return list(pool.map(function, items))


def ask_all(server, requests):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.map(server.send, requests)
        return [server.receive() for _ in requests]


def limits_for(kind):
    return [*LIMITS, *(f"--set=limits.{key}={value}" for key, value in TIMES.get(kind, {}).items())]


def test_single_runs(caller, survivors, assert_verdicts):
    caller.env["TMPDIR"] = str(caller.folder)
    kinds = mixture(caller, 1900, 32)
    assert_verdicts(kinds, in_parallel(lambda kind: caller.hog(HOG_WORDS[kind], *limits_for(kind)), kinds, 32))
    assert not survivors() and not tree(caller.folder)


@SLOW_CALLERS
def test_images(caller, survivors, assert_verdicts):
    """The first runs of each image find it not yet unpacked, all at the same time."""
    hog = images.file("bin/hog", Path(caller.binary).with_name("hog").read_bytes(), 0o755)
    layers = [[images.busybox(), [hog, images.file("name", str(number))]] for number in range(2)]
    roots = [images.oci_layout(caller.folder / "layout", layers[0]), images.docker_archive(caller.folder / "image.tar", layers[1])]
    kinds = mixture(caller, 200, 14)

    def run(number):
        kind = kinds[number]
        return caller.result("--root", roots[number % 2], *limits_for(kind), "-x", "sh", "-c",
                             f"grep -qx {number % 2} /name && exec hog {HOG_WORDS[kind]}")

    assert_verdicts(kinds, in_parallel(run, range(len(kinds))))
    assert not survivors()


def hog_batch(caller, kinds, assert_verdicts, check_server):
    hog = Path(caller.binary).with_name("hog")
    caller.write("p.ini", f"[run]\ninterpreter = sh -c 'exec {hog} \"$@\"'\n[mounts]\nread_only = {hog}\n")
    with Server(caller, "--batch", "-j", "32", "-p", "p.ini", *LIMITS) as server:
        server.ask({"code": ""})
        before = wait_until(lambda: check_server(server))
        assert_verdicts(kinds, ask_all(server, [{"code": "", "args": HOG_WORDS[kind].split(), **TIMES.get(kind, {})} for kind in kinds]))
        wait_until(lambda: check_server(server) == before)
    assert list(tree(caller.folder)) == ["p.ini"]


def test_batch(caller, survivors, assert_verdicts):
    hog_batch(caller, mixture(caller, 2050, 32), assert_verdicts,
              lambda server: survivors() == [server.process.pid] and os.listdir(f"/proc/{server.process.pid}/fd"))


@pytest.mark.parametrize("caller", [pytest.param("root-landlock", marks=pytest.mark.slow), "user-landlock"], indirect=True)
def test_landlock(caller, survivors, assert_verdicts):
    hog_batch(caller, mixture(caller, 1000, 14), assert_verdicts,
              lambda server: not list(caller.temporary.glob("*/*"))
              and set(survivors()) == {server.process.pid, *descendants(server.process.pid)[:1]})


@SLOW_CALLERS
def test_warm_forks(caller, survivors, assert_verdicts):
    codes = {"ok": "", "failed": "exit(3)", "signaled": "os.abort()", "timeout": "time.sleep(90)", "cpu_time": "while True: pass",
             "memory": "a = b'1' * (64 << 20); time.sleep(90)",
             "processes": "[os.fork() or time.sleep(90) for _ in range(16)]; time.sleep(90)",
             "stream": "print('1' * (4 << 20))", "disk": "open('a', 'wb').writelines([bytes(1 << 20)] * 9)"}
    echo = "import os, sys, time; print('colorsys' in sys.modules, sys.argv[1], input(), flush=True)\n"
    kinds = mixture(caller, 1500, 18, codes)
    with Server(caller, "--batch", "--warm", "-j", "16", "-p", "python", "-s", "run.preload=colorsys", *LIMITS) as server:
        results = ask_all(server, [{"code": echo + codes[kind], "args": [f"a{i}"], "stdin": f"i{i}", **TIMES.get(kind, {})}
                                   for i, kind in enumerate(kinds)])
    assert_verdicts(kinds, results)
    assert server.stderr == "" and not survivors()
    for i, (kind, result) in enumerate(zip(kinds, results)):
        line = f"True a{i} i{i}\n"
        assert result["stdout"].startswith(line) or kind in TIMES and line.startswith(result["stdout"]), result


@SLOW_CALLERS
def test_cases_of_compiled_jobs(caller, survivors, assert_verdicts):
    """All of a request's cases have the same limits, so none is stopped by a time limit."""
    kinds = mixture(caller, 1000, 10, sorted(HOG_WORDS.keys() - TIMES.keys()))
    code = "#define _GNU_SOURCE\n" + (REPO / "tests/support/hog.c").read_text()
    with Server(caller, "--batch", "-j", "8", "-p", "c", *LIMITS) as server:
        answers = ask_all(server, [{"code": code, "cases": [{"args": HOG_WORDS[kind].split()} for kind in kinds[at:at + 50]]}
                                   for at in range(0, len(kinds), 50)])
    assert_verdicts(kinds, [case for answer in answers for case in answer["cases"]])
    assert not survivors()


@SLOW_CALLERS
def test_compiled_jobs(caller, survivors, assert_verdicts):
    bodies = {"ok": "", "failed": "oops;", "signaled": "__builtin_trap();", "cpu_time": "for (;;);"}

    def run(item):
        number, kind = item
        result = caller.result("-t", "100", *["-s", "limits.cpu_time=20ms"] * (kind == "cpu_time"), "-p", "c", "-c",
                               f'int puts(const char *); int main(void) {{ puts("{number}"); {bodies[kind]} }}')
        assert (result["stage"], result["stdout"]) == (("build", "") if kind == "failed" else ("run", f"{number}\n")), result
        return result

    kinds = mixture(caller, 50, 4, bodies)
    assert_verdicts(kinds, in_parallel(run, enumerate(kinds), 4))
    assert not survivors()


@SLOW_CALLERS
def test_work_trees(caller, survivors, assert_verdicts):
    """Each run has a file of its own in one repository, so that runs apply their changes to it at the same time."""
    ways = [(source, way) for source in (["-C", "."], ["--staged"]) for way in ("--apply", "--diff", "--collect")]
    endings = {"ok": "", "failed": "exit 3", "stream": "yes"}
    kinds, width = mixture(caller, 250, 6, endings), 6
    repo = make_repository(caller, WITH_LAYER)

    def run(number):
        kind, (source, way), name = kinds[number], ways[number % len(ways)], f"file{number}"
        result = caller.result("-p", "ci", "-s", "limits.stream=64K", *source, way,
                               *{"--apply": [], "--diff": [f"../{name}"], "--collect": [name, "-o", f"../{name}"]}[way], "-x", "sh", "-ec",
                               f"test ! -e .env; cat node_modules/7; echo x > node_modules/7; rm node_modules/8; seq {number} >> {name}\n"
                               + endings[kind], cwd=repo)
        new = "old\n" + "".join(f"{i + 1}\n" for i in range(number))
        assert (repo / name).read_text() == (new if way == "--apply" and kind != "stream" else "old\n"), result
        if way == "--diff":
            patch = (caller.folder / name).read_text().splitlines(True)
            assert [line[1:] for line in patch[5:]] == new.splitlines(True) * bool(number), result
        if way == "--collect":
            assert (caller.folder / name / name).read_text() == new, result
        return result

    results, layer = [], tree(repo / "node_modules")
    for at in range(0, len(kinds), width):
        numbers = range(at, min(at + width, len(kinds)))
        outside(caller, f"rm -f file*; for i in {' '.join(map(str, numbers))}; do echo old > file$i; done; git add -A")
        results += in_parallel(run, numbers, width)
    assert_verdicts(kinds, results)
    assert tree(repo / "node_modules") == layer and not list(repo.glob(".sbxrun-*")) and not survivors()


@SLOW_CALLERS
def test_work_in_place_and_undo(caller, survivors, assert_verdicts):
    """However a job ended, one --undo gives back the tree."""
    hog, width = Path(caller.binary).with_name("hog"), 4
    projects = [UndoProject(caller, {"old/a": "a"}, f"project{lane}") for lane in range(width)]
    kinds = mixture(caller, 150, 8)

    def run(lane, kind):
        project, before = projects[lane], projects[lane].picture()
        # What it adds to the project is counted apart from /tmp.
        result = project.sh(f"echo x >> README; rm -r old; mkdir new; exec {hog} {HOG_WORDS[kind].replace('disk 9', 'disk 20')}",
                            "-s", f"mounts.read_only={hog}", *limits_for(kind))
        if project.picture() != before:
            project.undo()
        else:
            assert kind in TIMES, result
        project.check(before)
        return result

    lanes = [kinds[lane::width] for lane in range(width)]
    assert_verdicts(sum(lanes, []), sum(in_parallel(lambda lane: [run(lane, kind) for kind in lanes[lane]], range(width)), []))
    wait_until(lambda: not survivors())


@SLOW_CALLERS
def test_parallel_steps(caller, survivors, assert_verdicts, open_session):
    """No step passes a limit of the whole session, since that would end the others."""
    endings = {"ok": "", "failed": "exit 3", "signaled": "kill -USR1 $$", "timeout": "sleep 90"}
    session = open_session(caller, "-p", "sh", "-s", "session.parallel=yes", "-s", "session.max_steps=9999", "-s", "limits.processes=99")
    kinds = mixture(caller, 400, 8, endings)

    def run(number):
        kind = kinds[number]
        result = session.step(*["-t", "50ms"] * (kind == "timeout"), "-c", f"cat; {endings[kind]}", input=str(number))
        assert result["stdout"] in [str(number), *[""] * (kind == "timeout")] and not result["state_lost"], result
        return result

    assert_verdicts(kinds, in_parallel(run, range(len(kinds)), 8))
    assert caller.run("--close", session.id).returncode == 0
    wait_until(lambda: not survivors())


@SLOW_CALLERS
def test_terminal_and_ports(caller, survivors, assert_verdicts):
    """Each job answers a client with what was typed at its terminal. So none has a time limit, which could come before that."""
    hog, kinds = Path(caller.binary).with_name("hog"), mixture(caller, 200, 5, sorted(HOG_WORDS.keys() - TIMES.keys()))
    code = ("import os, socket, sys; print('ready', flush=True); typed = input().encode()\n"
            "client = socket.create_server(('127.0.0.1', 3000)).accept()[0]; client.sendall(client.recv(1) + typed); client.shutdown(1)\n"
            f"client.recv(1); os.execv('{hog}', sys.argv)")
    ports = [free_port()]
    ports.append(free_port(ports[0] + 1))

    def run(number):
        master, slave = (open(fd, "r+b", buffering=0) for fd in os.openpty())
        port = ports[number % 2]
        with master, caller.start_outside("setsid", "-c", caller.binary, "-qT", f"--publish={port}:3000", f"--result=result{port}",
                                          "-s", f"mounts.read_only={hog}", *LIMITS, "-x", PYTHON, "-ISc", code,
                                          *HOG_WORDS[kinds[number]].split(), stdin=slave, stdout=slave, stderr=slave):
            slave.close()
            assert master.readline().strip() == b"ready"
            master.write(b"%d\r" % number)
            assert caller.outside(PYTHON, "-ISc", ASK_UNTIL_ANSWERED, port).stdout == f"?{number}"
            with contextlib.suppress(OSError):  # EIO is the end
                master.read()
        return json.loads((caller.folder / f"result{port}").read_text())

    results = [result for at in range(0, len(kinds), 2) for result in in_parallel(run, range(len(kinds))[at:at + 2])]
    assert_verdicts(kinds, results)
    assert not survivors()


LIVE_STEPS = {
    "shell": ("n=0", "n=$((n + 1)); echo $n; cat", {"ok": "", "failed": "false", "timeout": "sleep 90"}),
    "notebook": ("import sys, time; n = 0", "n += 1; print(n); print(end=sys.stdin.read())",
                 {"ok": "", "failed": "1 / 0", "timeout": "time.sleep(90)"}),
    "node": ("n = 0", "console.log(++n); void process.stdout.write(require('fs').readFileSync(0))",
             {"ok": "", "failed": "null.a", "timeout": "await new Promise(() => {})"}),
}


@SLOW_CALLERS
def test_live_steps(caller, survivors, assert_verdicts, open_session):
    """A step that times out is not counted by the interpreter, since it may be stopped before it has begun."""
    def run_steps(profile):
        first, count, endings = LIVE_STEPS[profile]
        session = open_session(caller, "--live", "-p", profile, "-s", "limits.stdout=1M", "-s", "session.max_steps=9999")
        chance = random.Random(profile)
        kinds, results, counted = mixture(caller, 434, 6, [*endings, *["ok"] * 3]), [], 0
        output_of(session.step("-c", first))
        for kind in kinds:
            given = chance.randbytes(chance.choice([0, 9, 50000])).hex()
            flags, code = (["-t", "50ms"], endings[kind]) if kind == "timeout" else ([], f"{count}\n{endings[kind]}")
            results.append(session.step(*flags, "-c", code, input=given))
            counted += kind != "timeout"
            assert not results[-1]["state_lost"] and results[-1]["stdout"] == f"{counted}\n{given}" * (kind != "timeout"), results[-1]
        assert caller.run("--close", session.id).returncode == 0
        return kinds, results

    assert_verdicts(*(sum(lists, []) for lists in zip(*in_parallel(run_steps, LIVE_STEPS))))
    wait_until(lambda: not survivors())


def test_many_mounts_inputs_and_outputs(caller):
    """tests/bench/many.py measures how the time and the memory grow."""
    mounts = [f"read_only = {caller.write(f'm/{i}', 'm')} -> /m/{i}" for i in range(300)]
    caller.write("p.ini", "\n".join(["[output]\nmax_files = 2560\n[mounts]", *mounts, "[env]", *(f"V{i} = {i}" for i in range(1000))]))
    inputs = [word for i in range(1000) for word in ("-i", caller.write(f"i/{i}", "i").relative_to(caller.folder))]
    job = "cat /m/* i/* | wc -c; echo $V999; cd /out; touch $(seq 2560)"
    result = caller.result("-t", "60", "-p", "p.ini", "-o", "results", *inputs, "-x", "sh", "-c", job)
    assert output_of(result) == "1300\n999" and len(result["files"]) == 2560
