"""The manual, the completions and the README say what the binary does."""
import json
import re
import shutil
import subprocess

import pytest

from harness import REPO, code_blocks, manual_page
from transcript import follow, parse_transcript

KEYS = re.findall(r'KEY\("(\w+)", "(\w+)"', (REPO / "src/policy/profile/keys.c").read_text())
SETTABLE = {f"{section}.{name}" for section, name in KEYS
            if section not in ("env", "file", "credential") and name != "extends"}


def spellings(text):
    return set(re.findall(r"(?<![\w-])(--[a-z][a-z-]+|-[a-zA-Z])(?![\w-])", text))


@pytest.fixture
def options(user):
    found = spellings(user.run("--help").stdout)
    assert {"-x", "--json", "--list-sessions"} <= found
    return found


def test_help_is_short_and_names_each_option(user, options):
    lines = user.run("--help").stdout.splitlines()
    assert len(lines) <= 60 and max(map(len, lines)) <= 80
    rows = re.findall(r"""^    {(?:0|'(\w)'), (?:NULL|"([a-z-]+)"),""", (REPO / "src/frontend/cli/options.c").read_text(), re.M)
    assert options == {f"-{letter}" for letter, _ in rows if letter} | {f"--{name}" for _, name in rows if name}


def test_manual_has_each_option(options):
    section = manual_page("sbxrun").split("\n# OPTIONS")[1].split("\n# ")[0]
    assert spellings(" ".join(re.findall(r"^\*(-.*?)\*(?: _.*)?\n\t", section, re.M))) == options


def test_manual_has_each_key_with_its_default(user):
    documented = {}
    for section, body in re.findall(r"^## \[(\w+).*?\n(.*?)(?=^#)", manual_page("sbxrun-profile"), re.S | re.M):
        for name, default in re.findall(r"^[*_](\w+)[*_](?: = (\S+))?\n\t", body, re.M):
            documented[section, name] = default
    assert set(documented) == set(KEYS)
    explained = user.run("--explain").stdout
    for (section, name), default in documented.items():
        if default and f"{section}.{name}" in SETTABLE:
            assert f" {section}.{name} = {default} " in explained


def test_manual_has_each_field_of_the_result(user):
    result = json.loads(user.run("--json", "-x", "true").stdout)
    assert not [field for field in [*result, *result["usage"]] if f"*{field}*" not in manual_page("sbxrun")]


def test_each_promise_has_real_tests():
    promises = re.findall(r"^(\S.*)\n\t", manual_page("sbxrun-security").split("\n# PROMISES")[1].split("\n# ")[0], re.M)
    rows = dict(re.findall(r"^\| (.*) \| (`test_.*) \|$", (REPO / "tests/README.md").read_text(), re.M))
    assert set(rows) == {*promises, "Limits"}
    named = set(re.findall(r"\w+", " ".join(rows.values())))
    defined = {name for path in (REPO / "tests").rglob("test_*.py") for name in re.findall(r"def (\w+)", path.read_text())}
    assert named and named <= defined


@pytest.mark.parametrize("shell, script", [
    ("bash", 'source {0}; COMP_WORDS=(sbxrun {1}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _sbxrun; echo "${{COMPREPLY[@]}}"'),
    ("fish", "source {0}; complete -C \"sbxrun {1}\" | cut -f 1"),
])
def test_completion(user, options, shell, script):
    path = shutil.copy(REPO / f"completions/sbxrun.{shell}", user.folder)

    def complete(words):
        user.write("try", script.format(path, words if shell == "bash" else words.replace("''", "")))
        return {word.rstrip("=") for word in user.shell(f"{shell} try").stdout.split()}

    assert complete("-") == options and complete("-s ''") == SETTABLE and complete("-p pyt") == {"python"}


def test_zsh_completion(user, options):
    path = shutil.copy(REPO / "completions/sbxrun.zsh", user.folder)
    user.write("try", f'_arguments() {{ print -l -- "${{(@)${{@:5}}%%\\[*}}" }}; compadd() {{ print -l "${{@:4}}" }}\n'
                      f"source {path}; _sbxrun_keys")
    words = user.shell("zsh try").stdout
    assert spellings(words) == options and set(re.findall(r"^\w+\.\w+$", words, re.M)) == SETTABLE


@pytest.mark.xdist_group("packages")
def test_install(tmp_path):
    subprocess.run(["make", "-s", "-C", REPO, "install", f"DESTDIR={tmp_path}", "PREFIX=/usr"], check=True)
    assert subprocess.check_output([tmp_path / "usr/bin/sbxrun", "-x", "echo", "ran"], stdin=subprocess.DEVNULL) == b"ran\n"
    for name in "man1/sbxrun.1", "man5/sbxrun-profile.5", "man7/sbxrun-security.7":
        assert ".SH NAME" in (tmp_path / "usr/share/man" / name).read_text()
    subprocess.run(["make", "-s", "-C", REPO, "uninstall", f"DESTDIR={tmp_path}", "PREFIX=/usr"], check=True)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_readme_commands_run(user):
    user.write("job.py", "print('ran')")
    user.write("data.csv")
    user.write("Makefile", "test:")
    user.write("requests.jsonl", '{"code": ""}')
    commands = code_blocks((REPO / "README.md").read_text(), "sh")[1]
    done = user.shell("set -e\n" + commands)
    assert done.returncode == 0 and done.stdout.startswith("ran\nran\n{"), done.stderr


def test_readme_demonstration(user):
    user.write(".ssh/id_rsa", "key")
    follow(user, parse_transcript(code_blocks((REPO / "README.md").read_text(), "console")[0]), without_network=True)


@pytest.mark.slow
def test_worked_example(caller):
    readme = (REPO / "README.md").read_text()
    for path in *(REPO / "tests/examples").glob("*.*"), REPO / "tests/jobs/sales.xlsx":
        caller.write(path.name, path.read_bytes())
    assert code_blocks(readme, "ini")[0] == (caller.folder / "report.ini").read_text()
    assert code_blocks(readme, "python")[0] == (caller.folder / "report.py").read_text()
    steps = parse_transcript("".join(code_blocks(readme, "console")[1:]))
    assert len(steps) == 4
    follow(caller, steps, without_network=True)
    assert (caller.folder / "results/chart.png").read_bytes().startswith(b"\x89PNG")


def test_jq_recipes(user):
    user.sh("true", "--log", "log")
    with open(next((user.folder / "log").iterdir()), "a") as log:
        log.write('{"torn')
    failed = user.sh("unshare -U true", "--log", "log")
    failures, attempts, code = (user.shell(recipe, env={"id": failed["id"]}).stdout
                                for recipe in code_blocks(manual_page("sbxrun")) if recipe.startswith("cat log/"))
    assert json.loads(failures)[1:] == [failed["id"], "failed", "exited with status 1"]
    assert json.loads(attempts) == {"id": failed["id"], "kind": "syscall", "detail": "unshare", "count": 1}
    assert code == "unshare -U true"
