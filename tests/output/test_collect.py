"""--collect delivers files of /job, together with those of /out."""
import pytest

from harness import Server, batch, blocked, tree

WRITE = ("mkdir -p reports/html a/b .cache; "
         "touch reports/junit.xml reports/html/index.html top.xml a/b/deep.xml a/b/c.txt .coverage .cache/x.xml")


def collect(caller, script, *globs, flags=()):
    return caller.sh(script, "-o", "results", *flags, *(f"--collect={glob}" for glob in globs))


def paths(result):
    return [file["path"] for file in result["files"]]


@pytest.mark.parametrize("glob, expected", [
    ("reports/junit.xml", "reports/junit.xml"), ("*.xml", "top.xml"), ("./*/*.xml", "reports/junit.xml"),
    ("**/*.xml", "a/b/deep.xml reports/junit.xml top.xml"), ("a/**/c.txt", "a/b/c.txt"), ("a/**/b/**/c.*", "a/b/c.txt"),
    ("reports/", "reports/html/index.html reports/junit.xml"), ("a/**", "a/b/c.txt a/b/deep.xml"),
    ("*", "a/b/c.txt a/b/deep.xml reports/html/index.html reports/junit.xml top.xml"),
    (".coverage*", ".coverage"), (".cache/*.xml", ".cache/x.xml")])
def test_globs(user, glob, expected):
    result = collect(user, WRITE, glob)
    assert (paths(result), result["warnings"], result["blocked"]) == (expected.split(), [], [])


def test_failed_job_delivers_its_report_with_out(caller):
    result = collect(caller, "mkdir r; echo 1 > r/a; echo 2 > /out/b; chmod 0 r/a r; exit 1", "r/a", "r/*")
    assert result["exit"] == 1 and tree(caller.folder / "results") == {"b": b"2\n", "r": None, "r/a": b"1\n"}


@pytest.mark.parametrize("script, setting", [
    ("touch a.json /out/a.json", "max_files=9"), ("touch a.json b.json /out/c", "max_files=2"),
    ("truncate -s 9T a.json; touch /out/c", "max_size=1M"), ("echo { > a.json; echo 1 > /out/b.json", "allow=*.json"),
    ("touch a.json", "require=b.json")])
def test_one_contract_covers_both(user, script, setting):
    result = collect(user, script, "*.json", flags=["-s", f"output.{setting}"])
    assert result["exit"] == 123 and tree(user.folder / "results") == {}


def test_collected_file_meets_a_requirement(user):
    assert collect(user, "touch a", "a", flags=["-s", "output.require=a"])["exit"] == 0


def test_links_and_git_are_left_behind(caller):
    secret = caller.write("secret/key", "x")
    result = collect(caller, f"mkdir r .git; touch r/.x .git/config; ln -s {secret} r/link; ln -s {secret.parent} l", "r", "l/key", ".git")
    assert sorted(blocked(result, "output")) == [".git: one of git's own files", "r/.x: a dotfile", "r/link: a link"]
    assert tree(caller.folder / "results") == {}


def test_missing_and_stale_reports_are_named(caller):
    for name in "stale.xml", "fresh.xml":
        caller.write(f"repo/{name}", "x")
    done = caller.run("-q", "-C", "repo", "-i", caller.write("input.xml", "x").name, "-o", "results", "--collect", "*.xml",
                      "--collect", "none", "-x", "sh", "-c", "printf x > fresh.xml")
    assert "no file in /job matches none" in done.stderr and "did not write stale.xml, which" in done.stderr
    assert list(tree(caller.folder / "results")) == ["fresh.xml", "stale.xml"]
    assert "-o DIR" in caller.run("--collect", "a", "-x", "touch", "a").stderr


def test_report_in_a_large_ignored_folder(user):
    user.shell("git init -q repo; cd repo; echo target > .gitignore; mkdir target; touch target/{1..6000}")
    assert paths(collect(user, "touch target/a.xml", "**/a.xml", flags=["-p", "ci", "-C", "repo"])) == ["target/a.xml"]


def test_ci_fits_a_coverage_report(user):
    result = user.result("-p", "ci", "-o", "results", "--collect", "cov", "-c", "mkdir cov; touch cov/{1..2000}; truncate -s 70M cov/1")
    assert len(result["files"]) == 2000


@pytest.mark.xdist_group("backends")
@pytest.mark.slow
def test_microvm(user, with_isolation):
    for name in "stale.xml", "fresh.xml":
        user.write(f"repo/{name}", "x")
    result = with_isolation("microvm").dash(f"{WRITE} /out/own; printf y > fresh.xml; ln -s / link.xml", "-C", "repo", "-o", "results",
                                            *(f"--collect={glob}" for glob in ("*.xml", "a/**/c.*", ".coverage", "none")))
    assert paths(result) == [".coverage", "a/b/c.txt", "fresh.xml", "own", "stale.xml", "top.xml"]
    assert blocked(result, "output") == ["link.xml: a link"] and (user.folder / "results/fresh.xml").read_text() == "y"
    assert "matches none" in result["warnings"][0] and "did not write stale.xml, which" in result["warnings"][1]


def test_step(user, open_session):
    session = open_session(user, "-p", "sh")
    user.run("--session", session.id, "-c", "echo 1 > old")
    result = user.result("--session", session.id, "--collect", "*", "-o", "results", "-c", "echo 2 > new")
    assert paths(result) == ["new", "old"] and "did not write old" in result["warnings"][0]


def test_batch(user):
    results, _ = batch(user, [{"code": "touch a.xml"}], "-p", "sh", "--collect", "*.xml", "-o", "results")
    assert paths(results[0]) == ["a.xml"]


def test_mcp(user):
    with Server(user, "--mcp", "-p", "sh", "--collect", "*.txt") as server:
        server.ask({"jsonrpc": "2.0", "id": 0, "method": "initialize",
                    "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}})
        reply = server.ask({"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                            "params": {"name": "run_code", "arguments": {"code": "echo $((6 * 7))th > a.txt"}}})
    assert "42th" in str(reply)
