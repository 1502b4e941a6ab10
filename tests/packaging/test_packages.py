"""The tarball, `make install`, the static binary and the .deb each give a binary that needs no other file."""
import gzip
import os
import shutil
import subprocess

import pytest

from harness import REPO, Caller, batch

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("packages")]


def make(*args, folder=REPO):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    subprocess.run(["make", "-s", "-j2", "-C", folder, *args], check=True, env=env)


def assert_works_alone(user, binary):
    """A copy of the binary, away from all that was installed with it, runs a job, a notebook's steps and a warm batch."""
    alone = Caller(user.uid, user.write("bin/sbxrun", binary.read_bytes(), 0o755), user.folder)
    alone.write("job.py", "print(6 * 7)")
    assert alone.run("-t", "30", "-p", "python.ini", "job.py").stdout == "42\n"
    steps = alone.shell("""id=$(sbxrun --open -p notebook); trap 'sbxrun --close $id' EXIT
                           sbxrun --session $id -c 'n = 6'; sbxrun --session $id -c 'n * 7'""")
    assert (steps.stdout, steps.stderr) == ("42\n", "")
    # Only a fork has ctypes already.
    results, _ = batch(alone, [{"code": "import sys; print('ctypes' in sys.modules)"}] * 3, "-p", "python", "--warm")
    assert [result["stdout"] for result in results] == ["True\n"] * 3


def assert_works_as_installed(user, prefix):
    """Both programs are found on PATH, where they were installed."""
    user.write("project/kept", "mine\n")
    done = Caller(user.uid, prefix / "bin/sbxrun", user.folder).shell("""
        set -e; cd project; git init -q; trap 'sbxrun --forget >&2' EXIT
        command -v sbxrun sbxrun-sh
        sbxrun -p python -c 'print(6 * 7)'
        sbxrun-sh -c 'echo changed >kept; echo new >added; hostname'; cat *
        sbxrun --undo >&2; cat *""")
    assert (done.returncode, done.stdout.split()) == (
        0, [f"{prefix}/bin/sbxrun", f"{prefix}/bin/sbxrun-sh", "42", "sandbox", "new", "changed", "mine"]), done.stderr


def test_setup_comes_before_the_compiler_is_needed(tmp_path):
    for name in "src", "profiles":
        (tmp_path / name).symlink_to(REPO / name)
    shutil.copy(REPO / "Makefile", tmp_path)
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/setup.sh").write_text(f"sleep 1; ln -s {shutil.which('cc')} compiler")
    make(f"CC={tmp_path}/compiler", f"BUILD_CC={tmp_path}/compiler", "setup", "build/filters.o", "build/profiles.o", folder=tmp_path)
    assert (tmp_path / "build/filters.o").exists()


def test_tarball_builds(user, tmp_path):
    make("dist", f"BUILD={tmp_path}")
    shutil.unpack_archive(next(tmp_path.glob("sbxrun-*.tar.gz")), tmp_path / "source")
    [source] = (tmp_path / "source").iterdir()
    make("CFLAGS=-O0", folder=source)
    assert_works_alone(user, source / "sbxrun")


@pytest.mark.skipif(not (REPO / ".git").exists(), reason="this is not a git checkout")
def test_install_and_deb_from_a_git_url(user, tmp_path):
    """The sources and all else that was installed are deleted first, so a binary that needed one of them would fail."""
    work = user.folder / "work"
    subprocess.run(["git", "clone", "-q", REPO.as_uri(), work / "clone"], check=True)
    make("install", "CFLAGS=-O0", f"PREFIX={work}/prefix", folder=work / "clone")
    installed = shutil.copy(work / "prefix/bin/sbxrun", tmp_path / "installed")
    make("deb", "CFLAGS=-O0", folder=work / "clone")
    subprocess.run(["dpkg-deb", "--extract", *work.glob("clone/build/sbxrun_*.deb"), work / "unpacked"], check=True)
    packaged = shutil.copy(work / "unpacked/usr/bin/sbxrun", tmp_path / "packaged")
    assert (work / "clone/sbxrun-sh").readlink().name == "sbxrun"
    shutil.rmtree(work / "clone")
    assert_works_as_installed(user, work / "prefix")
    assert_works_as_installed(user, work / "unpacked/usr")
    shutil.rmtree(work)
    assert_works_alone(user, installed)
    assert_works_alone(user, packaged)


def test_static_binary_runs_without_libc(user):
    make("static")
    assert_works_alone(user, REPO / "build/sbxrun-static")
    # A system of two static files, with no libc and no /usr.
    bare = ["bwrap", "--unshare-user", "--ro-bind", shutil.which("busybox"), "/bin/busybox", "--ro-bind", "bin/sbxrun",
            "/sbxrun", "--bind", "/proc", "/proc", "--dev", "/dev"]
    assert user.outside(*bare, "/sbxrun", "-x", "busybox", "echo", "ran").stdout == "ran\n"


@pytest.mark.parametrize("parser_accepts", [pytest.param(True, marks=pytest.mark.smoke), False])
def test_deb(user, parser_accepts):
    """dpkg installs into a folder, with stubs for AppArmor's two programs."""
    make("deb")
    root = user.folder / "root"
    for folder in "var/lib/dpkg", "etc/apparmor.d", "tools":
        (root / folder).mkdir(parents=True)
    for name, status in ("apparmor_parser", int(not parser_accepts)), ("aa-enabled", 0):
        (root / "tools" / name).write_text(f'#!/bin/sh\necho "$1" >> {root}/calls\nexit {status}')
        (root / "tools" / name).chmod(0o755)

    def dpkg(*args):
        subprocess.run(["dpkg", f"--root={root}", f"--log={root}/log", "--force-depends,not-root,script-chrootless", *args],
                       check=True, env={"PATH": f"{root}/tools:/usr/sbin:/usr/bin:/sbin"}, capture_output=True)

    dpkg("-i", next((REPO / "build").glob("sbxrun_*.deb")))
    assert_works_alone(user, root / "usr/bin/sbxrun")
    assert_works_as_installed(user, root / "usr")
    assert "No licence has been chosen" in (root / "usr/share/doc/sbxrun/copyright").read_text()
    changelog = gzip.decompress((root / "usr/share/doc/sbxrun/changelog.gz").read_bytes()).decode()
    assert changelog.startswith("sbxrun ({})".format(user.run("--version").stdout.split()[1]))
    for name in ("man/man1/sbxrun.1.gz", "man/man7/sbxrun-tutorial.7.gz", "bash-completion/completions/sbxrun",
                 "zsh/vendor-completions/_sbxrun", "fish/vendor_completions.d/sbxrun.fish", "sbxrun/profiles/ci.ini", "sbxrun/apparmor"):
        assert (root / "usr/share" / name).is_file()
    link = root / "etc/apparmor.d/sbxrun"
    assert link.is_symlink() == ("--replace" in (root / "calls").read_text()) == parser_accepts
    dpkg("-r", "sbxrun")
    assert not link.is_symlink()


@pytest.mark.skipif(not (REPO / ".git").exists(), reason="outside a git checkout the package has no maintainer's address")
def test_lintian_has_no_error_or_warning():
    make("deb")
    done = subprocess.run(["lintian", "--fail-on", "error,warning", *(REPO / "build").glob("sbxrun_*.deb")],
                          capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
