"""--root: a job's system is an image. Reading images is tested in image/, and the walls in core/ and matrix/."""
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

import images
from harness import Server, batch, output_of, tree
from images import file, folder, symlink
from mcp_protocol import call, request

PROJECT = [file("work/a.txt", "old\n"), file("work/gone.txt", "gone\n"), file("work/sub/b.txt", "b\n"),
           file("etc/passwd", "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n"), file("etc/group", "staff:x:50:\n")]


def give(caller, path):
    subprocess.run(["chown", "-hR", f"{caller.uid}:{caller.uid}", path], check=True)
    return path


def as_folder(caller, *entries):
    path = images.busybox_folder(caller.folder / "image")
    for info, _ in entries:
        subprocess.run(["rm", "-rf", path / info.name], check=True)
    subprocess.run(["tar", "-xp", "-C", path], input=images.tar(entries), check=True)
    return give(caller, path)


def as_layout(caller, *entries, **settings):
    return images.oci_layout(caller.folder / "image", [images.busybox(), list(entries)], **settings)


def sh(caller, script, *flags, **options):
    return caller.result("--root", "image", "-t", "30", *flags, "-x", "sh", "-c", script, **options)


@pytest.mark.parametrize("make", [as_folder, as_layout])
def test_job_writes_anywhere_and_nothing_lasts(caller, make):
    before = tree(make(caller, *PROJECT))
    script = """set -e; test ! -e /new; id -u; mkdir /new; echo x > /new/f; echo x >> /work/a.txt; echo x > /bin/new; echo >> /etc/hosts
                rm -r /work/sub; mkdir /work/sub; mv /work/gone.txt /etc; chmod 700 /work; rm /bin/vi; cat /work/a.txt"""
    assert [output_of(sh(caller, script)) for _ in range(2)] == ["1000\nold\nx"] * 2
    assert tree(caller.folder / "image") == before


def test_writes_count_towards_the_disk_limit(caller):
    as_folder(caller, file("large", bytes(3 << 20)))
    limit = ["-s", "limits.disk=2M"]
    assert sh(caller, "head -c 1000000 /large > /bin/copy", *limit)["status"] == "ok"
    assert sh(caller, "cp /large /bin/copy", *limit)["status"] == "disk"


@pytest.mark.skipif(os.getuid() != 0, reason="only root can make another user's folder")
def test_job_adds_and_replaces_files_in_another_users_folder(user):
    subprocess.run(["chown", "-hR", "0:0", as_folder(user, *PROJECT)], check=True)
    script = "set -e; touch /new /work/sub/new; sed -i s/old/new/ /work/a.txt; rm /work/gone.txt; cat /work/a.txt"
    assert output_of(sh(user, script)) == "new"
    assert "make yourself its owner" in sh(user, "echo x >> /work/a.txt")["hints"][0]


def test_job_writes_in_folders_of_mode_555(caller):
    image = as_folder(caller)
    for path in image / "bin", image:
        path.chmod(0o555)
    assert sh(caller, "touch /new /bin/new")["status"] == "ok"


@pytest.mark.parametrize("profile", ["base", "ci", "dev"])
def test_nothing_of_the_host_comes_in(user, profile):
    as_folder(user)
    tool = user.write("bin/tool", "#!/bin/sh\n", 0o755)
    user.write(".cache/pip/wheel"), user.write(".gitconfig", "[user]\nname = me\n"), user.write("tree/file")
    env = {"PATH": f"{tool.parent}:/usr/bin:/bin", "LANG": "xx_XX", "TZ": "Host/Zone", "PIP_INDEX_URL": "http://a.test"}
    script = "env; echo; cut -d' ' -f5 /proc/self/mountinfo; echo; find /usr /etc $HOME/ -type f"
    variables, mounts, files = sh(user, script, "-p", profile, "-C", "tree", env=env)["stdout"].split("\n\n")
    assert not [value for value in ["xx_XX", "Host/Zone", "a.test", str(tool.parent)] if value in variables]
    assert {path.split("/")[1] for path in mounts.split()} == {"", "dev", "etc", "home", "out", "proc", "run", "sys", "tmp"}
    assert [path for path in mounts.split() if path.startswith(("/etc", "/home"))] == ["/etc/sbxrun", "/home/sandbox"]
    assert {path for path in files.split() if not path.startswith("/etc/sbxrun/")} == {
        f"/etc/{name}" for name in ["passwd", "group", "hosts", "nsswitch.conf", "resolv.conf"]}


def test_variables(user):
    as_layout(user, env=["PATH=/opt/bin:/bin", "A=image", "B=image", "LANG=image", "SBXRUN_OUT=/x", "http_proxy=http://image.test"],
              User="root", Entrypoint=["/bin/false"])
    script = "echo $PATH $A $B $LANG $SBXRUN_OUT $HOME $(id -u) $http_proxy"
    assert output_of(sh(user, script, "-e", "B=mine")) == "/opt/bin:/bin image mine image /out /home/sandbox 1000 http://image.test"
    assert output_of(sh(user, "echo $http_proxy", "--allow", "a.test:80")) == "http://127.0.0.1:888"


def test_users_of_the_image_stay(caller):
    as_folder(caller, *PROJECT)
    assert output_of(sh(caller, "id -un; id -gn; id -u node; grep -c staff /etc/group")).split() == ["sandbox", "sandbox", "1000", "1"]


def test_users_that_cannot_be_read_stop_the_run(user):
    (as_folder(user, *PROJECT) / "etc/passwd").chmod(0)
    result = sh(user, "id")
    assert result["status"] == "error" and "cannot read the image's /etc/passwd" in result["message"]


def test_files_in_the_images_tmp_stay(user):
    as_layout(user, file("tmp/app/kept", "kept"), workdir="/tmp/app")
    assert output_of(sh(user, "cat kept")) == "kept"


def test_programs_are_found_in_the_image(user):
    tool = file("opt/real/tool", "#!/bin/sh\necho tool $1\n", 0o755)
    as_layout(user, tool, symlink("opt/bin", "/opt/real"), symlink("bin/python3", "/usr/bin/python3"), symlink("bin/bash", "/opt/bin/tool"),
              env=["PATH=/opt/bin:/bin"])
    run = lambda *args: user.result("--root", "image", *args)  # noqa: E731
    assert output_of(run("-x", "tool")) == output_of(run("-x", "/opt/bin/tool")) == "tool"
    assert output_of(run("-p", "sh", "-c", "")) == "tool /job/main.sh"
    for line in "/opt/bin/tool", "/usr/bin/env tool":
        assert output_of(run(user.write("job", f"#!{line}\n"))) == "tool /job/job"
    user.write("mine/other", "#!/bin/sh\necho other\n", 0o755)
    assert output_of(run("-s", "mounts.read_only=mine -> /mine", "-e", "PATH=/mine", "-x", "other")) == "other"
    for args in (["-p", "python", "-c", ""], ["-x", "git"], ["-x", "/usr/bin/git"], [user.write("job", "#!/usr/bin/git\n")],
                 [user.write("job.c")]):
        result = run(*args)
        assert (result["exit"], "image" in result["message"], "install" in result["message"]) == (127, True, False), result


def test_hints_name_nothing_of_the_host(user):
    as_folder(user, file("bin/dynamic", Path("/usr/bin/true").read_bytes(), 0o755))
    assert sh(user, "git status")["hints"] == ["the command git is not on the image's PATH; use another, or an image that has it"]
    assert sh(user, f"cat {user.write('data/a.txt')} /usr/include/stdio.h")["hints"] == []
    assert "the image lacks" in user.result("--root", "image", "-x", "dynamic")["message"]


@pytest.mark.parametrize("script, is_hinted", [("cat a.txt", True), ("echo fatal: not a git repository; false", True),
                                               ("echo no tests ran; false", True), ("cat nowhere.txt", False)])
def test_job_with_inputs_is_told_of_the_working_folder(user, script, is_hinted):
    as_layout(user, *PROJECT, workdir="/work")
    assert ("cd to /work" in str(sh(user, script, "-i", user.write("fix.patch"))["hints"])) == is_hinted
    assert sh(user, script)["hints"] == []


def test_diff_of_a_session_names_another_way(user, open_session):
    as_layout(user, *PROJECT, workdir="/work")
    assert "git diff as a step" in open_session(user, "--root", "image").step("--diff", "patch")["message"]


@pytest.fixture
def project(caller):
    """Not in /tmp, so that the way to it leads through the image."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as path:
        yield give(caller, Path(path))


@pytest.mark.parametrize("kind", ["link", "relative link", "file"])
@pytest.mark.parametrize("flags", [[], ["-C", "tree"], ["-w", "tree"], pytest.param(["--isolation", "gvisor"], marks=pytest.mark.slow)],
                         ids=str)
def test_no_link_leads_to_the_host(caller, project, kind, flags):
    flags = [project if flag == "tree" else flag for flag in flags]
    outside = caller.write("outside/passwd", "the host's").parent
    entry = {"link": lambda name: symlink(name, outside), "relative link": lambda name: symlink(name, "../" * 9 + str(outside)),
             "file": file}[kind]
    before = tree(outside)
    for names in (["etc", "tmp", "proc", "dev", "sys", "job", "out", "in", "home", "run", "var"],
                  ["etc/passwd", "etc/group", "etc/resolv.conf", "etc/hosts", "etc/sbxrun", "etc/ld.so.preload", "home/sandbox",
                   "run/sbxrun", "dev/null", str(project)[1:]]):
        subprocess.run(["rm", "-rf", caller.folder / "image"], check=True)
        as_folder(caller, *map(entry, names))
        script = f"touch /etc/new /tmp/new ~/new new /out/new /run/new; id -un; cat /etc/passwd | grep -c host; test ! -e {outside}"
        assert output_of(sh(caller, script, *flags)) == "sandbox\n0"
        assert tree(outside) == before


def test_folders_of_another_users_image_are_not_made_on_the_host(user):
    project = user.mkdir("tree")
    subprocess.run(["chown", "-hR", "0:0", as_folder(user, folder("job/from-image"))], check=True)
    assert output_of(sh(user, "ls -A", "-C", project)) == "" and tree(project) == {}


def test_passwd_that_links_to_a_hosts_file_or_is_a_fifo(user):
    image = as_folder(user, symlink("etc/passwd", user.write("secret", "secret:x:5:5:::\n")))
    os.mkfifo(image / "etc/group")
    assert "secret" not in output_of(sh(user, "cat /etc/passwd /etc/group"))


def test_mount_behind_a_link_is_refused(user):
    as_folder(user, folder("usr/lib"), symlink("lib", "usr/lib"))
    user.write("data", "given")
    assert "mount it within /usr/lib" in sh(user, "", "-s", "mounts.read_only=data -> /lib/x/data")["message"]
    assert output_of(sh(user, "cat /lib/x/data", "-s", "mounts.read_only=data -> /usr/lib/x/data")) == "given"


def test_folder_with_the_callers_own_files_is_refused(caller):
    image = as_folder(caller)
    assert sh(caller, "")["status"] == "ok"
    for root, flags, env, what in [("/", [], {}, "the host's settings"), (caller.folder.parent, [], {}, "your home folder"),
                                   (image, [], {"HOME": f"{image}/root"}, "your home folder"),
                                   (image, [], {"XDG_CACHE_HOME": f"{image}/not/yet"}, "sbxrun's cache"),
                                   (image, [], {"XDG_STATE_HOME": f"{image}/not/yet"}, "sbxrun's state"),
                                   (image, ["--log", image / "log"], {}, "the audit log")]:
        for mode in ["-x", "true"], ["--open"]:
            done = caller.run("--root", root, *flags, *mode, env=env)
            assert (done.returncode, f"holds {what}" in done.stderr) == (125, True), done.stderr


def test_folder_with_a_credential_is_refused(user):
    as_folder(user, file("key", "made up"))
    user.write("p.ini", "[network]\nallow = a.test:443\n[credential a]\nhost = a.test:443\nheader = A\nfrom_file = image/key\n")
    result = sh(user, "cat /key", "-p", "p.ini")
    assert (result["status"], result["stdout"], "image/key" in result["message"]) == ("error", "", True)


def test_batchs_output_folder_within_the_image_is_left_out(user):
    as_folder(user, file("results/earlier", "another run's"))
    assert output_of(sh(user, "cat /results/earlier")) == "another run's"
    [result], _ = batch(user, [{"code": "cat /results/earlier"}], "--root", "image", "-s", "run.interpreter=sh", "-o", "image/results")
    assert "No such file" in result["stderr"]


def test_engine_that_would_load_the_images_libraries_is_refused(user):
    as_folder(user)
    user.write("bin/runsc", Path("/usr/bin/true").read_bytes(), 0o755)
    result = sh(user, "", "--isolation", "gvisor", env={"PATH": f"{user.folder}/bin:/usr/bin"})
    assert result["status"] == "error" and "needs a statically linked runsc" in result["message"]


def test_fifo_in_a_folder_is_not_the_hosts(user):
    os.mkfifo(fifo := as_folder(user) / "fifo")
    fifo.chmod(0o666)
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    assert user.result("--root", fifo.parent, "-x", "sh", "-c", "echo x 1<>/fifo")["status"] == "ok"
    assert os.read(reader, 10) == b""
    os.close(reader)


def test_working_folder(user):
    as_layout(user, *PROJECT, symlink("app", "/work"), workdir="/app")
    user.write("tree/file")
    starts = [output_of(sh(user, "pwd", *flags)) for flags in ([], ["-i", "tree"], ["-C", "tree"])]
    assert starts == ["/work", "/job", f"{user.folder}/tree"]
    assert output_of(user.result("--root", "image", user.write("job", "#!/bin/sh\nls"))) == "a.txt\ngone.txt\nsub"


@pytest.mark.parametrize("named, start", [("/not/there", "/not/there"), ("/", "/"), ("", "/job"), ("/proc/1", "/job"), ("/bin/sh", "/job")])
def test_odd_working_folder(user, named, start):
    as_layout(user, workdir=named)
    assert output_of(sh(user, "pwd; touch new")) == start


@pytest.mark.parametrize("flags", [[], pytest.param(["--isolation", "gvisor"], marks=pytest.mark.slow)], ids=str)
def test_diff_and_collect_are_of_the_working_folder(caller, flags):
    as_layout(caller, *PROJECT, workdir="/work")
    script = "cd /work; echo new > a.txt; rm gone.txt; echo made > sub/main.sh; touch /elsewhere"
    for more in [], ["-i", caller.write("a.txt")]:
        result = sh(caller, script, "--diff", "patch", *flags, *more)
        assert [(change["path"], change["change"]) for change in result["changes"]] == [
            ("a.txt", "modified"), ("gone.txt", "deleted"), ("sub/main.sh", "added")], result
        assert "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new\n" in (caller.folder / "patch").read_text()
    assert sh(caller, script, "--collect", "sub/*.sh", "-o", "results", *flags)["status"] == "ok"
    assert tree(caller.folder / "results") == {"sub": None, "sub/main.sh": b"made\n"}
    assert "An image never changes" in sh(caller, script, "--apply")["message"]
    assert "limits.input" in sh(caller, script, "--diff", "patch", "-s", "limits.input=5B")["message"]


def test_diff_follows_no_link_that_the_job_leaves(user):
    secret = user.write("outside/secret", "secret")
    as_layout(user, *PROJECT, workdir="/work/sub")
    for script in f"cd /; rm -r /work/sub; ln -s {secret.parent} /work/sub", f"cd /; rm -r /work; ln -s {user.folder} /work":
        user.write("sub/secret", "secret")
        result = sh(user, script, "--diff", "patch")
        assert (result["exit_code"], result["changes"], result["exit"] != 0) == (0, [], True)


def test_diff_needs_a_working_folder(user):
    as_folder(user)
    assert "an image that has a working folder" in sh(user, "", "--diff", "patch")["message"]


def test_result_and_log_have_the_digest(user):
    as_layout(user, *PROJECT)
    image = {"path": str(user.folder / "image"), "digest": images.digest(images.configuration([images.busybox(), PROJECT]))}
    assert sh(user, "", "--log", "log")["image"] == image
    start, end = (json.loads(line) for log in (user.folder / "log").glob("*.jsonl") for line in log.read_text().splitlines())
    assert start["image"] == end["result"]["image"] == image
    assert image["digest"] in user.run("--root", "image", "--explain", "-x", "true").stdout
    [whole], _ = batch(user, [{"code": "", "cases": [{}]}], "--root", "image", "-s", "run.interpreter=sh")
    assert whole["image"] == whole["cases"][0]["image"] == image
    assert "image" not in user.result("-x", "true")


def test_in_place_keeps_its_covers(caller):
    as_folder(caller)
    caller.write("a/tree/.env", "secret"), caller.write("a/tree/file", "old")
    script = "echo new > file; chmod 700 /run/sbxrun-covers; cat .env /run/sbxrun-covers/mirror/$PWD/.env"
    result = sh(caller, script, "-w", "a/tree")
    assert "secret" not in result["stdout"] and "Read-only file system" in result["stderr"]
    assert (caller.folder / "a/tree/file").read_text() == "new\n"
    assert caller.run("-w", "a/tree", "--undo").returncode == 0 and (caller.folder / "a/tree/file").read_text() == "old"


@pytest.mark.parametrize("flags", [[], ["-s", "session.parallel=yes"], pytest.param(["--isolation", "gvisor"], marks=pytest.mark.slow)],
                         ids=str)
def test_session_keeps_writes_to_the_system(caller, open_session, flags):
    as_layout(caller, *PROJECT, workdir="/work", env=["PATH=/opt/bin:/bin"])
    session = open_session(caller, "--root", "image", *flags)
    script = "mkdir -p /opt/bin; printf '#!/bin/sh\npwd; ls' > /opt/bin/new; chmod +x /opt/bin/new; rm gone.txt"
    first = session.step("-x", "sh", "-c", script)
    as_layout(caller, file("other"))
    second = session.step("-x", "new")
    assert output_of(second) == "/work\na.txt\nsub"
    assert first["image"] == second["image"]
    assert "run.root" in session.step("--root", "/", "-x", "true")["message"]


def test_step_cannot_lead_the_next_to_the_host(caller, open_session):
    as_folder(caller)
    outside = caller.mkdir("outside")
    session = open_session(caller, "--root", "image", "-s", "limits.disk=1M")
    script = f"for name in passwd hosts; do ln -sf {outside}/$name /etc/$name; done; rm /etc/group; chmod 0 /run; chmod 555 /etc /"
    assert session.step("-x", "sh", "-c", script)["status"] == "ok"
    assert session.step("-x", "sh", "-c", "head -c 2000000 /dev/zero > /bin/full")["status"] == "disk"
    assert session.step("-x", "rm", "/bin/full")["status"] == "ok"
    assert tree(outside) == {}


def test_mcp_files_are_in_the_working_folder(user):
    as_layout(user, *PROJECT, workdir="/work")
    with Server(user, "--mcp", "--root", "image", "-s", "run.interpreter=sh") as server:
        ask = lambda tool, **arguments: server.ask(call(1, tool, **arguments))["result"]  # noqa: E731
        assert "The working folder is /work" in str(server.ask(request(0, "tools/list")))
        session = ask("open_session")["structuredContent"]["session"]
        ask("write_file", session=session, path="sub/new", text="written")
        assert ask("run_code", session=session, code="cat sub/new; echo more >> a.txt")["structuredContent"]["stdout"] == "written"
        assert "old\\nmore" in str(ask("read_file", session=session, path="/work/a.txt"))


def test_refusals_name_their_cause(user, make_caller):
    as_folder(user)
    assert "microvm does not offer --root" in sh(user, "", "--isolation", "microvm")["message"]
    assert "run.tools brings the host's jq" in sh(user, "", "--tool", "jq")["message"]
    assert "log.paths = on" in sh(user, "", "-s", "log.paths=on")["message"]
    assert "nowhere" in user.result("--root", "nowhere", "-x", "true")["message"]
    assert "landlock does not offer --root" in sh(make_caller("user-landlock"), "")["message"]
