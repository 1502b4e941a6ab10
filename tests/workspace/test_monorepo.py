"""A package of a monorepo gets the tracked files that tools find by looking upwards."""
from harness import PYTHON, output_of
from repository import ci, inside, make_repository, outside

PACKAGE = "repo/packages/app"
LIST = "cd ../..; find . -type f | sort"


def test_settings_at_the_top_make_a_test_fail(caller):
    make_repository(caller, """mkdir -p packages/app; printf '[pytest]\\npython_files = check_*.py\\n' > pytest.ini
                               echo 'def test_tax(): assert 0' > packages/app/check_tax.py""")
    assert "1 failed" in ci(caller, f"{PYTHON} -m pytest -q", "-C", ".", folder=PACKAGE)["stdout"]


def test_only_tracked_files_on_the_way_up_are_given(caller):
    make_repository(caller, """mkdir -p packages/app packages/apple docs .cargo; echo base > docs/base; ln -s docs/base linked
                               touch top packages/middle packages/app/own packages/apple/other .cargo/config.toml""")
    caller.write("repo/untracked")
    assert inside(caller, LIST + "; cat linked", "-C", ".", folder=PACKAGE).split() == [
        "./.cargo/config.toml", "./linked", "./packages/app/own", "./packages/middle", "./top", "base"]
    assert output_of(caller.result("-C", PACKAGE, "-x", "sh", "-c", LIST)) == "./packages/app/own"


def test_workspace_can_load_its_other_members(user):
    make_repository(user, """mkdir -p packages/app packages/lib/src; touch go.work Cargo.toml packages/app/own
                             cd packages/lib; touch go.mod lib.go Cargo.toml src/lib.rs src/other.rs; cd ../..""")
    assert inside(user, "cd ../lib; find . -type f | sort", "-C", ".", folder=PACKAGE).split() == [
        "./Cargo.toml", "./go.mod", "./src/lib.rs"]


def test_package_has_the_node_modules_of_the_top(caller):
    make_repository(caller, """mkdir -p packages/app node_modules/dep; echo node_modules > .gitignore; echo {} > packages/app/package.json
                               echo 'module.exports = 42' > node_modules/dep/index.js; echo TOKEN=SECRET > node_modules/.env""")
    assert inside(caller, """node -p 'require("dep")'; ! grep -rs SECRET ../..""", "-C", ".", folder=PACKAGE) == "42"


def test_secrets_above_stay_out(caller):
    caller.write("private", "SECRET")
    make_repository(caller, """mkdir -p packages/app; touch packages/app/own; echo staged > .env; echo SECRET > mine
                               ln -s ../private out; ln -s untracked in; ln -s .env alias""")
    outside(caller, "echo SECRET > .env; echo SECRET > untracked")
    result = ci(caller, "cd ../..; cat .env; ! grep -r SECRET .", "-C", ".", "-s", "mounts.hide=mine", folder=PACKAGE)
    assert output_of(result) == "staged" and "from above the work tree" in " ".join(result["warnings"])


def test_repository_of_dotfiles_gives_nothing(user):
    user.write("app/own"), user.write(".profile")
    outside(user, "git init -q; git add app .profile", ".")
    assert inside(user, "ls -A ..", "-C", ".", folder="app") == "app"


def test_new_package_has_them_and_an_ignored_folder_has_not(user):
    make_repository(user, "echo ignored > .gitignore; touch pytest.ini")
    for folder, wanted in ("new/app", "yes"), ("new/ignored", "no"), ("ignored/app", "no"):
        user.write(f"repo/{folder}/own")
        assert inside(user, "test -e ../../pytest.ini && echo yes || echo no", "-C", folder) == wanted


def test_each_step_of_a_session_has_them(user, open_session):
    make_repository(user, "mkdir -p packages/app; touch packages/app/own; echo text > top")
    session = open_session(user, "-p", "ci", "-C", PACKAGE)
    assert [output_of(session.sh("cat ../../top")) for _ in range(2)] == ["text"] * 2
