"""Real interpreters and a public project in a Debian 13 image."""
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import images
from harness import Server, batch, code_blocks, manual_page, output_of
from mcp_protocol import call

pytestmark = pytest.mark.slow
TOOLZ = Path("/usr/lib/python3/dist-packages/toolz")


@pytest.fixture
def debian(make_caller):
    return make_caller("user-debian")


def with_layer(path, layer, workdir):
    """The Debian image, with one more layer."""
    shutil.copytree(images.debian(), path, copy_function=os.link if os.getuid() == 0 else shutil.copy)
    read = lambda blob: json.loads((path / "blobs/sha256" / blob["digest"][7:]).read_text())  # noqa: E731
    manifest = read(json.loads((path / "index.json").read_text())["manifests"][0])
    config = read(manifest["config"])
    config["config"]["WorkingDir"] = workdir
    config["rootfs"]["diff_ids"].append(images.digest(images.tar(layer)))
    manifest["layers"].append(images.add_blob(path, images.tar(layer), "layer.v1.tar"))
    manifest["config"] = images.add_blob(path, config, "config.v1+json")
    for name in "index.json", "oci-layout":
        (path / name).unlink()
    return images.write_index(path, [images.add_blob(path, manifest, "manifest.v1+json")])


@pytest.mark.skipif(not TOOLZ.exists(), reason="python3-toolz is missing; `make setup` installs it")
def test_recipe_for_a_coding_benchmark(user):
    right, wrong = "    return itertools.islice(seq, n)\n", "    return itertools.islice(seq, n + 1)\n"
    # The tests that are left out fail on Python 3.13, which is later than this release.
    layer = [images.file(f"testbed/toolz/{path.relative_to(TOOLZ)}", path.read_text().replace(right, wrong))
             for path in TOOLZ.rglob("*.py") if path.name not in ("test_inspect_args.py", "test_functoolz.py", "test_tlz.py")]
    layout = with_layer(user.folder / "layout", layer, "/testbed")
    assert user.outside("skopeo", "copy", f"oci:{layout}", "docker-archive:task.tar").returncode == 0
    [recipe] = [block for block in code_blocks(manual_page("sbxrun-recipes")) if "task.tar" in block]

    def grade(edit):
        assert user.run("--root", "task.tar", "--diff", "model.patch", "-x", "sed", "-i", edit, "toolz/itertoolz.py").returncode == 0
        return json.loads(user.shell(recipe).stdout)

    fixed, unfixed = grade("s/islice(seq, n + 1)$/islice(seq, n)/"), grade("1i # no fix")
    assert (fixed["status"], int(fixed["stdout"].splitlines()[-1].split()[0]) > 100) == ("ok", True), fixed
    assert unfixed["status"] == "failed" and "test_itertoolz.py::test_take" in unfixed["stdout"]
    version = output_of(user.python("import sys, toolz; print(sys.version, toolz.__file__)", "--root", "task.tar"))
    assert version.startswith("3.13") and version.endswith(" /testbed/toolz/__init__.py") and sys.version not in version
    code = "import colorsys, os, toolz; print(os.getcwd(), b'/warm' in open('/proc/self/environ', 'rb').read())"
    results, _ = batch(user, [{"code": code}], "--root", "task.tar", "-p", "python", "--warm")
    assert output_of(results[0]) == "/testbed True"


@pytest.mark.parametrize("caller", ["user-debian", "root-debian"], indirect=True)
def test_forks_share_no_writable_file(caller):
    code = """import os
print(b'/warm' in open('/proc/self/environ', 'rb').read(), os.path.exists('/usr/lib/mark'), os.access('/proc/self/exe', os.W_OK))
open('/usr/lib/mark', 'w')"""
    results, _ = batch(caller, [{"code": code}] * 2, "-p", "python", "--warm", "-j", "1")
    assert list(map(output_of, results)) == ["True False False"] * 2


def test_warm_runs_cold_where_the_interpreter_cannot_be_forked(user):
    image = images.oci_layout(user.folder / "image", [images.busybox(), [images.file("bin/python3", "#!/bin/sh\necho ran", 0o755)]])
    done = user.run("--root", image, "--batch", "--warm", "-p", "python", input='{"code": ""}')
    assert json.loads(done.stdout)["stdout"] == "ran\n" and "run.warm" in done.stderr


def test_mounts_cannot_be_moved(debian):
    debian.write("project/file")
    code = """import errno, os
for path in '/run', '/etc', '/home':
    try: os.rename(path, '/moved')
    except OSError as error: print(errno.errorcode[error.errno])
os.mkdir('/own'); os.rename('/own', '/moved')"""
    assert output_of(debian.python(code, "-w", "project")).split() == ["EXDEV"] * 3


@pytest.mark.parametrize("isolation", ["namespace", "gvisor"])
def test_live_interpreters_share_the_system(debian, isolation):
    with Server(debian, "--mcp", "--live", "-p", "python", "-p", "sh", "-t", "60", "--isolation", isolation) as server:
        def run(profile, code):
            return server.ask(call(1, profile=profile, code=code))["result"]["structuredContent"]

        assert "No module named" in run("python", "import late")["stderr"]
        assert output_of(run("sh", "echo 'value = 7' > /usr/lib/python3/dist-packages/late.py")) == ""
        run("sh", "(until [ -e /go ]; do sleep 0.1; done; echo earlier; touch /done) &")
        assert run("sh", "touch /go; until [ -e /done ]; do sleep 0.1; done; echo own")["stdout"] == "own\n"
        assert output_of(run("python", "import importlib; importlib.invalidate_caches(); import late; print(late.value)")) == "7"


@pytest.mark.parametrize("install", ["dpkg -i", "apt-get install -y"])
def test_local_package_installs(debian, install):
    debian.write("hi/DEBIAN/control", "Package: hi\nVersion: 1\nArchitecture: all\nMaintainer: a <a@b.test>\nDescription: hi\n")
    debian.write("hi/usr/bin/hi", "#!/bin/sh\necho installed\n", 0o755)
    script = f"{{ dpkg-deb --root-owner-group -b hi /tmp/hi.deb && {install} /tmp/hi.deb; }} > /tmp/log 2>&1 && hi"
    assert output_of(debian.result("-p", "ci", "-i", "hi", "-x", "sh", "-c", script)) == "installed"


def test_compiled_job(debian):
    debian.write("p.ini", "[run]\nbuild = install -m 755 {file} {program}\ninterpreter = {program}\n")
    assert output_of(debian.result("-p", "p.ini", debian.write("job", "#!/bin/sh\ncut -c1-2 /etc/debian_version"))) == "13"
