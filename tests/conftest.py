"""The fixtures that tests share. Shared functions and classes are in support/."""
import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import images
from cgroup_guest import KERNEL, Guest
from harness import ORDINARY_UID, REPO, Caller, ImageCaller, IsolatedCaller, WarmCaller, remove
from landlock_caller import LANDLOCK_ABI, LandlockCaller
from session import Session

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None,
                          suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
settings.load_profile("seeded")

RUNTIMES = Path("/usr/local/share/sbxrun/runtimes")
# One worker takes a whole group, so that a guest boots once. They go first, or the other workers would idle at the end.
GROUPS = ["backends", "guest", "packages", "wide", "timers"]


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("runtimes") and "make_caller" in metafunc.fixturenames:
        others = [pytest.param(name, marks=pytest.mark.slow) for name in ("oldest", "newest")]
        metafunc.parametrize("runtimes", ["system", *others], indirect=True)


def variations(item):
    """How a case differs from the same test run by an ordinary user, in namespaces, on the system's languages."""
    params = item.callspec.params if hasattr(item, "callspec") else {}
    words = {word for value in params.values() if isinstance(value, str) for word in value.split("-")}
    is_root = any(str(params.get(name)).startswith("root") for name in ("caller", "run_hog"))
    return words & {"gvisor", "microvm", "oldest", "newest"} | ({"root"} if is_root else set())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """But for the tests of the walls, a case with one variation is slow, and one with more is left out."""
    def is_of_the_walls(item):
        return item.path.parent.name == "core" or item.path.name == "test_isolation.py"

    def rank(item):
        group = item.get_closest_marker("xdist_group")
        return GROUPS.index(group.args[0]) if group else len(GROUPS)

    items[:] = [item for item in items if len(variations(item)) < 2 or is_of_the_walls(item)]
    for item in items:
        if "microvm" in variations(item) and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("backends"))
        if variations(item) and not is_of_the_walls(item):
            item.add_marker(pytest.mark.slow)
    items.sort(key=rank)


def pytest_collection_finish():
    """Each later search for garbage would go through thousands of tests."""
    gc.freeze()


@pytest.fixture(scope="session")
def binary():
    """A copy of sbxrun outside the checkout, which shows that it needs no other file."""
    folder = Path(tempfile.mkdtemp(prefix="sbxrun-binary-"))
    folder.chmod(0o755)
    for program in REPO / "sbxrun", REPO / "build/hog":
        Path(shutil.copy(program, folder)).chmod(0o755)
    (folder / "sbxrun-sh").symlink_to("sbxrun")
    yield folder / "sbxrun"
    remove(folder)


@pytest.fixture(autouse=True)
def runtimes(request):
    """The folder of Python, Node and Java that comes first on each caller's PATH. None leaves the system's."""
    name = getattr(request, "param", "system")
    if name == "system":
        return None
    if not (RUNTIMES / name / "wanted").exists():
        pytest.skip(f"the {name} Python, Node and Java are missing; `make setup` fetches them if micromamba is installed")
    return RUNTIMES / name / "bin"


@pytest.fixture
def make_caller(binary, runtimes, cache):
    """Takes "root" or "user", alone or followed by "-warm", "-landlock" or "-debian" (an image)."""
    folders, to_close = [], []

    def make(kind):
        if kind.endswith("-landlock"):
            if LANDLOCK_ABI < 2:
                pytest.skip("it needs x86-64 and Landlock ABI 2")
            to_close.append(LandlockCaller(make(kind.removesuffix("-landlock"))))
            return to_close[-1]
        if kind.endswith("-debian"):
            return ImageCaller(make(kind.removesuffix("-debian")), images.debian(), cache)
        if kind.endswith("-warm"):
            return WarmCaller(make(kind.removesuffix("-warm")))
        if kind == "root" and os.getuid() != 0:
            pytest.skip("the suite is not run as root")
        uid = 0 if kind == "root" else os.getuid() or ORDINARY_UID
        folders.append(Path(tempfile.mkdtemp(prefix="sbxrun-test-")))
        os.chown(folders[-1], uid, -1)
        caller = Caller(uid, binary, folders[-1])
        if runtimes:
            caller.runtimes = runtimes
            caller.env["PATH"] = f"{runtimes}:{caller.env['PATH']}"
        return caller

    yield make
    for opened in to_close:
        opened.close()
    for folder in folders:
        remove(folder)


@pytest.fixture(params=["root", "user"])
def caller(request, make_caller):
    """Runs the test twice: as root, and as an ordinary user."""
    return make_caller(request.param)


@pytest.fixture
def user(make_caller):
    """An ordinary user, for tests that do not depend on the caller."""
    return make_caller("user")


@pytest.fixture
def root(make_caller):
    return make_caller("root")


@pytest.fixture(scope="session")
def guest(binary, tmp_path_factory):
    if os.uname().machine != "x86_64":
        pytest.skip("the guest is x86-64")
    assert KERNEL.exists(), "the guest's kernel is missing; run make setup"
    running = Guest(tmp_path_factory.mktemp("guest"), [binary, binary.with_name("hog")])
    yield running
    running.stop()


@pytest.fixture(scope="session")
def cache():
    """The cache folder for microVM snapshots and large images. It is shared, so that each is made once for each uid."""
    folder = tempfile.mkdtemp(prefix="sbxrun-cache-")
    os.chmod(folder, 0o1777)
    yield folder
    remove(folder)


@pytest.fixture
def with_isolation(user, cache):
    """Makes a caller whose runs use the named backend."""
    def make(isolation, caller=user):
        if isolation == "microvm" and os.uname().machine != "x86_64":
            pytest.skip("the microVM is x86-64")
        return IsolatedCaller(caller, isolation, cache)

    return make


@pytest.fixture
def open_session():
    opened = []

    def make(caller, *flags, **options):
        opened.append(Session(caller, "-t", "30", *flags, **options))
        return opened[-1]

    yield make
    for session in opened:
        session.caller.run("--close", session.id)
