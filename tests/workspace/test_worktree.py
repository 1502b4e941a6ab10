"""Giving the job a work tree: files named in its arguments (-a), a folder (-C), or the git index (--staged)."""
import socket

import pytest

from harness import output_of, tree

LIST = "find . -mindepth 1 ! -type d ! -name 'sbxrun-main.*' | sort"
GIT = "git -c user.name=test -c user.email=test@example.test"


def test_input_args_gives_just_those_files(caller):
    names = ["a b.py", "src/ação.py", "-x.py"]
    for name in *names, "src/other.py", "../up":
        caller.write(f"repo/{name}", name)
    (caller.folder / "repo/out.py").symlink_to("../up")
    (caller.folder / "repo/key.py").symlink_to(caller.write("repo/.ssh/key"))
    (caller.folder / "repo/in.py").symlink_to("a b.py")
    done = caller.run("-a", "-x", "sh", "-c", 'find . -type f | sort; cat in.py; echo; echo "$0"',
                      caller.folder / "repo/src/ação.py", *names, "../up", "out.py", "key.py", "in.py", "src", "none",
                      "x" * 5000, cwd=caller.folder / "repo")
    assert done.stdout.splitlines() == ["./-x.py", "./a b.py", "./in.py", "./src/ação.py", "a b.py", "src/ação.py"]


def test_input_args_brings_a_local_command(caller):
    caller.write("check", '#!/bin/sh\ncat "$@"', 0o755)
    assert caller.run("-a", "-x", "./check", caller.write("a", "text").name).stdout == "text"


def test_five_thousand_input_args(caller):
    names = [f"dir {i % 50}/é {i}.txt" for i in range(5000)]
    for name in names:
        caller.write(name, "x")
    assert caller.run("-t", "60", "-a", "-x", "cat", *names).stdout == "x" * 5000


def test_workdir_is_writable_and_never_changes(caller):
    caller.write("repo/Makefile", "test: built\n\t./run\nbuilt: source\n\tfalse")
    caller.write("repo/source", mode=0o600)
    caller.write("repo/built")
    caller.write("repo/run", "#!/bin/sh\nset -e; echo new > source; mv dir moved; rm -r moved Makefile; mkdir out; ls", 0o700)
    caller.write("repo/dir/file")
    before = tree(caller.folder)
    assert output_of(caller.result("-C", "repo", "-x", "make", "-s", "test")).split() == ["built", "out", "run", "source"]
    assert tree(caller.folder) == before


def test_secrets_are_hidden_at_any_depth(caller):
    kept = [".gitignore", "a/config.json", "a/environment", "keys.py"]
    for name in *kept, ".git/config", ".env", "a/b/.env.local", "a/id_rsa", "a/tls.key", "a/.docker/config.json", "x/y/z":
        caller.write(name)
    assert output_of(caller.sh(LIST, "-C", ".", "-s", "mounts.hide=y/z")).split() == [f"./{name}" for name in kept]
    assert "./.env" in output_of(caller.sh(LIST, "-C", ".", "-s", "mounts.hide=")).split()


def test_links_out_of_the_tree_dangle_and_sockets_are_not_copied(caller):
    secret = caller.write("secret", "secret")
    caller.write("repo/.env", "secret")
    for name, target in ("absolute", secret), ("relative", "../secret"), ("hidden", ".env"):
        (caller.folder / "repo" / name).symlink_to(target)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(caller.folder / "repo/socket"))
        assert output_of(caller.sh(f"cat absolute relative hidden 2>&-; {LIST}", "-C", "repo")).split() == [
            "./absolute", "./hidden", "./relative"]


def test_link_in_the_tree_cannot_redirect_an_input(caller):
    caller.write("data/a")
    (caller.mkdir("repo") / "data").symlink_to("/tmp")
    result = caller.sh("echo ran", "-C", "repo", "-i", "data/a")
    assert result["exit"] == 125 and "data/a: Too many levels of symbolic links" in result["message"]


def test_job_file_in_the_tree_keeps_its_place(caller):
    caller.write("repo/main.py", "value = 42")
    caller.write("repo/tools/job.py", "print(__file__)")
    assert caller.run("-C", "repo", "repo/tools/job.py").stdout == f"{caller.folder}/repo/tools/job.py\n"
    assert output_of(caller.python("import main; print(main.value)", "-C", "repo")) == "42"


def test_tree_counts_as_input_and_not_as_disk(caller):
    caller.write("repo/big", "x" * 3_000_000)
    assert caller.sh("head -c 1M big > new", "-C", "repo", "-s", "limits.disk=1M")["status"] == "ok"
    assert caller.sh("head -c 2M big > new", "-C", "repo", "-s", "limits.disk=1M")["status"] == "disk"
    assert "limits.input" in caller.sh(":", "-C", "repo", "-s", "limits.input=2M")["message"]


@pytest.fixture
def repo(caller):
    for name in "a", "sub/é b", ".env", "sub/.ssh/key", "untracked", "named":
        caller.write(f"repo/{name}", "staged ")
    caller.write("repo/run", "#!/bin/sh\necho ran", 0o755)
    done = caller.shell("cd repo; git init -q; ln -s a link; git add a sub .env run link; git add -N named; echo later > a")
    assert done.returncode == 0
    return caller.folder / "repo"


def test_staged_before_the_first_commit(caller, repo):
    before = tree(repo)
    result = caller.sh(f"{LIST}; cat link; ./run; echo new > a", "--staged", cwd=repo / "sub")
    assert output_of(result).splitlines() == ["./a", "./link", "./run", "./sub/é b", "staged ran"]
    assert tree(repo) == before


def test_staged_in_a_linked_worktree(caller, repo):
    caller.shell(f"cd repo; {GIT} commit -qm first; git worktree add -q ../linked; cd ../linked; echo linked > a; git add a")
    assert output_of(caller.sh("cat a", "--staged", cwd=caller.folder / "linked")) == "linked"


def test_staged_runs_nothing_of_the_repositorys(caller, repo):
    trap = caller.write("trap", f"#!/bin/sh\ntouch {caller.folder}/marker; cat", 0o755)
    caller.write("repo/git", trap.read_text(), 0o755)
    caller.write("repo/.gitattributes", "* filter=trap diff=trap")
    caller.shell("cd repo;" + ";".join(f"git config {key} {trap}" for key in (
        "filter.trap.smudge", "filter.trap.clean", "diff.trap.textconv", "diff.external", "core.fsmonitor")))
    assert output_of(caller.sh("cat a", "--staged", cwd=repo, env={"PATH": ".:/usr/bin"})) == "staged"
    assert not (caller.folder / "marker").exists()
    # As a partial clone that lacks a blob, git would fetch it, with a program that the repository names.
    blob = caller.shell(f"""git config core.fsmonitor ''; git config remote.origin.promisor true; git config remote.origin.url .
        git config remote.origin.uploadpack 'touch {caller.folder}/marker; false'; git rev-parse :a""", cwd=repo).stdout.strip()
    (repo / ".git/objects" / blob[:2] / blob[2:]).unlink()
    lazy = {"GIT_NO_LAZY_FETCH": "0"}
    assert caller.sh("cat a", "--staged", cwd=repo, env=lazy)["exit"] == 125 and not (caller.folder / "marker").exists()
    caller.outside("git", "cat-file", "blob", blob, cwd=repo, env=lazy)
    assert (caller.folder / "marker").exists()


def test_staged_errors(caller, repo):
    assert "not a git repository" in caller.sh(":", "--staged")["message"]
    assert "limits.input" in caller.sh(":", "--staged", "-s", "limits.input=9B", cwd=repo)["message"]
    assert "together" in caller.sh(":", "--staged", "-C", ".")["message"]
    caller.shell(f"cd repo; {GIT} commit -qam 1; git checkout -qb side; echo 2 > a; {GIT} commit -qam 2;"
                 f"git checkout -q -; echo 3 > a; {GIT} commit -qam 3; {GIT} merge side")
    assert "a has a merge conflict" in caller.sh(":", "--staged", cwd=repo)["message"]


def test_mount_within_the_tree(caller):
    caller.write("pkg/modules/f", "mounted")
    for _ in range(10):
        assert output_of(caller.sh("cat pkg/modules/f", "-C", ".", "-s", "mounts.hide=modules",
                                   "-s", "mounts.read_only=pkg/modules -> /job/pkg/modules")) == "mounted"


def test_job_file_that_is_a_link_in_the_tree_and_modes(caller):
    caller.write("a/real.sh", "stat -c %a a/real.sh", 0o600)
    (caller.folder / "link.sh").symlink_to("a/real.sh")
    assert caller.run("-C", ".", "link.sh").stdout == "600\n"
    assert caller.run("-i", ".", "-x", "sh", "link.sh").stdout == "600\n"


def test_staged_job_file_is_the_staged_one_in_its_place(caller, repo):
    caller.shell("cd repo/sub; echo 'echo staged $0' > t.sh; git add t.sh; echo 'echo later' > t.sh")
    assert caller.run("--staged", "t.sh", cwd=repo / "sub").stdout == f"staged {repo}/sub/t.sh\n"


def test_input_args_through_a_linked_current_folder(user):
    user.write("real/f", "text")
    assert user.shell('ln -s real link; cd link; sbxrun -a -x cat "$PWD/f"').stdout == "text"


@pytest.mark.parametrize("folder, names", [(".", ["./run", "a"]), ("sub", ["../run", "../a"])])
def test_input_args_of_a_staged_run_are_the_staged_files(caller, repo, folder, names):
    caller.write("repo/run", "#!/bin/sh\necho unstaged", 0o755)
    assert caller.run("--staged", "-a", "-x", names[0], cwd=repo / folder).stdout == "ran\n"
    assert caller.run("--staged", "-a", "-x", "cat", names[1], repo / "a", cwd=repo / folder).stdout == "staged staged "


def test_input_args_in_a_work_tree_stay_writable(user):
    user.write("a", "old")
    assert user.run("-C", ".", "-a", "-x", "sh", "-c", 'sed -i s/old/new/ "$0"; cat a', "a").stdout == "new"


def test_input_args_may_contain_dot_dot(user):
    user.write("top/sub/a", "a")
    assert user.run("-a", "-x", "cat", "../top/sub/a", "sub/../sub/a", cwd=user.folder / "top").stdout == "aa"


def test_staged_job_file_is_never_the_unstaged_one(caller, repo):
    done = caller.shell("""echo echo staged > sub/job.sh; echo echo unstaged > new.sh; ln -s sub/job.sh link.sh; ln -s new.sh lost.sh
        git add sub/job.sh link.sh lost.sh; cp new.sh sub/job.sh; sbxrun --staged link.sh; sbxrun --staged lost.sh; echo $?
        mv .git ../apart.git; cd ..; GIT_DIR=$PWD/apart.git GIT_WORK_TREE=$PWD/repo sbxrun --staged repo/sub/job.sh""", cwd=repo)
    assert done.stdout.split() == ["staged", "125", "staged"] and "git add" in done.stderr


@pytest.mark.parametrize("flag", ["-C .", "-i .", "--staged"])
def test_batch_shows_no_job_its_requests_or_results(caller, flag):
    caller.write("requests", '{"code": "ls"}\n')
    caller.write("kept")
    done = caller.shell(f"git init -q; git add .; sbxrun -p sh --batch {flag} < requests > results 2> errors; jq -r .stdout results")
    assert set(done.stdout.split()) & {"kept", "requests", "results", "errors"} == {"kept"}


def test_hide_accepts_gitignore_patterns(caller):
    for name in "secrets/a", "d/secrets/a", "top.sec", "kept":
        caller.write(name)
    assert output_of(caller.sh(LIST, "-C", ".", "-s", "mounts.hide=**/secrets/**", "-s", "mounts.hide=**/*.sec")) == "./kept"
    assert "** in its middle" in caller.run("-s", "mounts.hide=a/**/b", "-x", "true").stderr
