"""--diff of an image's working folder leaves out the new files that the image's .gitignore files ignore."""
import os
import subprocess

import pytest

import images
from images import file, symlink

WARNING = "changes that git ignores do not come back (workdir.apply): "


def diff(caller, layer, script, *flags, workdir="/work"):
    """The changed paths, and the warnings."""
    if not (caller.folder / "image").exists():
        images.oci_layout(caller.folder / "image", [images.busybox(), layer], workdir=workdir)
    result = caller.result("--root", "image", "-t", "30", "--diff", "patch", *flags, "-x", "sh", "-ec", script)
    assert result["status"] == "ok", result
    paths = [change["path"] for change in result["changes"]]
    assert (caller.folder / "patch").read_text().count("diff --git ") == len(paths)
    return paths, result["warnings"]


def made_by(folder, script):
    """A layer whose /work is what the script makes."""
    (folder / "made/work").mkdir(parents=True)
    subprocess.run(["sh", "-ec", script], cwd=folder / "made/work", check=True,
                   env={"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"})
    return subprocess.check_output(["tar", "-c", "-C", folder / "made", "work"])


@pytest.mark.parametrize("flags", [[], pytest.param(["--isolation", "gvisor"], marks=pytest.mark.slow)], ids=str)
def test_new_ignored_files_are_left_out_unless_named(caller, flags):
    layer = [file("work/.gitignore", "*.log\nbuild/\n"), file("work/sub/.gitignore", "!kept.log\n/local\n"), file("work/old.log")]
    script = "mkdir build; touch $(seq 9 | sed s,^,build/,) a.log local sub/local sub/kept.log; echo x > old.log"
    assert diff(caller, layer, script, "-s", "output.max_files=3", *flags) == (
        ["local", "old.log", "sub/kept.log"], [WARNING + "a.log, build/1, build/2 and 8 more"])
    assert diff(caller, layer, script, "-s", "workdir.apply=build/3", *flags)[0] == ["build/3", "local", "old.log", "sub/kept.log"]


def test_only_the_rules_from_before_the_job_count(user):
    user.write(".config/git/ignore", "*.c\n")
    assert diff(user, [file("work/.gitignore", "*.log\n")], "echo '*.c' > .gitignore; touch a.c a.log ':(top)b.log'") == (
        [".gitignore", "a.c"], [WARNING + ":(top)b.log, a.log"])


def test_file_in_place_of_an_ignored_folder_is_kept(user):
    layer = [file("work/.gitignore", "out/\n"), file("work/out/.gitignore")]
    assert diff(user, layer, "rm out/.gitignore; rmdir out; touch out") == (["out", "out/.gitignore"], [])


@pytest.mark.parametrize("init, then", [("", ""), ("--object-format=sha256", ""), ("", "git update-index --index-version 4"),
                                        ("", "git update-index --split-index"),
                                        ("", "mv .git .real; echo gitdir: /work/.real > .git")])
def test_tracked_files_are_never_left_out(user, tmp_path, init, then):
    layer = made_by(tmp_path, f"""git init -q {init}; mkdir .cache; touch there.log absent.log .cache/data; git add .
                                  echo '*.log' > .gitignore; rm absent.log; {then}""")
    script = "rm -r .git; for name in there.log absent.log new.log .cache/data; do echo x > $name; done"
    paths, warnings = diff(user, layer, script)
    assert (paths, WARNING + "new.log" in warnings) == ([".cache/data", "absent.log", "there.log"], True)


def test_folder_of_a_sparse_index_may_hold_tracked_files(user, tmp_path):
    layer = made_by(tmp_path, """git init -q; mkdir far; touch far/a.log; echo '*.log' > .gitignore; git add -f .
                                 git -c user.name=a -c user.email=a@a.test commit -qm a
                                 git sparse-checkout set --cone --sparse-index near""")
    assert diff(user, layer, "mkdir far; touch far/a.log b.log") == (["far/a.log"], [WARNING + "b.log"])


def test_inner_repository_has_its_own_rules(user, tmp_path):
    layer = made_by(tmp_path, """git init -q; echo '*.log' > .gitignore; git init -q inner; cd inner; touch a.o; git add a.o
                                 rm a.o; echo '*.o' > .gitignore""")
    assert diff(user, layer, "touch a.log inner/a.log inner/a.o inner/b.o") == (
        ["inner/a.log", "inner/a.o"], [WARNING + "a.log, inner/b.o"])


@pytest.mark.parametrize("then, kept", [("git add -f sub; rm sub/a.log", ["a.log"]), ("rm sub/a.log", ["a.log", "b.log"])])
def test_outer_repository_counts_if_it_tracks_the_folder(user, tmp_path, then, kept):
    layer = made_by(tmp_path, f"git init -q; echo '/sub/*.log' > .gitignore; mkdir sub; touch sub/a.log; {then}")
    assert diff(user, layer, "touch a.log b.log", workdir="/work/sub")[0] == kept


@pytest.mark.parametrize("rest", ["\7", "\0link" + "\0" * 24], ids=["cut short", "empty extension"])
def test_damaged_index_leaves_nothing_out(user, rest):
    paths, [warning] = diff(user, [file("work/.gitignore", "*.log\n"), file("work/.git/index", "DIRC\0\0\0\2\0\0\0" + rest)], "touch a.log")
    assert (paths, "damaged" in warning) == (["a.log"], True)


def test_no_link_or_setting_of_the_image_reaches_the_host(user):
    rules, index, ran = user.write("outside/rules", "*\n"), user.write("outside/index", "damaged"), user.folder / "ran"
    layer = [file("work/.gitignore", "*.log\n"), symlink("work/linked/.gitignore", rules), symlink("work/a/.git", index.parent),
             file("work/b/.git", f"gitdir: {index.parent}\n"), file("work/.git/HEAD", "ref: refs/heads/main\n"),
             file("work/.git/objects/keep"), file("work/.git/refs/keep"), symlink("work/.git/index", index),
             file("work/.git/config", f"[core]\nexcludesFile = {rules}\nfsmonitor = touch {ran}\n")]
    assert diff(user, layer, "touch new a.log linked/new a/new b/new") == (["a/new", "b/new", "linked/new", "new"], [WARNING + "a.log"])
    assert not ran.exists()
