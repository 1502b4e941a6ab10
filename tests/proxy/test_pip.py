"""pip installs from an allowed index, Python imports what it installed, and the host stays as it is."""
import os
import shutil
from pathlib import Path

import pytest

from harness import PYTHON, Caller, output_of, tree
from registries import add_wheel

INSTALL = "pip install -q --disable-pip-version-check"
IN_ONE_PROCESS = f"""import subprocess, sys
subprocess.run([sys.executable, "-m", *"{INSTALL} tiny".split()], check=True)
import tiny
subprocess.run(["tiny"])"""


@pytest.fixture
def index(plain, tmp_path):
    """The flags with which pip finds tiny 1.0."""
    add_wheel(tmp_path, "tiny")
    return [*plain.rule, "-e", f"PIP_INDEX_URL={plain.url}/simple"]


def use_venv(caller, owner=None):
    """A venv on the caller's PATH. It borrows the system's pip, since installing one takes seconds."""
    venv = caller.folder / "venv"
    assert (owner or caller).outside(PYTHON, "-m", "venv", "--without-pip", venv).returncode == 0
    site = next(venv.glob("lib/*/site-packages"))
    (site / "pip").symlink_to(Path(caller.outside(PYTHON, "-c", "import pip; print(pip.__file__)").stdout.strip()).parent)
    caller.env["PATH"] = f"{venv}/bin:{caller.env['PATH']}"
    return venv


def test_system_python(caller, index):
    assert output_of(caller.python(IN_ONE_PROCESS, *index)) == "tiny 1.0" and tree(caller.folder) == {}


def test_read_only_venv(caller, index):
    before = tree(venv := use_venv(caller))
    assert output_of(caller.python(IN_ONE_PROCESS, *index)) == "tiny 1.0" and tree(venv) == before
    assert "Read-only" in caller.python("import site; open(site.getsitepackages()[0] + '/new', 'w')")["stderr"]


@pytest.mark.slow
@pytest.mark.parametrize("isolation, has_venv", [("gvisor", True), ("microvm", False)])
def test_in_a_guest(with_isolation, index, isolation, has_venv):
    caller = with_isolation(isolation)
    if has_venv:
        use_venv(caller)
    assert output_of(caller.python(IN_ONE_PROCESS, *index, "-t", "110")) == "tiny 1.0"


def test_venv_of_another_user(root, user, index):
    use_venv(user, owner=root)
    assert output_of(user.python(IN_ONE_PROCESS, *index)) == "tiny 1.0"


def test_venv_that_the_profile_mounts(user, index):
    venv = use_venv(user)
    (venv / "share").mkdir()
    script = f"{venv}/bin/python -m {INSTALL} tiny && {venv}/bin/tiny"
    assert output_of(user.sh(script, *index, "-s", f"mounts.read_only={venv}")) == "tiny 1.0"


@pytest.mark.slow
def test_upgrade_in_a_venv_that_is_not_under_tmp(caller, index, tmp_path):
    if not os.access("/run/lock", os.W_OK):
        pytest.skip("no shared folder here lies outside the sandbox's own /tmp")
    elsewhere = Caller(caller.uid, caller.binary, Path("/run/lock") / caller.folder.name)
    shutil.copytree(caller.folder, elsewhere.folder)
    try:
        shutil.chown(elsewhere.folder, caller.uid, caller.uid)
        venv = use_venv(elsewhere)
        assert elsewhere.outside("python", "-m", *INSTALL.split(), "--no-index", "--no-deps", elsewhere.write(
            "old-1.0-py3-none-any.whl", add_wheel(tmp_path, "old").read_bytes())).returncode == 0
        shutil.rmtree(venv / "share")
        add_wheel(tmp_path, "old", "2.0")
        before = tree(venv)
        result = elsewhere.python(IN_ONE_PROCESS.replace("tiny", "old"), *index, "-e", "PIP_UPGRADE=1")
        assert output_of(result) == "old 2.0" and tree(venv) == before
    finally:
        shutil.rmtree(elsewhere.folder)


@pytest.mark.parametrize("profile, has_venv", [("sh", False), ("python", False), ("python", True)])
@pytest.mark.slow
def test_later_steps_have_the_package(user, index, open_session, profile, has_venv):
    if has_venv:
        use_venv(user)
    session = open_session(user, "-p", profile, *index)
    assert output_of(session.sh(f"python3 -m {INSTALL} tiny")) == ""
    assert output_of(session.sh("python3 -c 'import tiny' && tiny")) == output_of(session.step("-x", "tiny")) == "tiny 1.0"
    assert session.step("-x", "absent")["exit"] == 127


@pytest.mark.slow
def test_venv_that_the_job_makes_gets_the_package(user, index):
    script = f"python3 -m venv own && own/bin/{INSTALL} tiny && own/bin/tiny && ! python3 -c 'import tiny' 2>/dev/null"
    assert output_of(user.sh(script, *index, "-t", "100")) == "tiny 1.0"
