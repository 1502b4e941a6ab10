"""The caller's variables and tools' settings reach the job when they should, and their secrets do not."""
import pytest

from harness import output_of


def test_variable_is_passed_by_name_or_glob(user):
    env = {"A_1": "{x} y", "A_2": "2", "B": "3", "LANG": "C"}
    assert output_of(user.sh("echo $A_1,$A_2,$B,$LANG", "-e", "A_1", "-e", "LANG", "-e", "UNSET", env=env)) == "{x} y,,,C"
    assert output_of(user.sh("echo $A_2,$B,$HOME", "-e", "B=own", "-s", "run.pass_env=*", env=env)) == "2,own,/home/sandbox"


def test_ci_passes_the_terminal_and_names_the_rest_once(user):
    user.write("tree/test.py", "RUN_SLOW, API_TOKEN, TZ, NOT_SET, UNUSED_TOO, HOME, PATH")
    env = {"TERM": "vt100", "TZ": "Asia/Tokyo", "RUN_SLOW": "1", "API_TOKEN": "1", "UNUSED": "1"}
    explained = user.run("--explain", "-p", "ci", "-C", "tree", env=env).stdout
    assert ": RUN_SLOW;" in explained and f"{user.folder}/tree: starts as a copy" in explained
    first, second = (user.result("-p", "ci", "-C", "tree", "-c", "echo $TERM $TZ $RUN_SLOW", env=env) for _ in range(2))
    assert output_of(first) == "vt100 Asia/Tokyo"
    assert len(first["warnings"]) == 1 and ": RUN_SLOW;" in first["warnings"][0] and second["warnings"] == []


def test_settings_of_go(user):
    user.write("bin/go", "#!/bin/sh\ncat ~/.config/go/env", 0o755)
    user.write(".config/go/env", "GOFLAGS=-tags=slow\nGOPROXY=https://me:pw@a.test\n")
    assert output_of(user.sh("go", env={"PATH": f"{user.folder}/bin:/usr/bin"})) == "GOFLAGS=-tags=slow"


def test_settings_of_rspec_in_the_folder_of_settings(user):
    user.write(".config/rspec/options", "--tag slow\n"), user.write("tree/a")
    assert output_of(user.result("-p", "ci", "-C", "tree", "-c", "cat ~/.config/rspec/options")) == "--tag slow"


@pytest.mark.parametrize("name, kept, rest", [
    (".rspec", "  --tag ~slow\n--require\nhelper", ""),
    (".npmrc", "  ignore-scripts=true", "  _authToken=abc"),
    (".cargo/config", '[build]\nrustflags = ["-Dwarnings"]', '  [registry]\n  default = "own"'),
    (".cargo/config.toml", '  [ build ]\n  rustflags = ["-Dwarnings"]', '  target-dir = "/far"'),
    (".cargo/config.toml", 'build.rustflags = [\n  "-Dwarnings",\n]', 'build.target-dir = "/far"\nregistry.default = "own"')])
def test_settings_count_however_they_are_laid_out(user, name, kept, rest):
    user.write(name, f"{kept}\n{rest}\n"), user.write("tree/a"), user.write("bin/cargo", "#!/bin/sh\n", 0o755)
    result = user.result("-p", "ci", "-C", "tree", "-c", f"cat ~/{name}*", env={"PATH": f"{user.folder}/bin:/usr/bin"})
    assert output_of(result).split() == kept.split()


def test_flags_that_make_a_check_stricter_are_passed_or_named(user):
    user.write("tree/a"), user.write("bin/cargo", "#!/bin/sh\n", 0o755)
    env = {"PATH": f"{user.folder}/bin:/usr/bin", "RUSTFLAGS": "-Dwarnings", "PYTHONWARNINGS": "error", "PYTEST_ADDOPTS": "-m slow"}
    result = user.result("-p", "ci", "-C", "tree", "-c", "echo $RUSTFLAGS $PYTHONWARNINGS $PYTEST_ADDOPTS", env=env)
    assert output_of(result) == "-Dwarnings error" and "PYTEST_ADDOPTS" in result["warnings"][0]


def test_gem_of_the_user(user):
    user.write("a/lib/mine.rb", "puts 42")
    user.write("a/a.gemspec", 'Gem::Specification.new("a", "1") { _1.files = ["lib/mine.rb"]; _1.summary = _1.author = "a" }')
    assert user.shell("cd a; gem build a.gemspec && gem install -lN --user-install a-1.gem").returncode == 0
    assert output_of(user.sh("ruby -rmine -e ''")) == "42"


def test_program_of_a_package_has_its_neighbours(user):
    user.write("web/node_modules/a/cli.js", "#!/usr/bin/env node\nrequire('b')", 0o755)
    user.write("web/node_modules/b/index.js", "console.log('b')")
    (user.mkdir("web/node_modules/.bin") / "a").symlink_to("../a/cli.js")
    env = {"PATH": f"{user.folder}/web/node_modules/.bin:/usr/bin"}
    assert output_of(user.sh("a", env=env)) == output_of(user.result("-t30", "-x", "a", env=env)) == "b"
