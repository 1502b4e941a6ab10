"""The version inside is the one that the real manager chooses outside."""
import os
import shutil

import pytest

from harness import output_of

SECRET = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
VERSIONS = "18.1.0", "20.1.0", "20.10.0"
MISE = "/usr/local/share/sbxrun/runtimes/mise/bin"


def set_up(caller, name):
    """Installs three versions of `node`, each of which prints its number, and has the manager make its shims."""
    program = shutil.which(name, path=f"{os.environ['PATH']}:{MISE}:{os.path.expanduser('~/.pyenv/bin')}")
    if not program:
        pytest.skip(f"{name} is not installed")
    root = caller.mkdir({"mise": ".local/share/mise"}.get(name, f".{name}"))
    if name == "pyenv":
        for part in "libexec", "pyenv.d":
            shutil.copytree(f"{os.path.dirname(os.path.realpath(program))}/../{part}", root / part)
        program = root / "libexec/pyenv"
    elif name != "rbenv":
        program = shutil.copy(program, caller.mkdir("programs"))
    installs = {"mise": "installs/node", "asdf": "installs/nodejs"}.get(name, "versions")
    for version in VERSIONS:
        caller.write(root / installs / version / "bin/node", f"#!/bin/sh\necho {version}\n", 0o755)
    if name == "asdf":
        caller.write(root / "plugins/nodejs/bin/list-legacy-filenames", "#!/bin/sh\necho .nvmrc\n", 0o755)
    caller.write("system/node", "#!/bin/sh\necho system\n", 0o755)
    caller.env["PATH"] = f"{root}/shims:{caller.folder}/system:{os.path.dirname(program)}:/usr/bin:/bin"
    caller.env.update(MISE_OFFLINE="1", MISE_TRUSTED_CONFIG_PATHS=str(caller.folder))
    caller.mkdir("tree/sub")
    assert caller.outside(program, "reshim" if name in ("mise", "asdf") else "rehash").returncode == 0


def node(version):
    return f'[tools]\nnode = "{version}"\n'


GLOBAL = "../.config/mise/config.toml"
IDIOMATIC = '[settings]\nidiomatic_version_file_enable_tools = ["node"]\n'
LOCK = '[[tools.node]]\nversion = "20.1.0"\nbackend = "core:node"\n'
SET_UPS = [
    ("pyenv", {"../.pyenv/version": "18.1.0", "sub/.python-version": "20"}, {}),
    ("rbenv", {"../.ruby-version": "18.1.0", "sub/.ruby-version": "20.1.0"}, {}),
    *[pytest.param(*case, marks=pytest.mark.slow) for case in [
        ("pyenv", {}, {}),
        ("pyenv", {".python-version": "18"}, {"PYENV_VERSION": "20.1.0:18"}),
        ("asdf", {"../.tool-versions": "nodejs 18.1.0", "sub/.tool-versions": "nodejs 20.1.0"}, {}),
        ("asdf", {".nvmrc": "20.1.0", "../.asdfrc": "legacy_version_file = yes"}, {}),
        ("asdf", {".tool-versions": "nodejs system"}, {}),
        ("asdf", {".tool-versions": "nodejs 18.1.0"}, {"ASDF_NODEJS_VERSION": "20.1.0"}),
        ("mise", {}, {}),
        ("mise", {GLOBAL: node(18) + f'[env]\nGITHUB_TOKEN = "{SECRET}"\n', "sub/mise.toml": node(20)}, {}),
        ("mise", {".miserc.toml": 'env = ["ci"]', "mise.toml": node(18), "mise.ci.toml": node(20)}, {}),
        ("mise", {GLOBAL: node(18), "mise.toml": '[tools]\nnode = {version = "20", os = ["macos"]}'}, {}),
        ("mise", {GLOBAL: node(18) + IDIOMATIC,
                  "package.json": '{"devEngines": {"runtime": {"name": "node", "version": "20.1.0"}}}'}, {}),
        ("mise", {"mise.toml": node(20), "mise.lock": LOCK}, {}),
        ("mise", {"mise.toml": node(20) + "[settings]\nlockfile = false", "mise.lock": LOCK}, {})]]]


@pytest.mark.parametrize("name, files, variables", SET_UPS)
def test_version_is_the_managers_own_answer(user, name, files, variables):
    set_up(user, name)
    for path, text in files.items():
        user.write(os.path.normpath(f"tree/{path}"), text + "\n")
    options, code = {"env": variables, "cwd": user.folder / "tree"}, "node; cd sub; node"
    outside = user.outside("sh", "-c", code, **options).stdout.split()
    assert len(outside) == 2
    assert user.result("-p", "ci", "-C.", "-c", code, **options)["stdout"].split() == outside
    for flags in ["-x", "node"], ["-p", "ci", "-C.", "-x", "node"], ["-p", "sh", "-t30", "-c", "node"]:
        result = user.result(*flags, **options)
        assert result["stdout"].split() == outside[:1], (flags, result["stderr"])
    assert SECRET not in user.run("-p", "ci", "-C.", "-c", "env; cat ~/.config/mise/*", **options).stdout


def test_answer_follows_changes_and_is_only_what_is_installed(user):
    set_up(user, "pyenv")
    for version in VERSIONS[:2]:
        user.write(".python-version", version)
        assert output_of(user.result("-x", "node")) == version
    user.write(".pyenv/plugins/a/etc/pyenv.d/which/a.bash", f"echo {user.folder}/system/node; exit")
    refused = user.result("-x", "node")
    assert refused["exit"] == 127 and "has not installed" in refused["message"]


def test_manager_is_asked_once(user):
    user.write(".pyenv/versions/1/bin/node", "#!/bin/sh\necho one\n", 0o755)
    manager = user.write(".pyenv/libexec/pyenv", '#!/bin/sh\necho "$PYENV_ROOT/versions/1/bin/node"', 0o755)
    user.write(".pyenv/shims/node", f'#!/bin/sh\nexec "{manager}" exec node', 0o755)
    user.env["PATH"] = f"{user.folder}/.pyenv/shims:{user.env['PATH']}"
    script = "strace -f -e execve -o calls $SBXRUN -x node; grep -q 'execve(.*libexec/pyenv' calls && echo asked"
    assert [user.shell(script).stdout.split() for _ in range(2)] == [["one", "asked"], ["one"]]


def test_untracked_version_file_counts_with_staged(caller):
    set_up(caller, "pyenv")
    caller.write("tree/.python-version", "18")
    assert caller.shell("cd tree; git init -q; touch a; git add a").returncode == 0
    assert output_of(caller.result("-p", "ci", "--staged", "-x", "node", cwd=caller.folder / "tree")) == "18.1.0"


def test_linked_version_file_brings_no_other_file(user):
    set_up(user, "pyenv")
    (user.folder / "tree/.python-version").symlink_to(user.write("notes", "private"))
    assert "private" not in user.sh("cat /.python-version .python-version", cwd=user.folder / "tree")["stdout"]


@pytest.mark.slow
def test_missing_version_is_reported(user):
    set_up(user, "mise")
    user.write("mise.toml", node("9.0.0"))
    assert "not installed" in user.sh("true")["warnings"][0]
    assert user.result("-x", "node")["exit"] == 127


def test_rust_of_asdf_uses_its_own_rustup(user):
    own = ".asdf/installs/rust/1.70.0"
    user.mkdir(".asdf/shims")
    for home, version in (own, "1.70.0"), (".rustup", "other"):
        user.write(f"{home}/toolchains/a/bin/rustc", f"#!/bin/sh\necho {version}\n", 0o755)
    for name in "rustup", "rustc":
        user.write(f"{own}/bin/{name}", "#!/bin/sh\nexec $RUSTUP_HOME/toolchains/a/bin/rustc\n", 0o755)
    assert output_of(user.result("--tool", "rustc", "-x", "rustc", env={"PATH": f"{user.folder}/{own}/bin:/usr/bin"})) == "1.70.0"
