"""-w and git: it works as outside, shows no credential, and keeps nothing of the job's that the host would run."""
import pytest

from harness import output_of
from project import Project

KEY = "API_KEY=sk-live-4f9a8b7c6d5e4f3a2b1c0d9e\n"


@pytest.fixture
def project(caller):
    return Project(caller, {"src/a.txt": "a\n"})


def test_commit_has_the_callers_name_and_excludes(project):
    project.caller.write("work.inc", '[user]\nemail = "at \\"work\\"@test.invalid"\n[commit]\ngpgsign = true\n')
    project.caller.write(".config/git/ignore", "*.mine\n")
    project.git("config", "--global", f"includeIf.gitdir:{project.path}/.path", "~/work.inc")
    output_of(project.sh("touch new a.mine; git add -A; git commit -qm second"))
    assert project.git("log", "-1", "--format=%an %ae %cn", "--name-only").split("\n") == [
        'Test Caller at "work"@test.invalid Test Caller', "", "new"]
