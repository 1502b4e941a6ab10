"""The tarball, `make install`, the static binary and the .deb each give a binary that runs a Python job."""
import os
import shutil
import subprocess

import pytest

from harness import REPO

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("packages")]


def make(*args, folder=REPO):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    subprocess.run(["make", "-s", "-j2", "-C", folder, *args], check=True, env=env)


def assert_runs_a_python_job(user, binary):
    copy = user.write("bin/sbxrun", binary.read_bytes(), 0o755)
    user.write("job.py", "print(6 * 7)")
    assert user.outside(copy, "-p", "python.ini", "job.py").stdout == "42\n"


def test_tarball_builds(user, tmp_path):
    make("dist", f"BUILD={tmp_path}")
    shutil.unpack_archive(next(tmp_path.glob("sbxrun-*.tar.gz")), tmp_path / "source")
    [source] = (tmp_path / "source").iterdir()
    make("CFLAGS=-O0", folder=source)
    assert_runs_a_python_job(user, source / "sbxrun")


@pytest.mark.skipif(not (REPO / ".git").exists(), reason="this is not a git checkout")
def test_install_from_a_clone(user, tmp_path):
    subprocess.run(["git", "clone", "-q", REPO, tmp_path / "clone"], check=True)
    make("install", "CFLAGS=-O0", f"PREFIX={tmp_path}/prefix", folder=tmp_path / "clone")
    shutil.rmtree(tmp_path / "clone")
    assert_runs_a_python_job(user, tmp_path / "prefix/bin/sbxrun")


def test_static_binary_runs_without_libc(user):
    make("static")
    assert_runs_a_python_job(user, REPO / "build/sbxrun-static")
    # A system of two static files, with no libc and no /usr.
    bare = ["bwrap", "--unshare-user", "--ro-bind", shutil.which("busybox"), "/bin/busybox", "--ro-bind", "bin/sbxrun",
            "/sbxrun", "--bind", "/proc", "/proc", "--dev", "/dev"]
    assert user.outside(*bare, "/sbxrun", "-x", "busybox", "echo", "ran").stdout == "ran\n"


@pytest.mark.parametrize("parser_accepts", [pytest.param(True, marks=pytest.mark.smoke), False])
def test_deb(user, tmp_path, parser_accepts):
    """dpkg installs into a folder, with stubs for AppArmor's two programs."""
    make("deb")
    root = tmp_path / "root"
    for folder in "var/lib/dpkg", "etc/apparmor.d", "tools":
        (root / folder).mkdir(parents=True)
    for name, status in ("apparmor_parser", int(not parser_accepts)), ("aa-enabled", 0):
        (root / "tools" / name).write_text(f'#!/bin/sh\necho "$1" >> {root}/calls\nexit {status}')
        (root / "tools" / name).chmod(0o755)

    def dpkg(*args):
        subprocess.run(["dpkg", f"--root={root}", f"--log={root}/log", "--force-depends,not-root,script-chrootless", *args],
                       check=True, env={"PATH": f"{root}/tools:/usr/sbin:/usr/bin:/sbin"}, capture_output=True)

    dpkg("-i", next((REPO / "build").glob("sbxrun_*.deb")))
    assert_runs_a_python_job(user, root / "usr/bin/sbxrun")
    for name in ("man/man1/sbxrun.1.gz", "bash-completion/completions/sbxrun", "zsh/vendor-completions/_sbxrun",
                 "fish/vendor_completions.d/sbxrun.fish", "sbxrun/profiles/ci.ini", "sbxrun/apparmor"):
        assert (root / "usr/share" / name).is_file()
    link = root / "etc/apparmor.d/sbxrun"
    assert link.is_symlink() == ("--replace" in (root / "calls").read_text()) == parser_accepts
    dpkg("-r", "sbxrun")
    assert not link.is_symlink()
