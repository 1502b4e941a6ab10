"""One rule keeps secrets from the job, whichever way their folder comes in."""
import hashlib
import json
import os
import time

import pytest

from harness import PYTHON, output_of
from repository import TREES, ci, inside, make_repository, outside
from secret_samples import CERTIFICATE, KEY, MARK, ORDINARY, SECRETS, TOKEN

LIST = "find . -name .git -prune -o -type f -printf '%P\\n'"
FIND_MARK = f"grep -rlas '[{MARK[0]}]{MARK[1:]}'"
WAYS = {"input": ["-i", "."], "workdir": ["-C", "."], "ci": ["-p", "ci", "-C", "."], "subfolder": ["-i", "../repo"],
        "staged": ["--staged", "-p", "../all.ini"]}


def files_seen(caller, *flags):
    caller.write("all.ini", "[profile]\nextends = ci\n[workdir]\nwith = *\n")
    result = caller.result(*flags, "-s", "limits.stdout=64K", "-x", "sh", "-c", f"cd repo 2>&-; {LIST}", cwd=caller.folder / "repo")
    return set(output_of(result).splitlines()), " ".join(result["warnings"])


@pytest.mark.parametrize("way, is_repository", [(way, True) for way in WAYS] + [("input", False), ("ci", False)])
def test_untracked_secrets_stay_out_and_ordinary_files_come(caller, way, is_repository):
    if is_repository:
        make_repository(caller, "echo '*' > .git/info/exclude")
    for name, content in {**SECRETS, **ORDINARY}.items():
        caller.write(f"repo/{name}", content)
    seen, warnings = files_seen(caller, *WAYS[way])
    assert seen == set(ORDINARY)
    assert "hidden from the job" in warnings and "node_modules" not in warnings and MARK not in warnings


@pytest.mark.parametrize("setting", ["mounts.show=*", "mounts.hide="])
def test_they_come_when_the_caller_says_so(user, setting):
    for name, content in SECRETS.items():
        user.write(f"repo/{name}", content)
    assert files_seen(user, "-i", ".", "-s", setting)[0] == set(SECRETS)
    assert files_seen(user, "-C", ".", "-s", "mounts.show=redis.conf")[0] == {"redis.conf"}


@pytest.mark.parametrize("way", ["input", "workdir", "ci"])
def test_tracked_file_and_a_builds_copy_of_it_are_no_secret(user, way):
    make_repository(user, f"echo 'password = {MARK}' > fixture.ini")
    outside(user, "mkdir build; cp fixture.ini build; echo '# edited' >> fixture.ini; echo 'password = other1' > build/own.ini")
    assert files_seen(user, *WAYS[way])[0] == {"fixture.ini", "build/fixture.ini"}


def test_input_folder_is_hidden_like_a_work_tree_and_a_named_file_is_given(caller):
    make_repository(caller, "mkdir data; echo plain > data/a; echo private > data/b")
    outside(caller, f"git remote add o https://me:{MARK}@example.test/r; mkdir .ssh; echo {MARK} | tee .env data/.env > .ssh/id_rsa")
    assert files_seen(caller, "-i", ".", "-s", "mounts.hide=data/b")[0] == {"data/a"}
    assert caller.run("-i", ".", "-x", "sh", "-c", FIND_MARK + " .", cwd=caller.folder / "repo").returncode == 1
    assert files_seen(caller, "-i", ".", "-i", ".env", "-i", "data/.env")[0] == {".env", "data/.env", "data/a", "data/b"}
    assert files_seen(caller, "-i", "data", "-i", "data/.env", "-s", "mounts.hide=b")[0] == {"data/.env", "data/a"}


@pytest.mark.parametrize("way", ["input", "workdir", "ci"])
def test_other_files_with_the_same_secret_stay_out(user, way):
    make_repository(user, "touch kept")
    outside(user, f"""mkdir etc; echo {MARK} > etc/dev; ln -s etc/dev .env; ln -s kept .env.test; ln -s .env again
                      echo "PASSWORD = '{MARK}'" > local.py; {PYTHON} -m compileall -q local.py; printf 'b0VIM\\0{MARK}' > .local.py.swp""")
    assert files_seen(user, *WAYS[way])[0] == {"kept"}


def test_session_and_batch_go_by_the_same_rule(user, open_session):
    user.write("data/redis.conf", SECRETS["redis.conf"]), user.write("data/a")
    assert output_of(open_session(user, "-p", "sh", "-C", "data").sh("ls | grep -v main")) == "a"
    assert output_of(open_session(user, "-p", "sh").sh("ls data", "-i", "data")) == "a"
    done = user.run("--batch", "-p", "sh", input=json.dumps({"code": "ls data", "inputs": ["data"]}))
    assert json.loads(done.stdout)["stdout"] == "a\n"


@pytest.mark.parametrize("flags", TREES + [("--staged", "--with", "app")], ids=["workdir", "staged", "with"])
def test_tracked_hidden_name_is_given_as_git_has_it(caller, flags):
    make_repository(caller, "mkdir -p app/.aws; echo placeholder | tee app/.env app/same.key > app/.aws/config; echo a > app/.env.dir")
    outside(caller, f"""cd app; echo staged > .env; git add .env; rm .env.dir; mkdir .env.dir
                        echo {MARK} | tee .env .aws/config .env.dir/a > .env.new; git add -N .env.new""")
    result = ci(caller, f"cd app; cat .env same.key .aws/config; ! {FIND_MARK} /job/", *flags)
    assert output_of(result).split() == ["staged", "placeholder", "placeholder"]
    assert "staged version of: app/.env," in " ".join(result["warnings"]) or flags[0] == "--staged"


def test_apply_never_writes_the_placeholder_over_the_real_key(user):
    repo = make_repository(user, "echo placeholder > .env")
    outside(user, f"echo {MARK} > .env; echo 'password={MARK}' > db.ini")
    ci(user, "echo more >> .env; echo new > db.ini", "-C", ".", "--apply", "-s", "workdir.apply=*")
    assert [MARK in (repo / name).read_text() for name in (".env", "db.ini")] == [True, True]


@pytest.mark.parametrize("filter, name", [("x", ".env"), ("git-crypt", "prod/values")])
def test_what_a_filter_decrypts_is_not_given(user, filter, name):
    make_repository(user, f"""git config filter.{filter}.clean base64; git config filter.{filter}.smudge 'base64 -d'
                              echo '{name} filter={filter}' > .gitattributes; mkdir prod; echo {MARK} > {name}""")
    assert inside(user, f"base64 -d {name}", "-C", ".") == MARK


@pytest.mark.parametrize("way", ["input", "workdir", "ci", "staged"])
@pytest.mark.parametrize("clean, smudge, text", [("base64", "base64 -d", f"it opens with {MARK}"),
                                                 ("gzip -n", "gunzip", MARK),
                                                 (f"sed s/{MARK}/UNSET/", f"sed s/UNSET/{MARK}/", f"password = {MARK}"),
                                                 (f"sed s/{MARK}/UNSET/", "cat", f"password = {MARK}")])
def test_filter_of_any_name_keeps_its_secret(user, way, clean, smudge, text):
    make_repository(user, f"""git config filter.own.clean '{clean}'; git config filter.own.smudge '{smudge}'
                              echo 'values filter=own' > .gitattributes; echo '{text}' > values; touch -d yesterday values""")
    flags = ["--staged"] if way == "staged" else WAYS[way]
    result = user.result(*flags, "-x", "sh", "-c", f"find . -name values; ! {FIND_MARK} .", cwd=user.folder / "repo")
    assert output_of(result) == ("" if way == "input" else "./values")


@pytest.mark.slow
def test_filtered_file_that_was_harmless_is_examined_again_when_it_changes(user):
    unset = "x" * len(MARK)
    make_repository(user, f"""git config filter.own.clean 'sed s/{MARK}/{unset}/'; echo 'values filter=own' > .gitattributes
                              echo 'password = {unset}' > values; sleep 3""")
    assert [inside(user, "cat values", "-C", ".") for _ in range(2)] == [f"password = {unset}"] * 2
    outside(user, f"touch -r values ../time; echo 'password = {MARK}' > values; touch -r ../time values")
    assert inside(user, "cat values", "-C", ".") == f"password = {unset}"


@pytest.mark.parametrize("attribute", ["eol=crlf", "filter=lfs"])
def test_tracked_hidden_name_is_given_as_it_is_checked_out(user, attribute):
    make_repository(user, f"git lfs install --local; echo 'a.key {attribute}' > .gitattributes; printf 'a\\r\\n' > a.key")
    result = ci(user, "cat a.key", "-C", ".")
    assert result["stdout"] == "a\r\n" and "staged version" not in str(result["warnings"])


def test_venv_in_the_tree_works_without_its_secrets_and_stays_a_layer(caller):
    make_repository(caller, f"echo venv > .gitignore; {PYTHON} -m venv --without-pip venv; touch venv/lib/{{1..300}}")
    outside(caller, f"""echo 'export API_KEY={MARK}' >> venv/bin/activate
                        printf '[global]\\nindex-url = https://me:{MARK}@example.test/\\n' > venv/pip.conf""")
    for flags in TREES:
        script = f". venv/bin/activate; python -c 'import sys; print(sys.prefix[-5:])'; stat -fc %T venv/lib; ! {FIND_MARK} /job/"
        assert inside(caller, script, *flags).split() == ["/venv", "overlayfs"]


def test_toolchains_come_without_their_secrets(caller):
    caller.outside(PYTHON, "-m", "venv", "--without-pip", "venv")
    with open(caller.folder / "venv/bin/activate", "a") as script:
        script.write(f"export API_KEY={MARK}\n")
    caller.write("bin/deploy", f"#!/bin/sh\nTOKEN={TOKEN}\necho deployed", 0o700)
    caller.write("bin/hello", "#!/bin/sh\necho hello", 0o700)
    for name, text in {"conda-meta/history": "", "ssl/client.key": KEY, "ssl/cacert.pem": CERTIFICATE,
                       "lib/test/a.pem": "shipped\n"}.items():
        caller.write(f"conda/{name}", text)
    caller.write("conda/bin/tool", "#!/bin/sh\n", 0o755)
    top = caller.folder
    env = {"PATH": f"{top}/bin:{top}/venv/bin:{top}/conda/bin:/usr/bin"}
    script = f". {top}/venv/bin/activate; hello; cat {top}/conda/lib/test/a.pem; wc -l < {top}/conda/ssl/cacert.pem; ! {FIND_MARK} {top}"
    result = caller.sh(script, env=env)
    assert output_of(result).split() == ["hello", "shipped", "3"] and f"{top}/bin/deploy" in result["warnings"][0]
    assert output_of(caller.result("-p", "sh", "-x", "deploy", env=env)) == "deployed"
    assert caller.result("-x", "python3", "-c", f"exit({MARK!r} in open('{top}/venv/bin/activate').read())",
                         env={"PATH": f"{top}/venv/bin"})["status"] == "ok"


def test_conda_file_is_public_until_it_is_edited(user):
    sample = "# input_password = secret\nsecret = pass:insta\n"
    user.write("conda/conda-meta/openssl-4.0.1-0.json", f'{{"sha256": "{hashlib.sha256(sample.encode()).hexdigest()}"}}')
    tool, settings = user.write("conda/bin/tool", "#!/bin/sh\n", 0o755), user.write("conda/ssl/openssl.cnf", sample)
    result = user.sh(f"cat {settings}", "--tool", tool)
    assert (result["stdout"], result["warnings"]) == (sample, [])
    settings.write_text(f"{sample}input_password = {MARK}\n")
    result = user.sh(f"cat {settings}", "--tool", tool)
    assert MARK not in output_of(result) and str(settings) in result["warnings"][0]


def test_file_that_gains_a_secret_is_read_again(user):
    paths = [user.write(f"data/{number}.cfg", "port = 10") for number in range(20)]
    user.mkdir(".cache")
    time.sleep(3.1)  # a file that has just changed is never remembered

    def opened():
        done = user.outside("strace", "-o", "calls", "-e", "openat", user.binary, "--explain", "-i", "data", "-x", "true")
        return done.returncode, (user.folder / "calls").read_text().count('.cfg", O_RDONLY|O_NOCTTY|O_NONBLOCK')

    assert opened()[1] >= 20 and opened() == (0, 0)
    times = paths[0].stat()
    paths[0].write_text("db_pw=abc")
    os.utime(paths[0], ns=(times.st_atime_ns, times.st_mtime_ns))
    assert len(output_of(user.sh("ls data", "-i", "data")).split()) == 19
    for path in (user.folder / ".cache/sbxrun/clean").iterdir():
        path.write_bytes(b"\xff" * 100)
    assert len(output_of(user.sh("ls data", "-i", "data")).split()) == 19
    assert output_of(user.sh("ls -A .cache", "-C", ".")) == ""


@pytest.mark.parametrize("folder, name", [("data", "data/old"), ("node_modules", "node_modules/own"), ("build", "build/a/b")])
def test_rename_on_the_host_uncovers_nothing(caller, folder, name):
    repo = make_repository(caller, f"echo {folder} > .gitignore; mkdir -p {name}; touch {folder}/{{1..300}}")
    outside(caller, f"echo API_KEY={MARK} > {name}/.env")
    with caller.start("-p", "ci", "-C", ".", "-x", "sh", "-c", f"echo ready; read line; {FIND_MARK} .", cwd=repo, stdin=-1) as job:
        assert job.stdout.readline() == b"ready\n"
        (repo / name).rename(repo / folder / "renamed")
        assert job.communicate(b"\n", timeout=60)[0] == b"" and job.returncode == 1


def test_only_dependency_and_build_folders_are_layers(user):
    make_repository(user, """for name in data node_modules target any; do mkdir $name; touch $name/{1..300}; echo $name >> .gitignore; done
                             touch any/CMakeCache.txt""")
    assert inside(user, "stat -fc %T data node_modules target any", "-C", ".").split() == ["tmpfs"] + ["overlayfs"] * 3
