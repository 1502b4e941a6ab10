"""What a project's suite needs of its tree: its own path, tracked files, and dependencies beside the index."""
import os
import tempfile

import pytest

from harness import PYTHON, output_of, tree
from repository import TREES, ci, inside, make_repository, outside

EACH_TREE = pytest.mark.parametrize("flags", TREES, ids=["workdir", "staged"])
SECRETS = "mkdir -p tests .aws; for name in .env tests/local.pem .aws/credentials; do echo SECRET > $name; done"


@EACH_TREE
def test_host_path_leads_to_the_copy(caller, flags):
    repo = make_repository(caller, "echo committed > file")
    before = tree(repo / "file")
    assert inside(caller, f"echo new > {repo}/file; cat /job/file; pwd", *flags).split() == ["new", str(repo)]
    assert (repo / "file").read_text() == "committed\n" and tree(repo / "file") == before


@EACH_TREE
def test_path_through_a_link_leads_to_the_copy(user, flags):
    make_repository(user, "echo text > file")
    done = user.shell(f'ln -s repo link; cd link; sbxrun -p ci {" ".join(flags)} -x cat "$PWD/file"')
    assert (done.stdout, done.stderr) == ("text\n", "")


def test_tree_under_var_tmp(caller):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        assert output_of(caller.result("-C", folder, "-x", "sh", "-c",
                                       f"touch {folder}/made /var/tmp/other; ls /job/ /tmp/other")).split() == [
            "/tmp/other", "/job/:", "made"]


def test_host_path_that_holds_a_mount_still_shows_the_inputs(caller):
    repo = make_repository(caller, "mkdir data; echo live > data/file")
    script = f"cat {repo}/data/file {repo}/input; echo new > {repo}/made; cat made"
    assert inside(caller, script, "-C", ".", "-s", "mounts.read_only=data", "-i", caller.write("input", "given\n")).split() == [
        "live", "given", "new"]


@EACH_TREE
def test_editable_install_and_venv_command_use_the_copy(caller, flags):
    repo = make_repository(caller, f"""
        mkdir src; echo 'print(__name__, "staged")' > src/lib.py; echo .venv > .gitignore
        {PYTHON} -m venv --without-pip .venv
        echo $PWD/src > $(echo .venv/lib/*/site-packages)/lib.pth
        printf '#!%s\\nimport lib\\n' $PWD/.venv/bin/python > .venv/bin/tool; chmod +x .venv/bin/tool""")
    outside(caller, "sed -i s/staged/live/ src/lib.py")
    wanted = "lib staged" if flags == ("--staged",) else "lib live"
    assert inside(caller, ".venv/bin/tool", *flags) == wanted
    assert output_of(caller.result("-p", "ci", *flags, "-x", repo / ".venv/bin/tool", cwd=repo)) == wanted


@EACH_TREE
def test_configured_cmake_folder_builds_the_copy(user, flags):
    make_repository(user, """
        printf 'cmake_minimum_required(VERSION 3.10)\\nproject(p NONE)\\n' > CMakeLists.txt
        echo 'add_custom_target(show ALL cat ${CMAKE_SOURCE_DIR}/file)' >> CMakeLists.txt
        echo old > file; echo build > .gitignore; cmake -S . -B build""")
    assert "changed" in inside(user, "echo changed > file; cmake --build build", *flags).splitlines()


@EACH_TREE
def test_tracked_files_are_shown_and_untracked_secrets_are_not(caller, flags):
    make_repository(caller, "mkdir tests .aws; touch tests/a.pem b.key .env.example .aws/config.example")
    outside(caller, SECRETS)
    result = ci(caller, "find . -name .git -prune -o -type f -print | sort; ! grep -r SECRET /job/", *flags)
    assert output_of(result).split() == ["./.aws/config.example", "./.env.example", "./b.key", "./tests/a.pem"]
    named = ".env, tests/local.pem, .aws/credentials"
    assert [named in warning for warning in result["warnings"]] == ([] if flags == ("--staged",) else [True])


@EACH_TREE
@pytest.mark.parametrize("setting", ["workdir.tracked=hide", "mounts.hide=*.pem"])
def test_tracked_file_can_be_hidden_and_a_passing_job_is_told(user, flags, setting):
    repo = make_repository(user, "mkdir tests; touch tests/a.pem")
    done = user.run("-p", "ci", *flags, "-s", setting, "-x", "find", ".", "-name", "*.pem", cwd=repo)
    assert (done.returncode, done.stdout) == (0, "")
    assert "hidden from the job: tests/a.pem (mounts.hide; mounts.show" in done.stderr


@pytest.mark.parametrize("settings, shown", [
    (["show=.env"], [".env"]),
    (["show=tests"], ["tests/local.pem"]),
    (["show=tests/*.pem"], ["tests/local.pem"]),
    (["show=.aws/config"], [".aws/config"]),
    (["show=.aws"], [".aws/config", ".aws/credentials"]),
    (["show=credentials"], []),
    (["show=.aws", "hide=credentials"], [".aws/config"]),
    (["hide=.env", "show=.env"], [".env"]),
])
def test_show(user, settings, shown):
    user.mkdir("repo")
    outside(user, SECRETS + "; touch .aws/config")
    flags = [word for setting in settings for word in ("-s", f"mounts.{setting}")]
    assert inside(user, "find . -type f -printf '%P\\n' | sort", "-C", ".", *flags).split() == shown


def test_staged_gets_the_usual_dependencies_and_no_secret_in_them(caller):
    make_repository(caller, "mkdir -p app vendor; echo staged > vendor/a; touch app/index.js; echo node_modules > .gitignore")
    outside(caller, """mkdir -p node_modules/x app/node_modules/y dist env; echo live > vendor/a
                       touch node_modules/x/i.js app/node_modules/y/i.js dist/old env/pyvenv.cfg notes
                       echo SECRET | tee node_modules/x/.npmrc > env/id_rsa""")
    result = ci(caller, "find . -name .git -prune -o -type f -printf '%P\\n' | sort; cat vendor/a; rm -r node_modules", "--staged")
    assert output_of(result).split() == [".gitignore", "app/index.js", "app/node_modules/y/i.js", "env/pyvenv.cfg",
                                         "node_modules/x/i.js", "vendor/a", "staged"]
    assert "env/id_rsa, node_modules/x/.npmrc" in result["warnings"][0]
    assert (caller.folder / "repo/node_modules/x/i.js").exists()


def test_with_adds_to_the_index_and_never_replaces_it(caller):
    make_repository(caller, "mkdir src; echo staged > src/a")
    outside(caller, "echo live > src/a; echo made > src/b; echo one > 'a file'; echo SECRET > src/x.key")
    assert inside(caller, "cat src/* 'a file'", "--staged", "--with", "src/", "--with", "a file").split() == ["staged", "made", "one"]
    assert inside(caller, "cat src/b", "--staged", "--with", "b", folder="repo/src") == "made"


@pytest.mark.parametrize("path, cause", [("missing", "has no missing"), ("../secret", "not a part of the work tree"),
                                         ("link/secret", "not a part of the work tree"), (".env", "mounts.show=.env")])
def test_with_is_refused(user, path, cause):
    make_repository(user, "")
    outside(user, "echo SECRET | tee .env > ../secret; ln -s .. link")
    result = ci(user, "true", "--staged", "--with", path)
    assert result["exit"] == 125 and cause in result["message"]


def test_with_needs_staged(user):
    assert "give --staged too" in user.run("--with", "x", "-x", "true").stderr


@EACH_TREE
def test_link_out_of_the_tree_is_named(user, flags):
    user.write("data/file")
    make_repository(user, "ln -s ../data data; ln -s /usr/bin/sh shell; ln -s nowhere broken")
    assert [warning.split(" (")[0] for warning in ci(user, "true", *flags)["warnings"]] == ["links that lead out of the work tree: data"]


def test_lfs_pointer_is_named(user):
    make_repository(user, "printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%064d\\nsize 9\\n' 0 > big.bin; echo v > small")
    assert "Git LFS pointers of: big.bin (" in ci(user, "true", "--staged")["warnings"][0]


@EACH_TREE
def test_code_is_no_part_of_the_repository(caller, flags):
    repo = make_repository(caller, "echo 'print(1)' > lib.py; echo __pycache__ > .gitignore")
    script = "git status --short; git add -A; git commit -q --allow-empty -m second; git ls-files"
    assert output_of(caller.result("-p", "ci", *flags, "-c", script, cwd=repo)).split() == [".gitignore", "lib.py"]
    code = "import lib, os; os.system('git status --short')"
    assert output_of(caller.result("-p", "python", "-s", "workdir.git=yes", *flags, "-c", code, cwd=repo)) == "1"
