"""The job finds the programs of the caller's PATH, in its order, and no secret comes with them (run.tools)."""
import json
import os
import shutil
import tempfile

import pytest

from harness import PYTHON, batch, output_of

SECRET = "s3cr3t-t0ken"


def on_path(caller, *folders, **variables):
    entries = [str(caller.folder / folder) for folder in folders]
    return {"PATH": ":".join([*entries, "/usr/bin", "/bin"]), **{name: str(value) for name, value in variables.items()}}


def script(caller, path, code, mode=0o755):
    return caller.write(path, f"#!/bin/sh\n{code}\n", mode)


def install(caller, prefix, name, says=None):
    """A program that works only with its lib folder beside it."""
    caller.write(f"{prefix}/lib/version", f"{says or os.path.basename(prefix)}\n")
    return script(caller, f"{prefix}/bin/{name}", 'cat "$(dirname "$(readlink -f "$0")")/../lib/version"')


def link(caller, path, target):
    (caller.mkdir(os.path.dirname(path)) / os.path.basename(path)).symlink_to(target)


def own_group(caller):
    """An ordinary user's folder can be a layer only if it has the user's group."""
    if caller.uid != os.getuid():
        for path in caller.folder.rglob("*"):
            os.chown(path, -1, caller.uid, follow_symlinks=False)


def ci(caller, code, env, *flags):
    caller.mkdir("tree")
    return caller.result("-p", "ci", "-C", "tree", *flags, "-c", code, env=env)


def words(result):
    assert result["warnings"] == []
    return output_of(result).split()


def leaks(caller, env, *flags):
    """The files and variables of the job that hold the secret."""
    pattern = f"'[{SECRET[0]}]{SECRET[1:]}'"  # so that the script does not find itself
    search = f"grep -rls {pattern} {caller.folder} ~ /etc/sbxrun /job; env | grep {pattern}; true"
    result = ci(caller, search, env, *flags)
    assert SECRET not in json.dumps(result["warnings"])
    return output_of(result).split()


def make_venv(caller, where, base=PYTHON):
    assert caller.outside(base, "-m", "venv", "--without-pip", where).returncode == 0
    caller.write(next((caller.folder / where).glob("lib/python*/site-packages")) / "mine.py", "value = 42")


def install_python(caller, prefix):
    """A Python of its own, whose library is a link to the system's."""
    name = os.path.basename(os.path.realpath(PYTHON))
    program = caller.write(f"{prefix}/bin/{name}", open(PYTHON, "rb").read(), 0o755)
    link(caller, f"{prefix}/bin/python3", name)
    link(caller, f"{prefix}/lib/{name}", f"/usr/lib/{name}")
    return program


# The order of PATH

@pytest.mark.parametrize("source", ["-C.", "--staged"])
@pytest.mark.parametrize("venv", ["venv", "tree/.venv"])
def test_make_runs_the_active_venv_and_fails_as_outside(caller, venv, source):
    make_venv(caller, venv)
    caller.write("tree/Makefile", "test:\n\t@python3 check.py\n")
    caller.write("tree/check.py", "try: import mine\nexcept ImportError: exit(0)\nexit(print(mine.value) or 1)")
    assert caller.shell("cd tree; git init -q; git add Makefile check.py").returncode == 0
    env = on_path(caller, f"{venv}/bin", VIRTUAL_ENV=caller.folder / venv)
    result = caller.result("-p", "ci", source, "-x", "make", "test", env=env, cwd=caller.folder / "tree")
    assert (result["exit"], result["stdout"], result["warnings"]) == (2, "42\n", [])


def test_path_keeps_the_callers_order(caller):
    for name in "first", "second":
        install(caller, name, "tool")
    install(caller, "late", "ls")
    install(caller, "late", "only-late")
    env = {"PATH": f"{caller.folder}/second/bin:/nowhere:{caller.folder}/first/bin:/usr/bin:{caller.folder}/late/bin"}
    assert words(caller.sh("tool; only-late; ls -d /", env=env)) == ["second", "late", "/"]
    script(caller, "late/bin/show", "echo $PATH")
    assert output_of(caller.result("-p", "sh", "-x", "show", env=env)).startswith(env["PATH"].replace(":/nowhere", ""))


def test_other_profiles_bring_nothing(user):
    install(user, "one", "tool")
    env = on_path(user, "one/bin")
    assert user.result("-x", "sh", "-c", "tool", env=env)["exit"] == 127
    assert user.sh("tool", "-s", "run.tools=", env=env)["exit"] == 127


def test_tool_brings_only_what_it_names(caller):
    install(caller, "one", "a")
    install(caller, "two", "b")
    install(caller, "two", "a")
    install(caller, "three", "c")
    env = on_path(caller, "one/bin", "two/bin", "three/bin")
    result = caller.result("--tool", "b", "--tool", "a", "-x", "sh", "-c", "a; b; command -v c || echo none", env=env)
    assert words(result) == ["one", "two", "none"]
    assert words(caller.result("--tool", "three/bin/c", "-x", "sh", "-c", "c")) == ["three"]
    missing = caller.result("--tool", "absent", "-x", "true")
    assert missing["exit"] == 127 and "run.tools: absent was not found" in missing["message"]


def test_entries_in_the_tree_lead_to_the_copy(caller):
    script(caller, "tree/node_modules/pkg/cli", "echo live")
    link(caller, "tree/node_modules/.bin/cli", "../pkg/cli")
    script(caller, "tree/scripts/near", "echo near")
    env = on_path(caller, "tree/node_modules/.bin", "tree/later")
    env["PATH"] = f"scripts:{env['PATH']}"
    code = "sed -i s/live/copy/ node_modules/pkg/cli; cli; near; mkdir later; cp scripts/near later/made; made"
    assert words(ci(caller, code, env)) == ["copy", "near", "near"]


def test_untracked_entry_is_reported_with_staged(user):
    script(user, "tree/build/tool", "echo built")
    assert user.shell("cd tree; git init -q; touch a; git add a").returncode == 0
    options = {"env": on_path(user, "tree/build"), "cwd": user.folder / "tree"}
    assert "--with build" in user.result("-p", "ci", "--staged", "-c", "true", **options)["warnings"][0]
    assert words(user.result("-p", "ci", "--staged", "--with", "build", "-c", "tool", **options)) == ["built"]


def test_entry_under_var_tmp(user):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        script(user, f"{folder}/tool", "echo ran")
        assert words(user.sh("tool", env=on_path(user, folder))) == ["ran"]


def test_private_programs(caller):
    install(caller, "open", "ls").chmod(0o700)
    script(caller, "bin/cut", "echo mine", 0o744)
    assert words(caller.sh("ls; cut", env=on_path(caller, "open/bin", "bin"))) == ["open", "mine"]


def test_broken_entries_do_not_stop_a_run(caller):
    caller.mkdir("closed").chmod(0)
    caller.write("file")
    link(caller, "loop", "loop")
    link(caller, "bin/dangling", "/nowhere")
    link(caller, "bin/loop", "loop")
    os.mkfifo(caller.folder / "bin/pipe", 0o777)
    env = on_path(caller, "closed", "file", "loop", "bin", "missing", "/proc/self", "/dev", "/job", "/etc")
    assert output_of(caller.sh("echo ran", env=env)) == "ran"


def test_many_programs_take_few_mounts_and_too_many_are_reported(user):
    for number in range(1000):
        script(user, f"many/p{number}", f"echo {number}")
        script(user, f"mixed/q{number}", f"echo {number}")
    user.write("many/notes", SECRET)
    user.mkdir("mixed/folder")
    result = user.sh(f"p999; cat {user.folder}/many/notes", env=on_path(user, "many", "mixed"))
    assert output_of(result) == "999"
    assert len(result["warnings"]) == 1 and "mixed: it takes too many mounts" in result["warnings"][0]


def test_explain_lists_mounts_variables_and_warnings(user):
    make_venv(user, "venv")
    script(user, "stray", "true")
    shown = user.run("-p", "sh", "--explain", env=on_path(user, "venv/bin", ".", VIRTUAL_ENV=user.folder / "venv")).stdout
    for text in "run.tools = auto", f"{user.folder}/venv/lib: read-only", "VIRTUAL_ENV=", "it is a home folder":
        assert text in shown


@pytest.mark.parametrize("isolation", ["gvisor", pytest.param("microvm", marks=pytest.mark.slow)])
def test_backends(with_isolation, isolation):
    caller = with_isolation(isolation)
    make_venv(caller, "venv")
    script(caller, "bin/go", "cat ~/go/pkg/mod/cache/download/a ~/go/pkg/mod/cache/vcs/* 2>/dev/null; true")
    caller.write("go/pkg/mod/cache/download/a", "module")
    caller.write("go/pkg/mod/cache/vcs/config", SECRET)
    code = "python3 -c 'import mine; print(mine.value)'; go"
    assert words(ci(caller, code, on_path(caller, "venv/bin", "bin"), "-m", "256M", "-s", "limits.cpus=1")) == ["42", "module"]


def test_sessions_and_batches(caller, open_session):
    make_venv(caller, "venv")
    script(caller, "bin/npm", "cat ~/.npm/_cacache/a")
    link(caller, "bin/alias", "npm")
    caller.write(".npm/_cacache/a", "package")
    caller.env.update(on_path(caller, "venv/bin", "bin"))
    code, tree = "python3 -c 'import mine; print(mine.value)'; npm", caller.mkdir("tree")
    session = open_session(caller, "-p", "ci", "-C", tree)
    assert [words(session.sh(code)) for _ in range(2)] == [["42", "package"]] * 2
    results, _ = batch(caller, [{"code": code}], "-p", "ci", "-C", tree)
    assert words(results[0]) == ["42", "package"]


# What stays out

def test_home_folder_on_path_brings_nothing(caller):
    script(caller, "deploy", f"echo {SECRET}")
    caller.write("notes", SECRET)
    env = on_path(caller, ".", "..")
    env["PATH"] += ":.::bin"
    assert leaks(caller, env) == []
    assert f"does not get {caller.folder}: it is a home folder" in ci(caller, "true", env)["warnings"][0]


@pytest.mark.parametrize("prefix", [".", ".local", "project"])
@pytest.mark.parametrize("count", [1, 30])
def test_folder_of_programs_brings_only_its_programs(caller, prefix, count):
    for number in range(count):
        script(caller, f"{prefix}/bin/tool{number}", "echo ran")
    caller.mkdir("project/.git")
    for name in "bin/notes", "lib/private", "share/keyring", "conf/a", ".env":
        caller.write(f"{prefix}/{name}", SECRET)
    caller.write(f"{prefix}/bin/token", SECRET, 0o755)
    script(caller, f"{prefix}/bin/.env.sh", SECRET)
    link(caller, f"{prefix}/bin/a", caller.write("plain", SECRET))
    link(caller, f"{prefix}/bin/b", caller.write("executable", SECRET, 0o700))
    link(caller, f"{prefix}/bin/c", script(caller, ".ssh/askpass", SECRET))
    link(caller, f"{prefix}/bin/d", caller.folder)
    env = on_path(caller, f"{prefix}/bin")
    assert leaks(caller, env) == []
    assert output_of(ci(caller, "tool0", env)) == "ran"


def test_unknown_installation_keeps_hidden_names_and_settings_out(caller):
    install(caller, "opt/x", "tool")
    for name in "lib/a/b/.env", "share/server.key", "bin/.netrc", "conf/settings", "etc/token", "lib/mine":
        caller.write(f"opt/x/{name}", SECRET)
    env = on_path(caller, "opt/x/bin")
    assert leaks(caller, env, "-s", "mounts.hide=mine") == []
    assert words(ci(caller, "tool", env)) == ["x"]


def test_credential_and_log_stay_out_of_an_installation(user):
    make_venv(user, "venv")
    user.write("venv/lib/log/other", SECRET)
    assert leaks(user, on_path(user, "venv/bin"), "--log", "venv/lib/log") == []
    user.write("venv/lib/token", SECRET, 0o600)
    user.write("p.ini", "[profile]\nextends = sh\n[network]\nallow = a.test:443\n"
                        "[credential a]\nhost = a.test:443\nheader = A\nfrom_file = venv/lib/token\n")
    assert "the job could read" in user.result("-p", "./p.ini", "-c", "", env=on_path(user, "venv/bin"))["message"]


def test_tree_cannot_choose_what_is_mounted(caller):
    victim = install(caller, "private", "python3", SECRET)
    make_venv(caller, "other")
    caller.write("other/lib/package.py", SECRET)
    link(caller, "tree/node_modules/.bin/a", victim)
    caller.write("tree/node_modules/.bin/b", f"#!{victim}\n", 0o755)
    link(caller, "tree/bin", victim.parent)
    link(caller, "tree/linked", caller.folder / "other")
    caller.write("tree/.venv/pyvenv.cfg", f"home = {victim.parent}\n")
    link(caller, "tree/venv/bin/python", caller.folder / "other/bin/python")
    caller.write("tree/venv/pyvenv.cfg", f"home = {caller.folder}/other/bin\n")
    link(caller, "tree/cache/_cacache", caller.folder / "private")
    script(caller, "programs/npm", "true")
    env = on_path(caller, "tree/node_modules/.bin", "tree/bin", "programs", npm_config_cache=caller.folder / "tree/cache")
    assert leaks(caller, env) == []
    assert "leads out of it" in ci(caller, "true", env)["warnings"][0]


def test_only_harmless_variables_are_passed(user):
    for name in "go", "uv", "cargo", "mvn":
        script(user, f"bin/{name}", "true")
    names = "GOPROXY UV_INDEX_URL CARGO_REGISTRY_TOKEN MAVEN_OPTS JAVA_HOME VIRTUAL_ENV NPM_TOKEN UV_PYTHON".split()
    env = on_path(user, "bin", GOFLAGS=f"-mod=mod -ldflags=-X=a={SECRET}", CGO_ENABLED=0,
                  **dict.fromkeys(names, f"https://me:{SECRET}@a.test"))
    assert leaks(user, env) == []
    result = ci(user, "echo $GOFLAGS $CGO_ENABLED", env)
    assert output_of(result) == "-mod=mod 0" and "UV_PYTHON" in result["warnings"][0] and "GOFLAGS" in result["warnings"][1]


# Languages

def test_venv_that_is_not_active_finds_its_base(caller):
    base = install_python(caller, "elsewhere")
    make_venv(caller, "tree/.venv", base)
    assert words(ci(caller, "readlink -f .venv/bin/python; .venv/bin/python -c 'import mine'", {})) == [str(base)]


def test_uv_has_its_pythons(user):
    script(user, ".local/bin/uv", '"$UV_PYTHON_INSTALL_DIR"/cpython-3*/bin/python3 -c "print(1)"')
    install_python(user, ".local/share/uv/python/cpython-3.x")
    user.write(".local/share/uv/credentials/credentials.toml", SECRET)
    assert words(ci(user, "uv", on_path(user, ".local/bin"))) == ["1"]
    assert leaks(user, on_path(user, ".local/bin")) == []


def test_pip_user_and_pipx(caller):
    name = os.path.basename(os.path.realpath(PYTHON))
    caller.write(f".local/lib/{name}/site-packages/users.py", "print('user')")
    caller.write(".local/bin/one", f"#!{PYTHON}\nimport users", 0o755)
    make_venv(caller, ".local/pipx/venvs/two")
    venv = caller.folder / ".local/pipx/venvs/two"
    link(caller, ".local/bin/two", caller.write(venv / "bin/two", f"#!{venv}/bin/python\nimport mine; print(2)", 0o755))
    caller.write(venv / "pipx_metadata.json", SECRET)
    assert words(caller.sh("one; two", env=on_path(caller, ".local/bin"))) == ["user", "2"]
    assert leaks(caller, on_path(caller, ".local/bin")) == []


def test_python_path_within_the_tree(user):
    user.write("tree/src/mine.py", "print('tree')")
    result = ci(user, "python3 -c 'import mine'", {"PYTHONPATH": f"{user.folder}/tree/src:{user.mkdir('other')}"})
    assert output_of(result) == "tree" and "PYTHONPATH" in result["warnings"][0]


def test_go_that_has_no_lib_folder(user):
    user.write("sdk/go/bin/go", '#!/bin/sh\ncat "${0%/*}/../pkg/tool/a"', 0o755)
    user.write("sdk/go/pkg/tool/a", "found"), user.write("sdk/go/src/runtime/a")
    assert words(ci(user, "go", {"PATH": f"{user.folder}/sdk/go/bin:/usr/bin:/bin"})) == ["found"]


@pytest.mark.parametrize("variable, program, files, secret", [
    ("CONDA_PREFIX", "python", ["conda-meta/", "x86_64-conda-linux-gnu/sysroot"], "conda-meta/history"),
    ("GOROOT", "go", ["pkg/tool/a", "src/runtime/a", "go.env"], "notes"),
    ("JAVA_HOME", "java", ["release", "jmods/a", "conf/a"], "notes"),
    ("MAVEN_HOME", "mvn", ["boot/a", "conf/logging"], "conf/settings.xml")])
def test_installation_in_a_variable(caller, variable, program, files, secret):
    install(caller, "sdk/1.0", program)
    link(caller, "sdk/current", "1.0")
    files = [caller.write(f"sdk/1.0/{name}") and name for name in files if not name.endswith("/")]
    caller.write(f"sdk/1.0/{secret}", SECRET)
    env = on_path(caller, **{variable: caller.folder / "sdk/current"})
    assert words(ci(caller, f"cd ${variable} && bin/{program} && cat {' '.join(files)}", env)) == ["1.0"]
    assert leaks(caller, env) == []


def test_nvm(caller):
    prefix = ".nvm/versions/node/v20"
    install(caller, prefix, "node")
    caller.write(f"{prefix}/lib/node_modules/npm/bin/cli.js", "#!/usr/bin/env node", 0o755)
    link(caller, f"{prefix}/bin/npm", "../lib/node_modules/npm/bin/cli.js")
    caller.write(f"{prefix}/etc/npmrc", SECRET)
    assert words(ci(caller, "npm test", on_path(caller, f"{prefix}/bin"))) == ["v20"]
    assert leaks(caller, on_path(caller, f"{prefix}/bin")) == []


@pytest.mark.parametrize("program, variables, cached, inside, secrets", [
    ("go", {}, "go/pkg/mod/cache/download/a", "", ["go/pkg/mod/cache/vcs/1/config", "go/src/a", ".config/go/env"]),
    ("go", {"GOMODCACHE": "m"}, "m/cache/download/a", "go/pkg/mod/cache/download/a", ["m/cache/vcs/1.info"]),
    ("go", {"GOPATH": "p"}, "p/pkg/mod/cache/download/a", "go/pkg/mod/cache/download/a", ["p/src/a"]),
    ("cargo", {"CARGO_HOME": "c"}, "c/registry/index/a", ".cargo/registry/index/a",
     ["c/credentials.toml", "c/config.toml", "c/registry/index/x/.git/config"]),
    ("cargo", {}, ".cargo/git/db/x/HEAD", "",
     [".cargo/git/db/x/config", ".cargo/git/db/x/FETCH_HEAD", ".cargo/git/checkouts/x/1/.git/config"]),
    ("mvn", {}, ".m2/repository/a", "", [".m2/settings.xml", ".m2/settings-security.xml"]),
    ("gradle", {}, ".gradle/caches/modules-2/a", "",
     [".gradle/gradle.properties", ".gradle/init.d/a", ".gradle/caches/8/scripts/a", ".gradle/wrapper/dists/g/1/g/init.d/a"]),
    ("npm", {}, ".npm/_cacache/a", "", [".npmrc", ".npm/_logs/a"]),
    ("uv", {}, ".cache/uv/CACHEDIR.TAG", "", [".config/uv/uv.toml", ".cache/uv/git-v0/db/1/.git/config"])])
def test_cache_comes_as_a_layer_less_its_secrets(caller, program, variables, cached, inside, secrets):
    script(caller, f"bin/{program}", f"cat ~/{inside or cached} && echo changed > ~/{inside or cached}")
    original = caller.write(cached, "package")
    for secret in secrets:
        caller.write(secret, SECRET)
    own_group(caller)
    env = on_path(caller, "bin", **{name: caller.folder / value for name, value in variables.items()})
    assert words(ci(caller, program, env)) == ["package"]
    assert original.read_text() == "package"
    assert leaks(caller, env) == []


def test_cache_needs_a_project_or_a_name_and_is_never_a_home_folder(user):
    script(user, "bin/uv", "true")
    user.write(".cache/uv/CACHEDIR.TAG")
    own_group(user)
    env = on_path(user, "bin")
    assert words(user.sh("ls -A ~", env=env)) == []
    assert words(user.sh("ls -A ~", "--tool", "uv", env=env)) == [".cache"]
    user.write("CACHEDIR.TAG", SECRET)
    assert leaks(user, on_path(user, "bin", UV_CACHE_DIR=user.folder)) == []


# rustup

@pytest.mark.parametrize("flags", [[], ["-s", "run.tools=", "--tool", "cargo"]])
def test_rustup_gets_its_toolchains_and_settings_of_its_own(caller, flags):
    script(caller, ".cargo/bin/rustup", 'cat $RUSTUP_HOME/settings.toml; $RUSTUP_HOME/toolchains/beta/bin/rustc')
    for proxy in "cargo", "rustc":
        link(caller, f".cargo/bin/{proxy}", "rustup")
    install(caller, ".rustup/toolchains/beta", "rustc")
    caller.write(".rustup/settings.toml", f'default_toolchain = "stable"\n[overrides]\n"{caller.folder}/tree/a" = "nightly"\n'
                                          f'"/work/{SECRET}" = "1.0"\n')
    caller.write("rust-toolchain.toml", '[toolchain]\nchannel = "beta"\n')
    env = on_path(caller, ".cargo/bin")
    assert output_of(ci(caller, "rustc", env, *flags)).splitlines() == [
        'default_toolchain = "stable"', "[overrides]", f'"{caller.folder}/tree/a" = "nightly"', "beta"]
    assert "beta" in output_of(ci(caller, "cat ../rust-toolchain.toml", env, *flags))


@pytest.mark.slow
def test_cargo_test_through_the_real_rustup(root):
    rustup, home = shutil.which("rustup"), os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
    if not rustup or not os.path.exists(f"{home}/toolchains"):
        pytest.skip("rustup is not installed")
    root.write("tree/Cargo.toml", '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n')
    root.write("tree/src/lib.rs", "#[test] fn works() {}")
    result = ci(root, "cargo test", on_path(root, os.path.dirname(rustup), RUSTUP_HOME=home))
    assert result["exit"] == 0 and "1 passed" in result["stdout"]


@pytest.mark.parametrize("flags", [[], ["--tool", "auto"]])
@pytest.mark.parametrize("folder, name, needed, sign", [("sdk", "dotnet", "shared/runtime", "sdk/host/fxr/a"),
                                                        ("env/lib/widget", "widget", "../libwidget", "env/conda-meta/a")])
def test_installation_with_no_bin(user, flags, folder, name, needed, sign):
    script(user, f"{folder}/{name}", f'cat "$(dirname "$0")/{needed}"; cat {user.folder}/{sign.split("/")[0]}/token 2>/dev/null; true')
    user.write(sign), user.write(f"{folder}/{needed}", "works"), user.write(f"{sign.split('/')[0]}/token", SECRET)
    assert output_of(user.result(*flags, "-x", name, env=on_path(user, folder))) == "works"
