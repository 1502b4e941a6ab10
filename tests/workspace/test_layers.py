"""Layers: mounts.layer, and the large ignored folders of a work tree. They act as a copy would, except for EXDEV."""
import os
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import PYTHON, output_of, tree
from repository import TREES, ci, inside, make_repository, outside

FILL = """mkdir -p node_modules/{a,b/deep,many} src; echo node_modules > .gitignore; touch node_modules/many/{1..300}
          echo a > node_modules/a/file; echo b > node_modules/b/deep/file; echo src > src/file; ln -s file node_modules/a/link
          echo SECRET | tee node_modules/a/.env > node_modules/b/deep/.npmrc; chmod 700 node_modules/a/file"""
LIST = "find . -name .git -prune -o -path '*/many/*' -o -printf '%P %y %m %l\\n' | sort; grep -r . --exclude-dir=.git | sort"
CALLS = """
import errno, os, shutil, subprocess, sys
def move(old, new):
    if os.path.lexists(old) and not os.path.lexists(new):
        subprocess.run(["mv", "-T", old, new], stderr=subprocess.DEVNULL)
def write(path):
    open(path, "a").write("x")
for call, *paths in eval(sys.argv[1]):
    try:
        {"rmtree": shutil.rmtree, "write": write, "move": move}.get(call, getattr(os, call, None))(*paths)
    except OSError as error:
        print(call, paths, errno.errorcode.get(error.errno))
"""
EVERYTHING = [("write", "node_modules/a/file"), ("move", "node_modules/b", "node_modules/c"),
              ("move", "node_modules/a", "src/a"), ("move", "src", "node_modules/src"), ("rmdir", "node_modules"),
              ("rename", "node_modules/c", "node_modules/many"), ("rmtree", "node_modules/many"), ("mkdir", "node_modules/many"),
              ("rename", "node_modules", "moved"), ("move", "moved/c/deep/file", "file"), ("move", "moved/src", "src"),
              ("move", "moved/c", "c"), ("rmtree", "moved"), ("mkdir", "node_modules")]


def has_overlay():
    return tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 6)


NEEDS_OVERLAY = pytest.mark.skipif(not has_overlay(), reason="a tmpfs has user attributes from Linux 6.6")


def script_for(calls):
    return f"""{PYTHON} -c '{CALLS}' "{calls!r}"; {LIST}"""


def on_a_plain_copy(caller, script):
    return outside(caller, f"""rm -rf ../plain; cp -a . ../plain; cd ../plain; umask 022
                               rm node_modules/a/.env node_modules/b/deep/.npmrc; {script} || true""")


@NEEDS_OVERLAY
@pytest.mark.parametrize("flags", TREES, ids=["workdir", "staged"])
def test_large_ignored_folder_is_a_layer_without_its_hidden_names(caller, flags):
    repo = make_repository(caller, FILL)
    before = tree(repo / "node_modules")
    result = ci(caller, f"stat -fc %T node_modules; cat {repo}/node_modules/a/file; ! grep -r SECRET .; rm -r node_modules; ls", *flags)
    assert output_of(result).split() == ["overlayfs", "a", "src"]
    assert "node_modules/a/.env, node_modules/b/deep/.npmrc" in result["warnings"][0]
    assert tree(repo / "node_modules") == before


@pytest.mark.parametrize("isolation", ["namespace", "gvisor", pytest.param("microvm", marks=pytest.mark.slow)])
def test_job_can_write_rename_and_delete_anything(caller, with_isolation, isolation):
    make_repository(caller, FILL)
    script = script_for(EVERYTHING)
    assert inside(with_isolation(isolation, caller), script + "; git log --format=%s", "-C", ".") == \
        on_a_plain_copy(caller, script) + "\nfirst"


def test_session_gives_the_same(user, open_session):
    session = open_session(user, "-p", "ci", "-C", make_repository(user, FILL))
    steps = [session.sh(script_for(calls)) for calls in (EVERYTHING[:9], EVERYTHING[9:], [])]
    assert output_of(steps[2]) == on_a_plain_copy(user, f"({script_for(EVERYTHING)}) > /dev/null; {LIST}")


PATHS = st.sampled_from(["node_modules", "node_modules/a", "node_modules/a/file", "node_modules/a/link", "node_modules/b",
                         "node_modules/b/deep", "node_modules/new", "src", "src/file", "src/new", "new", "new/a", "new/b/"])
RANDOM_CALLS = st.lists(st.tuples(st.just("move"), PATHS, PATHS)
                        | st.tuples(st.sampled_from(["rmdir", "rmtree", "mkdir", "write"]), PATHS),
                        min_size=12, max_size=25)


@NEEDS_OVERLAY
@pytest.mark.slow
def test_random_calls_do_what_they_do_in_a_plain_folder(user):
    make_repository(user, FILL)

    @settings(max_examples=25)
    @given(RANDOM_CALLS)
    def check(calls):
        script = script_for(calls)
        assert inside(user, script + " || true", "-C", ".") == on_a_plain_copy(user, script)

    check()


@NEEDS_OVERLAY
@pytest.mark.parametrize("opened, old, new, written, outcome", [
    ("node_modules/t", "node_modules/t", "r", "node_modules/t", "EXDEV"),
    ("t", "t", "node_modules/r", "t", "EXDEV"),
    ("node_modules/a/t", "node_modules/a", "r", "node_modules/a/t", "EXDEV"),
    ("node_modules/a/t", "node_modules/a", "node_modules/r", "node_modules/a/t", "EXDEV"),
    ("node_modules/t", "node_modules/t", "node_modules/r", "node_modules/r", "renamed"),
    ("node_modules/t", "node_modules", "r", "r/t", "renamed")])
def test_rename_keeps_an_open_file_or_fails(caller, opened, old, new, written, outcome):
    make_repository(caller, FILL)
    code = f"""import errno, os
file = open("{opened}", "wb", 0)
file.write(b"first,")
try: os.rename("{old}", "{new}"), print("renamed")
except OSError as error: print(errno.errorcode[error.errno])
file.write(b"second")"""
    assert inside(caller, f"{PYTHON} -c '{code}'; cat {written} || true", "-C", ".").split() == [outcome, "first,second"]


@NEEDS_OVERLAY
def test_folder_cannot_be_moved_into_its_own_layer(caller):
    make_repository(caller, FILL)
    script = script_for([("rename", "node_modules", "node_modules/a/new"), ("rename", "node_modules", "src/new"),
                         ("rename", "src", "src/new/a/new"), ("move", "src/new", "src/new/new")])
    assert inside(caller, script, "-C", ".") == on_a_plain_copy(caller, script)


@NEEDS_OVERLAY
def test_top_folder_is_renamed_and_replaced_as_any_other(caller):
    make_repository(caller, FILL)
    script = script_for([("rename", "src", "node_modules"), ("rename", "src/file", "node_modules"), ("rename", "absent", "node_modules"),
                         ("rename", "src/file", "node_modules/"), ("rename", "node_modules", "node_modules/"),
                         ("rename", "node_modules", "src"), ("rename", "node_modules", "src/file"), ("rename", "node_modules", "src/m"),
                         ("rename", "src/m", "src"), ("rename", "src/m/", "m"), *[("rmtree", f"m/{name}") for name in ("a", "b", "many")],
                         ("rename", "src", "m")])
    assert inside(caller, script, "-C", ".") == on_a_plain_copy(caller, script)


@NEEDS_OVERLAY
def test_moved_layer_is_seen_by_what_reads_the_tree_back(user):
    repo = make_repository(user, FILL)
    output_of(ci(user, "mv node_modules/a/file node_modules/a/new; mv node_modules vendor", "-C", ".", "--collect", "vendor/a/new",
                 "-o", user.folder / "results"))
    assert (user.folder / "results/vendor/a/new").read_text() == "a\n" and not (repo / "vendor").exists()


@NEEDS_OVERLAY
def test_moving_reaches_nothing_that_the_job_could_not(caller):
    make_repository(caller, FILL)
    secret, shown = caller.write("outside/secret", "SECRET"), caller.write("shown/file", "shown")
    calls = [("symlink", str(secret.parent), "link"), ("rename", "link/secret", "node_modules/got"),
             ("rename", "node_modules/a", "link/put"), ("rename", "link", "node_modules/link"),
             ("rename", str(shown), "node_modules/got"), ("rename", "input", "node_modules/got"),
             ("rename", "node_modules/a/file", "input"), ("rename", "node_modules/a", "/usr/a")]
    lines = inside(caller, script_for(calls) + "; cat input", "-C", ".", "-i", caller.write("input", "given"),
                   "-s", f"mounts.read_only={shown.parent}").splitlines()
    assert [line.split()[-1] for line in lines[:6]] == ["ENOENT", "ENOENT", "EXDEV", "EXDEV", "EXDEV", "EXDEV"]
    assert lines[-1] == "given" and "SECRET" not in str(lines) and os.listdir(secret.parent) == ["secret"]


def test_writes_to_a_layer_count_against_the_disk_limit(user):
    make_repository(user, FILL)
    assert ci(user, "head -c 9M /dev/zero > node_modules/a/file", "-C", ".", "-s", "limits.disk=4M")["status"] == "disk"


def test_log_and_credential_in_a_layer_stay_out(user):
    repo = make_repository(user, FILL)
    assert inside(user, "ls node_modules", "-C", ".", "--log", repo / "node_modules/log").split() == ["a", "b", "many"]
    profile = user.write("p.ini", "[profile]\nextends = ci\n[network]\nallow = a.test:443\n[credential key]\nhost = a.test:443\n"
                                  f"header = X-Key\nfrom_file = {repo}/node_modules/a/file\n")
    for flags in TREES:
        assert "the job could read" in user.result("-p", profile, *flags, "-x", "true", cwd=repo)["message"]


@pytest.mark.parametrize("isolation", ["namespace", "gvisor", pytest.param("microvm", marks=pytest.mark.slow)])
def test_mounts_layer(caller, with_isolation, isolation):
    repo = make_repository(caller, FILL)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(repo / "node_modules/socket"))
        before = tree(repo)
        result = with_isolation(isolation, caller).dash(
            f"""cd /data; echo more >> a/file; {PYTHON} -c 'import shutil; shutil.move("a", "c")'; rm -r many; ls; cat c/file
                echo more >> /one; cat /one; touch {repo}/src/new""",
            "-s", f"mounts.layer={repo}/node_modules -> /data", "-s", f"mounts.layer={repo}/src/file -> /one",
            "-s", f"mounts.layer={repo}/src")
    assert output_of(result).split() == ["b", "c", "a", "more", "src", "more"]
    assert tree(repo) == before


def test_mounts_layer_lasts_through_a_session(caller, open_session):
    session = open_session(caller, "-s", f"mounts.layer={make_repository(caller, FILL)}/node_modules -> /data")
    session.sh("mv /data/a /data/c; rm -r /data/many")
    assert output_of(session.sh("ls /data")).split() == ["b", "c"]


def test_folder_is_copied_where_no_overlay_can_be_mounted(user):
    repo = make_repository(user, FILL)
    done = user.outside("strace", "-f", "-o", "/dev/null", "-e", "inject=setxattr:error=EOPNOTSUPP", user.binary, "-p", "ci", "-C", repo,
                        "-x", "sh", "-c", "stat -fc %T node_modules; ls -A node_modules")
    assert done.stdout.split() == ["tmpfs", "a", "b", "many"], done.stderr
