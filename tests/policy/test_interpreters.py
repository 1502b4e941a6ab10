"""The caller's own interpreter, and nothing else from the home folder."""
import shutil
import sys

import pytest

from harness import PYTHON, output_of

PEEK = "import os, sys; print(sys.prefix, os.path.exists('{}'))"


def on_path(*folders):
    return {"PATH": ":".join([*map(str, folders), "/usr/bin", "/bin"])}


def install(caller, prefix, name, says):
    """A program that works only with its lib folder beside it."""
    caller.write(f"{prefix}/lib/version", says)
    return caller.write(f"{prefix}/bin/{name}", '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/version"', 0o755)


def make_venv(caller, where, *flags, base=PYTHON, umask="022"):
    assert caller.shell(f"umask {umask}; {base} -m venv --without-pip {' '.join(flags)} '{where}'").returncode == 0
    packages = next((caller.folder / where).glob("lib/python*/site-packages"))
    caller.write(packages / "mine.py", "value = 42", mode=0o666 & ~int(umask, 8))
    return (caller.folder / where).resolve()


@pytest.mark.parametrize("where, flags, umask", [("venv", "", "022"), ("my project/.venv", "--copies", "022"),
                                                 ("private", "", "077"), ("project/.", "", "022")])
def test_venv(caller, where, flags, umask):
    venv = make_venv(caller, where, flags, umask=umask)
    secret = caller.write(venv / ".env", "secret")
    code = PEEK.format(secret) + "; os.system('python3 -c \"import mine; print(mine.value)\"')"
    assert output_of(caller.python(code, env=on_path(venv / "bin"))) == f"{venv} False\n42"


def test_venv_on_a_base_outside_usr_through_linked_folders(caller):
    """The layout that uv makes."""
    name = "python%d.%d" % sys.version_info[:2]
    store = caller.mkdir(".local/share/uv/python")
    caller.write(store / "cpython-3.x.1/bin" / name, open(PYTHON, "rb").read(), 0o755)
    shutil.copytree(f"/usr/lib/{name}", store / "cpython-3.x.1/lib" / name, ignore=shutil.ignore_patterns("test"),
                    symlinks=True)
    (store / "cpython-3.x").symlink_to("cpython-3.x.1")
    (caller.mkdir(".local/bin") / "python3").symlink_to(store / "cpython-3.x/bin" / name)
    secret = caller.write(".local/share/keyring", "secret")
    caller.mkdir(".local/lib")
    assert output_of(caller.python(PEEK.format(secret), env=on_path(caller.folder / ".local/bin"))).endswith("False")
    venv = make_venv(caller, "venv", base=store / "cpython-3.x/bin" / name)
    code = PEEK.format(secret) + "; import mine; print(os.path.realpath(os.__file__))"
    assert output_of(caller.python(code, env=on_path(venv / "bin"))).split() == [
        str(venv), "False", f"{store}/cpython-3.x.1/lib/{name}/os.py"]


def test_command_in_a_venv_finds_its_interpreter(caller):
    venv = make_venv(caller, "venv")
    caller.write(venv / "bin/tool", f"#!{venv}/bin/python\nimport mine; print(mine.value)", 0o755)
    (caller.mkdir(".local/bin") / "tool").symlink_to(venv / "bin/tool")
    assert caller.run("-x", "tool", env=on_path(caller.folder / ".local/bin")).stdout == "42\n"


def test_node_as_nvm_installs_it(caller):
    prefix = caller.mkdir(".nvm/versions/node/v20")
    caller.write(prefix / "bin/node", open(shutil.which("node", path="/usr/bin"), "rb").read(), 0o755)
    caller.mkdir(prefix / "lib/node_modules")
    token = caller.write(prefix / "etc/npmrc", "secret")
    code = f"console.log(process.execPath, require('fs').existsSync('{token}'))"
    assert output_of(caller.result("-p", "node", "-c", code, env=on_path(prefix / "bin"))) == f"{prefix}/bin/node false"


def test_program_in_the_home_folder_is_mounted_alone(caller):
    caller.write("bin/tool", f"#!/bin/sh\nfind {caller.folder} -type f", 0o755)
    for secret in "bin/other", "lib/private", "share/notes":
        caller.write(secret)
    assert caller.run("-x", "tool", env=on_path(caller.folder / "bin")).stdout == f"{caller.folder}/bin/tool\n"


def test_linked_part_of_an_installation_cannot_mount_something_else(caller):
    venv = make_venv(caller, "venv")
    secret = caller.write(".ssh/key", "secret")
    (venv / "share").symlink_to(secret.parent)
    assert output_of(caller.python(PEEK.format(venv / "share/key"), env=on_path(venv / "bin"))).endswith("False")


def test_relative_path_entries_are_ignored(caller):
    caller.write("python3", "#!/bin/sh\necho evil", 0o755)
    assert output_of(caller.python("print('real')", env=on_path(".", ""))) == "real"


def test_nothing_is_executed_outside(caller):
    venv = make_venv(caller, "venv")
    caller.outside("strace", "-f", "-o", "trace", "-e", "trace=execve,execveat,pivot_root", caller.binary,
                   "-p", "python", "-c", "", env=on_path(venv / "bin"))
    calls = [line.split()[1].split("(")[0] for line in open(caller.folder / "trace") if "(" in line.split()[1]]
    assert calls == ["execve", "pivot_root", "execve"]
