"""--diff and --apply rest on the caller's git: its variables do not change the answer, and its refusal stops the run."""
import pytest

from repository import TREES, make_repository, outside

START = "echo '*.log' > .gitignore; echo x | tee a > old.log"
JOB = ["-x", "sh", "-c", "echo y | tee a old.log > new.log"]


@pytest.mark.parametrize("tree", TREES)
@pytest.mark.parametrize("variables", [
    "GIT_LITERAL_PATHSPECS=1", "GIT_GLOB_PATHSPECS=1", "GIT_NOGLOB_PATHSPECS=1", "GIT_ICASE_PATHSPECS=1",
    "GIT_TRACE=/dev/stdout GIT_TRACE2=1", "GIT_FLUSH=odd GIT_NAMESPACE=x GIT_DIFF_OPTS=-u0 GIT_CONFIG=/ GIT_ATTR_SOURCE=none"])
def test_variables_of_git_change_nothing(user, tree, variables):
    repo = make_repository(user, START)
    result = user.result("-p", "ci", *tree, "--diff", "../patch", "--apply", *JOB, cwd=repo,
                         env=dict(variable.split("=") for variable in variables.split()))
    assert (result["exit"], [change["path"] for change in result["changes"]]) == (0, ["a"]), result
    assert outside(user, "cat a *.log").split() == ["y", "x"]


def test_settings_in_variables_still_count(user):
    repo = make_repository(user, "echo x > a")
    settings = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.excludesFile", "GIT_CONFIG_VALUE_0": str(user.write("ignore", "*.log"))}
    assert [change["path"] for change in user.result("-C", repo, "--apply", *JOB, env=settings)["changes"]] == ["a"]


@pytest.mark.parametrize("folder", ["repo", "repo/sub"])
def test_repository_of_another_owner_stops_the_run(root, folder):
    repo = make_repository(root, f"{START}; mkdir sub; cp a old.log sub; chown -R 4242 .; git config --global safe.directory '*'")
    root.shell("git config --global --unset safe.directory")
    result = root.result("-C", folder, "--apply", *JOB, env={"LANGUAGE": "de"})
    assert result["exit"] == 125 and "git config --global --add safe.directory" in result["message"]
    root.shell(f"git config --global --add safe.directory {repo}")
    assert root.result("-C", folder, "--apply", *JOB)["exit"] == 0
    assert outside(root, "cat a *.log", folder).split() == ["y", "x"]


@pytest.mark.parametrize("damage", ["echo [ >> .git/config", "rm -r .git; echo 'gitdir: /absent' > .git", "echo x > .git/index",
                                    "rm .git/HEAD"])
def test_damaged_repository_stops_the_run(user, damage):
    repo = make_repository(user, START)
    outside(user, damage)
    result = user.result("-C", repo, "--apply", *JOB)
    assert result["exit"] == 125 and "cannot tell what git ignores" in result["message"]
    assert outside(user, "cat a *.log").split() == ["x", "x"]


def test_repository_needs_git(user):
    make_repository(user, f"{START}; mkdir sub")
    result = user.result("-C", "repo/sub", "--apply", "-x", "/bin/true", env={"PATH": "/absent"})
    assert result["exit"] == 125 and "git was not found" in result["message"]
    assert user.result("-C", user.mkdir("plain"), "--apply", "-x", "/bin/true", env={"PATH": "/absent"})["exit"] == 0
