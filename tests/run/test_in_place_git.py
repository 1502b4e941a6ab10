"""-w and git: it works as outside, shows no credential, and keeps nothing of the job's that the host would run."""
import hashlib
import os
import re
import struct

import pytest

from harness import output_of, wait_until
from project import KEY, Project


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


def test_lfs_works_with_the_callers_global_filter(project):
    project.outside("git lfs install; git lfs track '*.bin'; echo old > old.bin; git add -A; git commit -qm lfs")
    script = "echo new > new.bin; git add -A; git commit -qm new; rm old.bin; git checkout -q old.bin; cat old.bin"
    assert output_of(project.sh(script)).strip() == "old"
    assert project.git("show", "HEAD:new.bin").startswith("version https://git-lfs")


def plant(project):
    """A command that leaves a mark if the host runs it."""
    return f"touch {project.path.parent}/ran"


def assert_host_runs_nothing(project, *folders):
    for folder in (".", *folders):
        project.outside(f"cd {folder}; git status; git commit --allow-empty -m host; true".replace(";", " || true;"))
    assert not (project.path.parent / "ran").exists()


def assert_quiet(result):
    assert result["status"] == "ok", result["stderr"]
    assert not [warning for warning in result["warnings"] if "moved" in warning]


def test_everyday_commands_and_a_rebase_over_several(project):
    assert_quiet(project.sh("set -e; git checkout -qb side; echo side > README; git commit -qam side; git checkout -q main;"
                            "echo x > src/a.txt; git stash -q; git stash pop -q; git commit -qam a; git merge -q --no-edit side;"
                            "git gc -q; git checkout -q side; echo more > new; git add -A; git commit -qm more;"
                            "GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -i main"))
    assert_quiet(project.sh("git commit -q --amend -m amended && git rebase --continue && git rebase -x true HEAD~1"))
    assert project.git("log", "-1", "--format=%s %D") == "amended HEAD -> side"


def test_linked_worktree_commits_and_leaves_the_others_alone(project):
    project.outside("git worktree add -q ../linked; git worktree add -q ../other")
    main, project.path = project.path, project.path.parent / "linked"
    result = project.sh(f"echo x > new; git add -A; git commit -qm linked; git worktree prune; git gc -q || echo no;"
                        f"ls ../other {main}/README;"
                        f"cd {main}/.git; echo x > HEAD; echo x > config; rm -rf worktrees/other hooks;"
                        "echo /tmp > worktrees/linked/commondir; echo /tmp > worktrees/linked/gitdir; true")
    assert result["stdout"] == ""
    assert project.outside(f"git log -1 --format=%s; git -C ../other branch --show-current; git -C {main} branch --show-current"
                           ).split() == ["linked", "other", "main"]
    project.path = main
    project.sh("git worktree prune")
    assert len(project.git("worktree", "list").split("\n")) == 3


def test_repository_that_does_not_name_the_tree_is_not_shared(project):
    project.outside("git worktree add -q ../linked; mkdir ../fake; cp ../linked/.git ../fake")
    main, project.path = project.path, project.path.parent / "fake"
    result = project.sh(f"ls {main}/.git")
    assert result["stdout"] == "" and "does not name it in turn" in str(result["warnings"])


def test_submodule_commits_and_keeps_its_config(project):
    Project(project.caller, name="lib")
    project.outside("git -c protocol.file.allow=always submodule add -q ../lib; git commit -qm lib;"
                    "git -C lib remote set-url origin https://me:hunter2@git.invalid/lib")
    result = project.sh(f"cd lib; git config core.fsmonitor '{plant(project)}'; git remote get-url origin;"
                        "git commit -q --allow-empty -m inner && cd .. && git commit -qam outer &&"
                        "git checkout -q HEAD~1 && git submodule -q update --init && git diff --quiet")
    assert (result["status"], result["stdout"]) == ("ok", "https://git.invalid/lib\n")
    assert_host_runs_nothing(project, "lib")


def test_job_makes_repositories_and_a_later_one_removes_them(project):
    project.outside("rm -rf .git")
    assert_quiet(project.sh("set -e; git init -q; git config user.name Other; git add -A; git commit -qm one; git clone -q . a;"
                            "git clone -q --bare . b.git; git -C a worktree add -q ../c; git init -q d; sleep 0.3; rm -rf d;"
                            "git -c protocol.file.allow=always submodule add -q $PWD/b.git sub"))
    assert_quiet(project.sh("git -C a remote add x https://git.invalid/x && git -C sub status -s && rm -rf a b.git c"))
    assert project.git("log", "--format=%an") == "Other"


def test_add_all_passes_over_hidden_and_moved_files(project):
    project.write("src/prod [1].conf", KEY)
    project.sh("echo x > .mcp.json")
    assert output_of(project.sh("touch new; git add -A && git status --short")) == "A  new"


def test_job_sees_no_credential(project):
    project.write("local.inc", "[http]\nextraHeader = Authorization: Basic hunter2\n")
    project.outside("""git remote add origin https://me:hunter2@git.invalid/a; git config include.path ../local.inc
        git config http.https://git.invalid/.extraHeader 'AUTHORIZATION: basic hunter2'; git config my.thing hunter2
        git config url.https://hunter2@git.invalid/.insteadOf x:; git config --global github.token hunter2
        git config credential.helper '!echo password=hunter2'; echo '# hunter2' >> .git/config; cp .git/config .git/config.bak
        echo 'x https://hunter2@git.invalid' > .git/FETCH_HEAD; git init -q nested; git -C nested remote add o https://hunter2@git.invalid
        GIT_REFLOG_ACTION='pull https://me:hunter2@git.invalid' git commit -q --allow-empty -m x""")
    look = "grep -rs hunter[2] . /etc/git*; git config -l | grep hunter[2]; git remote get-url origin"
    wait = "until git remote | grep -q later && ! grep -q @ .git/config; do sleep 0.01; done"
    with project.start(f"{look}; touch started; read; {wait}; {look}") as job:
        wait_until((project.path / "started").exists)
        project.git("remote", "add", "later", "https://hunter2@git.invalid/b")
        assert job.communicate("\n")[0].split() == ["https://git.invalid/a"] * 2
    assert project.git("remote", "get-url", "origin") == "https://me:hunter2@git.invalid/a"


HOOK = "hook() { mkdir -p $1; printf '#!/bin/sh\\n%s\\n' \"$RUN\" > $1/pre-commit; chmod +x $1/pre-commit; };"
CONFIG = "config() { printf '[core]\\nfsmonitor = %s\\n' \"$RUN\" >> $1; };"
NESTED = "git init -q n; git -C n commit -q --allow-empty -m x; git add n;"
ROUTES = {
    "missing hooks": ("rm -r .git/hooks", "hook .git/hooks"),
    "hooksPath": ("git config core.hooksPath tools/hooks", "hook tools/hooks"),
    "hooksPath through a link": ("git config core.hooksPath tools/hooks", "hook x/hooks; ln -s x tools"),
    "hooksPath at the top": ("git config core.hooksPath $PWD", "hook ."),
    "global hooksPath": ("git config --global core.hooksPath .h", NESTED + "hook .h; hook n/.h"),
    "linked hook": ("ln -s ../../src/pre-commit .git/hooks/pre-commit", "hook src"),
    "include": ("git config include.path ../a.inc; printf '[include]\\npath = b.inc\\n' > a.inc", "config a.inc; config b.inc"),
    "global include": ("git config --global include.path $PWD/a.inc", "config a.inc"),
    "commondir": ("", "cp -r .git c; config c/config; echo ../c > .git/commondir"),
    "config.worktree": ("git config extensions.worktreeConfig true", "config .git/config.worktree"),
    "nested config": ("", NESTED + "config n/.git/config"),
    "nested hook": ("git init -q n", "hook n/.git/hooks"),
    "hard link": ("git init -q n", "ln n/.git/config .git/x; sleep 0.2; config .git/x; rm .git/x"),
    "git file": ("", NESTED + "mv n/.git g; config g/config; echo gitdir: ../g > n/.git"),
    "bare": ("", "git init -q --bare n; git -C n config core.bare false; git -C n config core.worktree ..; config n/config"),
    "in a package": ("", "git init -q node_modules/p; config node_modules/p/.git/config; ln -s node_modules/p n"),
    "unreadable": ("", NESTED + "chmod 311 n n/.git; config n/.git/config"),
    "log link": ("", "ln -sf ../../../ran .git/logs/HEAD"),
    "deep": ("", "d=$(printf 'd/%.0s' $(seq 130))r; git init -q $d; config $d/.git/config; ln -s $d n"),
}


@pytest.mark.parametrize("route", ROUTES)
def test_nothing_is_left_for_the_hosts_git(project, route):
    before, script = ROUTES[route]
    project.outside(before)
    result = project.sh(f"RUN='{plant(project)}'; {HOOK} {CONFIG} {script}")
    assert any("moved" in warning for warning in result["warnings"])
    assert_host_runs_nothing(project, "n")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.slow
def test_route_works_with_no_sandbox(user, route):
    project = Project(user)
    project.outside(f"RUN='{plant(project)}'; {HOOK} {CONFIG}" + "\n".join(ROUTES[route]))
    with pytest.raises(AssertionError):
        assert_host_runs_nothing(project, "n")


def test_config_cannot_be_changed_through_a_link_from_an_earlier_run(project):
    project.outside("rm -rf .git")
    output_of(project.sh("git init -q; ln .git/config x"))
    project.sh(f"RUN='{plant(project)}'; {CONFIG} config x")
    assert_host_runs_nothing(project)


def test_protected_file_cannot_be_changed_through_another_name(project):
    project.outside("mkdir .vscode; echo mine > .vscode/tasks.json; ln .vscode/tasks.json x")
    output_of(project.sh("echo job >> x"))
    assert (project.read(".vscode/tasks.json"), project.read("x")) == ("mine\n", "mine\njob\n")


def test_git_folder_named_like_a_lock_is_guarded(project):
    project.outside("mkdir .git/modules")
    output_of(project.sh("git init -q --bare .git/modules/m.lock; touch .git/modules/m.lock/hooks/post-checkout"))
    assert not (project.path / ".git/modules/m.lock/hooks/post-checkout").exists()


INDEX_FORMS = {
    "plain": "true",
    "version 4": "git update-index --index-version 4",
    "split": "git update-index --split-index",
    "blocks": "git -c index.threads=2 update-index --index-version 4 --force-write-index",
}


@pytest.mark.parametrize("form", INDEX_FORMS)
@pytest.mark.parametrize("hash_name", ["sha1", "sha256"])
@pytest.mark.parametrize("staged, written", [("XX/ran", "../ran"), ("Xgit/ran", ".git/ran")])
def test_index_cannot_make_the_host_write_elsewhere(user, form, hash_name, staged, written):
    project = Project(user)
    project.outside(f"rm -rf .git; git init -q --object-format={hash_name}")
    assert_quiet(project.sh(f"mkdir {staged[:-4]}; touch {staged}; git add -A; {INDEX_FORMS[form]}"))
    forge = f"LC_ALL=C sed -i 's,{staged},{written},' .git/*index*"
    project.sh(forge)
    project.outside("git checkout -- . || true")
    assert not (project.path / written).exists()
    project.outside('for name in .git/*.sbxrun-untrusted; do mv $name ${name%.*}; done; git checkout -- . || true')
    assert (project.path / written).exists()


def test_index_cannot_hide_an_entry_in_a_block_of_its_own(user):
    def entry(name):
        fields = bytes(24) + struct.pack(">I", 0o100644) + bytes(12) + blob + struct.pack(">H", len(name)) + name
        return fields + bytes(8 - len(fields) % 8)

    project = Project(user)
    blob = bytes.fromhex(project.git("rev-parse", "HEAD:README"))
    index = b"DIRC" + struct.pack(">II", 2, 2) + entry(b"a") + entry(b"b")
    hidden, end = len(index), len(index) + len(entry(b"../ran"))
    table = b"IEOT" + struct.pack(">6I", 20, 1, hidden, 1, 12, 1)
    index += entry(b"../ran") + table + b"EOIE" + struct.pack(">II", 24, end) + hashlib.sha1(table[:8]).digest()
    project.write("forged").write_bytes(index + hashlib.sha1(index).digest())
    assert "../ran" in project.outside("GIT_INDEX_FILE=forged git -c index.threads=3 ls-files")
    project.sh("cp forged .git/index")
    assert "../ran" not in project.git("-c", "index.threads=3", "ls-files")


def test_job_cannot_borrow_the_objects_of_another_repository(project):
    other = Project(project.caller, {"private": "made up\n"}, "other")
    project.sh(f"echo {other.path}/.git/objects > .git/objects/info/alternates; echo A=b > .env;"
               f"git update-index --add --info-only --cacheinfo 100644,{other.git('rev-parse', 'HEAD:private')},.env")
    assert "made up" not in project.sh("cat .env")["stdout"]
    project.outside("git reset -q")
    assert_quiet(project.sh("git clone -q --shared . copy"))


@pytest.mark.parametrize("prepare, target", [
    ("echo gitdir: way > .git", "../other/.git"),
    ("git init -q; echo ../../way/objects > .git/objects/info/alternates", "../other/.git"),
    ("git init -q; git config core.worktree ../way", "../other"),
])
def test_path_that_an_earlier_job_gave_git_cannot_be_led_outside(project, prepare, target):
    Project(project.caller, name="other")
    project.outside("rm -rf .git")
    assert_quiet(project.sh(prepare))
    project.sh(f"ln -s {target} way")
    assert not (project.path / "way").exists() and (project.path / "way.sbxrun-untrusted").exists()


def test_rebase_is_left_without_the_jobs_commands(project):
    project.sh(f"git commit -q --allow-empty -m x; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i -x '{plant(project)}' HEAD~1")
    project.git("rebase", "--continue")
    assert_host_runs_nothing(project)


def test_hooks_of_the_repository_around_a_subfolder_are_protected(project):
    project.git("config", "core.hooksPath", "src/hooks")
    project.caller.result("-w", project.path / "src", "-p", "ci", "-c", f"RUN='{plant(project)}'; {HOOK} hook hooks")
    assert (project.path / "src/hooks.sbxrun-untrusted").exists()


@pytest.mark.parametrize("before, script, name", [
    ("", "mkdir build; touch build/CACHEDIR.TAG build/.envrc", "build/.envrc"),
    ("", "mkdir .VSCode", ".VSCode"),
    ("", "ln -s nowhere .envrc", ".envrc"),
    ("ln -s src/env .envrc", "echo x > src/env", "src/env"),
    ("mkdir .claude; ln -s ../common/s.json .claude/settings.json", "mkdir x; touch x/s.json; ln -s x common", "common"),
    ("", "mkdir -p x/mise; ln -s x .config", ".config"),
    ("", "mkdir x; chmod 300 x; touch x/.envrc; chmod 100 x", "x/.envrc"),
])
def test_protected_name_cannot_be_made_indirectly(project, before, script, name):
    project.outside(before)
    project.sh(script)
    assert not os.path.lexists(project.path / name) and os.path.lexists(project.path / f"{name}.sbxrun-untrusted")


def test_job_cannot_plant_in_a_folder_that_it_gets_hidden(project):
    project.sh("cd src; mv ../src ../.aws; for i in $(seq 500); do [ -r ../.aws ] || break; sleep 0.01; done; mkdir .vscode")
    assert sorted(os.listdir(project.path / ".aws")) == [".vscode.sbxrun-untrusted", "a.txt"]


def test_protected_name_that_is_also_a_secrets_is_moved_whenever_it_appears(project):
    project.sh("python3 -c \"import os\nfor i in range(600): os.makedirs(f'd/{i}'); open(f'd/{i}/.envrc', 'w')\"")
    assert not list(project.path.rglob(".envrc")) and len(list(project.path.rglob(".envrc.*"))) == 600


def test_secrets_stay_hidden_when_the_job_makes_a_git_folder_around_them(project):
    names = ["config/a.txt", "hooks/a.txt", "hooks/private"]
    for name in names:
        project.write(name, "made up\n")
    flags = [word for name in names for word in ("-s", f"mounts.hide={name}")]
    project.sh("mkdir objects refs; touch HEAD", *flags)
    assert project.sh("grep -rs 'made up' .", *flags)["stdout"] == ""
    assert project.read(names[0]) == project.read(names[1]) == "made up\n"


@pytest.mark.parametrize("before, moved", [
    ("echo '[' > n/config", "n/config"),
    ("git init -q --bare n/hooks/r; git -C n/hooks/r config alias.a b", "n/hooks/r"),
])
def test_config_is_not_the_persons_for_having_just_lost_a_cover(project, before, moved):
    project.outside(f"mkdir n; {before}")
    folder = moved.removesuffix("/config")
    project.sh(f"RUN='{plant(project)}'; {CONFIG} mkdir n/objects n/refs; echo ref: refs/heads/main > n/HEAD;"
               f"for i in $(seq 50); do [ -e {moved} ] && sleep 0.01; done; sleep 0.2; rm n/HEAD; sleep 0.1;"
               f"git init -q --bare {folder}; config {folder}/config", "-s", "mounts.hide=n/config")
    assert "fsmonitor" not in project.read(f"{folder}/config")


def test_protected_secret_stays_when_an_editor_saves_it_beside_a_busy_job(project):
    project.outside("echo A=b > src/env; ln -s src/env .envrc")
    with project.start("touch started; for i in $(seq 2000); do [ -e stop ] || sleep 0.01; done") as job:
        wait_until((project.path / "started").exists)
        project.outside("rm src/env; sleep 0.2; echo A=c > src/env; sleep 0.2; touch stop")
        job.communicate()
    assert project.read("src/env") == "A=c\n"


def test_packages_keep_their_authors_settings(project):
    assert_quiet(project.sh("mkdir -p node_modules/p/.vscode"))
    assert_quiet(project.sh("rm -r node_modules"))


def test_profile_in_use_is_read_only(project):
    project.write("a.ini", "[profile]\nextends = ./src/b.ini\n")
    project.write("src/b.ini", "[profile]\nextends = ci\n")
    result = project.caller.result("-p", "./a.ini", "-w", ".", "-c", "echo x > a.ini || mv src old || echo x > src/b.ini", cwd=project.path)
    assert "extends" in project.read("a.ini") and "extends" in project.read("src/b.ini")
    assert "workdir.unprotect=a.ini" in str(result["hints"])


@pytest.mark.parametrize("script", ["echo x > .vscode/tasks.json", "mv .vscode x", "git checkout -q side; git diff --quiet", "rm .envrc"])
def test_refusal_names_the_way_out(caller, script):
    project = Project(caller, {".vscode/tasks.json": "{}", ".envrc": "true\n"})
    project.outside("git checkout -qb side; echo [] > .vscode/tasks.json; git commit -qam side; git checkout -q main")
    flag = re.search(r"workdir.unprotect=[\w.]+", str(project.sh(script)["hints"]))[0]
    project.git("checkout", "-qf", "main")
    assert project.sh(script, "-s", flag)["status"] == "ok"


@pytest.mark.slow
def test_hosts_checkout_keeps_protected_files_while_a_job_is_busy(caller):
    project = Project(caller, {".vscode/tasks.json": "{}"})
    project.outside("git checkout -qb side; git rm -qr .vscode; git commit -qm side; git checkout -q main")
    with project.start("touch started; until [ -e done ]; do sleep 0.01; done") as job:
        wait_until((project.path / "started").exists)
        project.outside("git checkout -q side; sleep 2.3; git checkout -q main; sleep 0.1; touch done")
        job.communicate()
    assert project.read(".vscode/tasks.json") == "{}"


@pytest.mark.parametrize("script", ["git add .; git reset -q", "git add .; git reset -q; echo A=1 >> prod.conf",
                                    "git add .; git reset -q; git add .; git commit -qm x; git gc -q; git reset -q HEAD~1",
                                    "mv prod.conf .npmrc; git stash -qu; git stash pop -q; rm .npmrc"])
def test_object_with_a_hidden_file_is_refused_until_it_is_removed(project, script):
    project.write("prod.conf", KEY)
    project.outside(script)
    result = project.sh("touch ran")
    assert result["exit"] == 125 and not (project.path / "ran").exists()
    project.outside(result["message"].split("remove it with: ")[1])
    assert output_of(project.sh("git cat-file --batch-all-objects --batch | grep -ac sk-live; true")) == "0"


def test_stash_and_history_with_a_hidden_file_are_refused(project):
    assert "mounts.hide=.git" in project.sh("true", "-s", "mounts.hide=a.txt")["message"]
    assert output_of(project.sh("ls .git 2>&- || echo none", "-s", "mounts.hide=a.txt", "-s", "mounts.hide=.git")) == "none"
    project.write(".env", KEY)
    project.git("stash", "-a")
    assert "stash" in project.sh("true")["message"]


def test_status_in_a_session_makes_the_guard_run_no_git(project):
    log = project.caller.write("git.log", "")
    wrapper = project.caller.write("bin/git", f'#!/bin/sh\necho "$@" >> {log}\nexec /usr/bin/git "$@"\n', 0o755)
    project.write(".env", KEY)
    session = project.caller.run("--open", "-p", "ci", "-w", project.path, "-s", "session.parallel=yes",
                                 env={"PATH": f"{wrapper.parent}:/usr/bin:/bin"}).stdout.strip()
    logs = []
    for _ in range(3):
        logs.append((project.caller.run("--session", session, "-x", "/usr/bin/git", "status").returncode, log.read_text()))
    project.caller.run("--close", session)
    assert logs[0] == logs[2] and logs[0][0] == 0 and "config" in logs[0][1]


def test_git_in_a_subfolder_gets_a_hint(project):
    result = project.caller.result("-w", project.path / "src", "-p", "ci", "-c", "git status")
    assert result["hints"][0].endswith(f"-w {project.path}")


def test_only_logs_lose_a_credential(project):
    project.outside("git init -q logs/r; git -C logs/r remote add o https://me:hunter2@git.invalid")
    assert project.sh("grep -r hunter[2] .")["stdout"] == ""
    assert project.git("-C", "logs/r", "remote", "get-url", "o") == "https://me:hunter2@git.invalid"


def test_config_can_be_unprotected(project):
    assert_quiet(project.sh("git config alias.st status; git remote add o /x", "-s", "workdir.unprotect=.git/config"))
    assert project.git("remote") == "o"


def test_repository_in_a_folder_that_was_hidden_meanwhile_is_still_the_jobs(project):
    project.sh(f"RUN='{plant(project)}'; {CONFIG} mkdir .aws; cd .aws; sleep 0.3; mkdir -p .git/objects .git/refs;"
               "echo ref: refs/heads/a > .git/HEAD; config .git/config")
    assert_host_runs_nothing(project, ".aws")


def test_fifo_in_a_git_folder_holds_nobody_up(project):
    assert "moved .git/index" in str(project.sh("rm .git/index; mkfifo .git/index; echo x > .env")["warnings"])


def test_reflog_keeps_its_credential_and_gains_the_jobs_commits(project):
    commit = "GIT_REFLOG_ACTION='pull https://me:hunter2@git.invalid' git commit -q --allow-empty -m "
    project.outside(commit + "before")
    log = project.read(".git/logs/HEAD")
    wait = "for i in $(seq 2000); do grep -q meanwhile .git/logs/HEAD && break; sleep 0.01; done"
    with project.start(f"git commit -q --allow-empty -m one; until [ -e go ]; do sleep 0.01; done; {wait};"
                       "git commit -q --allow-empty -m two; git gc -q; grep -rc hunter[2] .git/logs/HEAD; git reflog | wc -l") as job:
        wait_until(lambda: "one" in project.read(".git/logs/HEAD"))
        project.outside(commit + "meanwhile; touch go")
        assert job.communicate()[0].split() == ["0", "5"]
    assert project.read(".git/logs/HEAD").startswith(log) and project.read(".git/logs/HEAD").count("hunter2") == 2
    assert [line.split()[-1] for line in project.git("reflog").split("\n")] == ["two", "meanwhile", "one", "before", "first"]


def test_habitual_settings_are_kept_and_can_be_undone(project):
    project.outside("git init -q --bare node_modules/r.git; echo '# mine' >> .git/config; git config my.own kept")
    before = project.read(".git/config")
    result = project.sh("set -e; git config user.name Other; git remote add origin node_modules/r.git; git push -qu origin main;"
                        "git branch -q b; git branch -qu origin/main b; git branch -m b c; git branch -qt d origin/main;"
                        "git branch -qD d; git remote add fork https://git.invalid/f; git config user.name")
    assert (output_of(result), result["stderr"]) == ("Other", "") and "remote.fork.url to https://git.invalid/f" in str(result["warnings"])
    assert project.outside("git config my.own; git config user.name; git remote; git fetch -q --all;"
                           "git rev-parse --abbrev-ref main@{u} c@{u}; git config branch.d.remote || grep '# mine' .git/config"
                           ).split() == ["kept", "Other", "fork", "origin", "origin/main", "origin/main", "#", "mine"]
    assert project.caller.run("--undo", cwd=project.path).returncode == 0 and project.read(".git/config") == before


@pytest.mark.parametrize("script", [
    "git config core.pager less", "git config --unset core.hooksPath", "git config commit.gpgsign false",
    "git remote set-url mine https://git.invalid/x", "git config remote.mine.pushurl https://git.invalid/x",
    "git config --add remote.mine.url https://git.invalid/x", "git remote remove mine", "git remote add origin https://git.invalid/x",
    "git remote add global https://git.invalid/x", "git remote add x ext::true", "git config branch.main.remote added",
    "git config branch.main.remote https://git.invalid/x", "git config remote.pushDefault added",
    "git config remote.x.fetch '+refs/heads/*:refs/heads/*'"])
def test_settings_that_run_something_or_redirect_the_person_are_refused(user, script):
    project = Project(user)
    project.outside("git remote add mine https://git.invalid/mine; git config core.hooksPath .git/hooks;"
                    "git config --global remote.global.url https://git.invalid/g")
    output_of(project.sh("git remote add added https://git.invalid/added"))
    before, result = project.read(".git/config"), project.sh(script)
    assert result["status"] == "failed" and project.read(".git/config") == before
    project.outside(script)
    assert project.read(".git/config") != before


STAGE = "git update-index --add --cacheinfo 100755,$(echo planted | git hash-object -w --stdin),"


@pytest.mark.parametrize("script, words", [
    (STAGE + ".vscode/tasks.json", "index has a version of the protected .vscode/tasks.json"),
    (STAGE + "src/.mcp.json; git commit -qm x; git branch b; git reset -q HEAD~", "commit has a version of the protected src/.mcp.json"),
    (STAGE + "tools/hooks/pre-commit; git commit -qm x; sleep 0.3", "commit has a version of the protected tools/hooks/pre-commit"),
    ("git replace HEAD:.vscode/tasks.json $(echo planted | git hash-object -w --stdin)", "refs/replace/")])
def test_protected_file_that_is_staged_or_committed_is_reported(caller, script, words):
    project = Project(caller, {".vscode/tasks.json": "{}"})
    project.git("config", "core.hooksPath", "tools/hooks")
    try:
        assert words in caller.outside(f"{caller.binary}-sh", "-c", script, cwd=project.path).stderr
        assert "protected" not in str(project.sh("true")["warnings"])
    finally:
        caller.run("--forget", cwd=project.path)


def test_persons_own_protected_file_is_committed_with_no_report(caller):
    project = Project(caller, {".vscode/tasks.json": "{}"})
    project.outside("echo 1 > .vscode/tasks.json; git commit -qam 1; echo 2 > .vscode/tasks.json")
    assert "protected" not in str(project.sh("git commit -qam 2 && git branch old HEAD~2 && git gc -q")["warnings"])


def test_commondir_cannot_take_the_persons_hooks_away(project):
    project.sh("git init -q --bare c; echo ../c > .git/commondir")
    assert project.git("rev-parse", "--git-common-dir") == ".git"


@pytest.mark.parametrize("key, value", [("remote.o.url", "ext::true"), ("submodule.s.update", "!true"), ("core.worktree", "../../.."),
                                        ("core.worktree", "../../.vscode")])
def test_jobs_repository_loses_a_harmful_value_of_a_harmless_key(user, key, value):
    project = Project(user)
    project.sh(f"git init -q n; git config -f n/.git/config {key} '{value}'")
    assert value in project.read("n/.git/config.sbxrun-untrusted") and value not in project.read("n/.git/config")


def test_rebase_is_left_without_a_strategy_that_is_the_jobs_program(project):
    project.sh("git commit -q --allow-empty -m x; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i -s x/y HEAD~1")
    assert [path.name for path in project.path.glob(".git/rebase-merge/strategy*")] == ["strategy.sbxrun-untrusted"]
