"""The same jobs, walls and verdicts in each combination of isolation, workspace, lifetime and front end."""
import json
import os
import socket
from contextlib import ExitStack, contextmanager
from itertools import combinations, product
from pathlib import Path

import pytest

import images
from harness import PYTHON, ImageCaller, manual_page, output_of, tree
from matrix_drivers import Refusal, driving
from matrix_jobs import EMPTY_OUT, EXIT_STATUS, IMPORTS, JOBS, LIMITS
from matrix_table import AXES, EXCEPTIONS, REFUSED, RUNNING, covering, needs_engine, params, words_for

WALLS = Path(__file__).with_name("walls.py").read_text()
HAS_OVERLAY = tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 6)
PAIRWISE = covering(RUNNING)
WITHOUT_ENGINE = [cell for cell in RUNNING if not needs_engine(cell)]
WITH_IMAGE = [cell for cell in RUNNING if cell.isolation in ("namespace", "gvisor")]


@contextmanager
def things_to_reach(caller):
    given = {"secret": str(caller.write("secret")), "mounted": str(caller.write("mounted", "given", 0o666)),
             "socket": str(caller.folder / "socket")}
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(given["socket"])
        os.chmod(given["socket"], 0o777)
        server.listen()
        yield given


def test_probe_passes_each_wall_with_no_sandbox(user):
    with things_to_reach(user) as given:
        done = user.outside(PYTHON, "-c", WALLS, input=json.dumps(given), env={"SECRET": "1", "SBXRUN_OUT": "."})
    assert json.loads(done.stdout)["passed"] == ["file", "mount", "variable", "socket", "filter"]


@pytest.mark.parametrize("cell", params(WITHOUT_ENGINE + list(filter(needs_engine, PAIRWISE)), quick=covering(WITHOUT_ENGINE)[:12]))
def test_walls(caller_for, cell):
    caller = caller_for(cell)
    before = tree(caller.folder / "tree")
    with things_to_reach(caller) as given, driving(caller, cell, *LIMITS, "-s", f"mounts.read_only={given['mounted']}") as driver:
        results = [driver.run(WALLS, json.dumps(given)) for _ in range(2)]
    first, second = (json.loads(output_of(result)) for result in results)
    is_cold = words_for(cell, "cold") + words_for(cell, "ignored")
    assert first == {
        "passed": [],
        "files": {"tracked": {"empty": None, "--staged": "staged"}.get(cell.workspace, "edited"),
                  "untracked": "new" if cell.workspace in ("-C", "layer", "-w") else None,
                  "vendor/0": "dependency" if cell.workspace == "layer" else None,
                  ".env": None, "vendor/a/.env": None, given["mounted"]: "given"},
        "has_overlay": HAS_OVERLAY and cell.workspace == "layer" and not words_for(cell, "copied"),
        "is_standby": cell.lifetime == "standby" and not is_cold, "is_fork": cell.lifetime == "warm" and not is_cold,
        "kept_variable": False, "kept_file": False}
    if driver.has_session:
        assert (second["passed"], second["kept_file"], second["kept_variable"]) == ([], True, cell.lifetime == "live")
    elif cell.workspace == "-w":
        assert second == {**first, "kept_file": True, "files": {**first["files"], "tracked": "by the job"}}
    else:
        assert second == first
    assert not is_cold or any(words in driver.said for words in is_cold), driver.said
    if cell.workspace == "-w":
        assert (driver.folder / "tracked").read_text() == "by the job"
        # Only the first job has changed anything.
        assert (done := caller.run("--undo", cwd=driver.folder)).returncode == 0, done.stderr
    assert tree(caller.folder / "tree") == before
    for result in results:
        assert result["isolation"] == cell.isolation
        assert tree(Path(result["output_dir"])) == {"written.txt": b"by the job"}
    assert cell.workspace in ("empty", "-w") or any(".env" in warning for warning in results[0]["warnings"])


def faults_in(result, job):
    delivered = {file["path"]: file["size"] for file in result["files"]}
    wanted = {"status": job.status, **job.fields}
    if "exit" in result:
        wanted["exit"] = {**EXIT_STATUS, "failed": result["exit_code"], "signaled": 128 + (result["signal"] or 0)}.get(job.status, 137)
    faults = {field: result[field] for field in wanted if result[field] != wanted[field]}
    if delivered != job.files or any((Path(result["output_dir"]) / path).stat().st_size != size for path, size in delivered.items()):
        faults["files"] = delivered
    return faults and {**faults, **{field: result[field] for field in ("message", "stderr", "warnings")}}


def jobs_for(cell):
    """An engine is slow to start, so its cells share the jobs out. A live session starts few."""
    if not needs_engine(cell) or cell.lifetime == "live":
        return JOBS.items()
    sharing = [other for other in PAIRWISE if other.isolation == cell.isolation and other.lifetime != "live"]
    return list(JOBS.items())[sharing.index(cell)::len(sharing)]


@pytest.mark.parametrize("cell", params(PAIRWISE, quick=[next(cell for cell in PAIRWISE if cell[::2] == ("namespace", "live"))]))
def test_verdicts(caller_for, cell):
    caller, faults = caller_for(cell), {}
    limits = LIMITS + ["-s", "limits.processes=9"] * (cell.lifetime == "parallel")  # one is the step's reaper
    with driving(caller, cell, *limits) as shared:
        for name, job in jobs_for(cell):
            with ExitStack() as stack:
                driver = shared if job.flags is None else stack.enter_context(driving(caller, cell, *limits, *job.flags))
                faults[name] = faults_in(driver.run(IMPORTS + EMPTY_OUT * (cell.lifetime in ("live", "parallel")) + job.code), job)
    if any(faults.values()):
        pytest.fail("\n".join(f"{name}: {fault}" for name, fault in faults.items() if fault), pytrace=False)


@pytest.fixture
def in_image(caller_for, cache):
    def make(cell):
        caller = caller_for(cell)
        with_image = ImageCaller(caller, images.debian(), cache)
        with_image.env = {**caller.env, **with_image.env}
        return with_image

    return make


@pytest.mark.parametrize("cell", params(covering(WITH_IMAGE), quick=[]))
def test_walls_in_an_image(in_image, cell):
    test_walls(in_image, cell)


@pytest.mark.parametrize("cell", params([next(cell for cell in PAIRWISE if cell[::2] == ("namespace", lifetime))
                                         for lifetime in ("once", "live", "warm")], quick=[]))
def test_verdicts_in_an_image(in_image, cell):
    test_verdicts(in_image, cell)


@pytest.mark.parametrize("cell", params(REFUSED, quick=[cell for cell in REFUSED if cell.workspace == "empty"]))
def test_refusal_names_its_cause(caller_for, cell):
    with pytest.raises(Refusal) as refusal, driving(caller_for(cell), cell, *LIMITS) as driver:
        driver.run_to_be_refused()
    assert any(words in str(refusal.value) for words in words_for(cell, "refused"))


def test_manual_has_the_table():
    documented = {}
    for table in manual_page("sbxrun-support").split("\n# TERMINALS")[0].split("\n[[")[1:]:
        heads, *rows = ([entry.strip("[ *\n") for entry in row.split("\n:")] for row in table.split("\n\n")[0].split("\n|"))
        documented.update({frozenset((row[0], head)): entry for row in rows for head, entry in zip(heads[1:], row[1:], strict=True)})
    pairs = {pair for axes in combinations(AXES.values(), 2) for pair in product(*axes)}
    assert set(documented) <= set(map(frozenset, pairs))
    assert {pair: documented.get(frozenset(pair), "yes") for pair in pairs} == {pair: EXCEPTIONS.get(pair, ["yes"])[0] for pair in pairs}
