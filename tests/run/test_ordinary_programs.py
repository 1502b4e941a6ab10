"""Ordinary programs in each language run in the sandbox as they do outside. The samples are in tests/jobs."""
import os
import re
import shutil
import subprocess

import pytest

from harness import PYTHON, REPO, output_of

JOBS = REPO / "tests/jobs"
SAMPLES = sorted(path.name for path in JOBS.iterdir()
                 if path.suffix != ".expected" and path.with_suffix(".expected").exists())
HIGH_LIMITS = ["-t", "600", "-m", "2G", "-s", "limits.processes=512", "-s", "limits.cpus=2"]


@pytest.mark.parametrize("name", SAMPLES)
def test_sample_job(caller, name):
    inputs = ["-i", "sales.xlsx", "-o", "results"] if name.startswith("xlsx") else []
    for needed in name, "sales.xlsx":
        caller.write(needed, (JOBS / needed).read_bytes(), mode=0o600)
    # The suite shares its cores, so the timeout is raised. All other limits are the defaults.
    done = caller.run("-t", "60", *inputs, name)
    assert (done.stdout, done.stderr, done.returncode) == ((JOBS / name).with_suffix(".expected").read_text(), "", 0)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.slow
def test_ordinary_job_reports_nothing_blocked(user, name):
    for needed in name, "sales.xlsx":
        shutil.copy(JOBS / needed, user.folder)
    result = user.result("-t", "60", "-s", "log.paths=on", "-i", "sales.xlsx", name)
    assert (result["status"], result["blocked"]) == ("ok", [])


@pytest.mark.parametrize("profile, code", [
    ("python", "print('before', end='')\nwhile True: pass"),
    ("node", "process.stdout.write('before'); for (;;);"),
    ("sh", "printf before; while :; do :; done"),
    ("ruby", "print 'before'; loop {}"),
    ("perl", "print 'before'; 1 while 1"),
    pytest.param("c", '#include <stdio.h>\nint main(void) { printf("before"); for (;;); }', marks=pytest.mark.slow),
    pytest.param("java", 'class A { public static void main(String[] a) { System.out.print("before"); for (;;); } }',
                 marks=pytest.mark.slow),
])
@pytest.mark.slow
def test_text_printed_before_a_kill_is_kept(user, profile, code):
    result = user.result("-p", profile, "-t", {"java": "10", "c": "5"}.get(profile, "2"), "-c", code)
    assert (result["status"], result["stdout"]) == ("timeout", "before")


@pytest.mark.runtimes
def test_node_loses_nothing_at_exit(user):
    done = user.shell("sbxrun -p node -c 'console.log(\"x\".repeat(1e6)); process.exit(0)' | (sleep .5; wc -c)")
    assert done.stdout.strip() == "1000001"


def test_job_can_open_a_pseudoterminal(caller):
    assert output_of(caller.python("import os; a, b = os.openpty(); print(os.isatty(b))")) == "True"


@pytest.mark.parametrize("module", ["tempfile", "sqlite3",
                                    *(pytest.param(name, marks=pytest.mark.slow) for name in ("subprocess", "threading", "signal"))])
def test_cpython_suite_passes_as_it_does_outside(make_caller, module):
    # Debian 12's package leaves out test_sqlite3, so another Python on PATH may stand in.
    python = next((python for python in (PYTHON, shutil.which("python3")) if subprocess.run(
        [python, "-c", f"import test.test_{module}"], capture_output=True).returncode == 0), None)
    if not python:
        pytest.skip(f"no Python on this machine has test_{module}")
    user = make_caller("user" if python == PYTHON or os.getuid() else "root")

    def failures(done):
        assert re.search(r"^Ran \d\d+ tests", done.stdout, re.M), done.stdout[-3000:] + done.stderr[-3000:]
        return set(re.findall(r"^(?:ERROR|FAIL): (\w+)", done.stdout, re.M))

    command = [python, "-m", "test", "-v", f"test_{module}"]
    inside = failures(user.run(*HIGH_LIMITS, "-x", *command, timeout=700))
    # Some of CPython's tests depend on timing, so only what fails twice counts.
    if inside:
        inside &= failures(user.run(*HIGH_LIMITS, "-x", *command, timeout=700))
    assert not inside or inside <= failures(user.outside(*command, timeout=700))
