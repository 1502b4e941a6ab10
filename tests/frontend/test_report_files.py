"""--result and --diff replace only their own earlier files."""
import pytest

from repository import make_repository, outside

JOB = "-C repo -x sh -c 'echo y > a'"


@pytest.mark.parametrize("option, name", [
    ("--diff", "NOTES.md"), ("--result", "package.json"), ("--result", "link"), ("--diff", "mine.patch"), ("--result", "results"),
    ("--diff", "no-ids.patch"), ("--diff", "result"), ("--result", "patch"), ("--wrong --result", "NOTES.md")])
def test_callers_file_is_kept(user, option, name):
    make_repository(user, "echo x > a")
    outside(user, f"""echo notes > NOTES.md; echo '{{"version":1,"id":"mine"}}' > package.json; ln -s NOTES.md link
            sbxrun --result result --diff patch {JOB}; cat result result > results; echo z > repo/a; git -C repo diff > mine.patch
            grep -v ^index mine.patch > no-ids.patch""", ".")
    before = (user.folder / name).read_text()
    done = user.shell(f"sbxrun {option} {name} {JOB}")
    assert done.returncode == 125 and (user.folder / name).read_text() == before
    assert "--wrong" in option or f"would overwrite {name}" in done.stderr


@pytest.mark.parametrize("option, start", [("--diff", "diff --git"), ("--result", '{"version"')])
def test_own_files_and_streams_are_written(user, option, start):
    make_repository(user, "echo x > a")
    lines = outside(user, f"""run() {{ sbxrun {option} "$1" {JOB}; }}
        run again; run again; head -n 1 again
        sbxrun {option} again -C repo -x chmod +x a; sbxrun {option} again --wrong || run again; head -n 1 again
        empty=$(mktemp -p .); run $empty; head -n 1 $empty
        echo > blank; run blank; head -n 1 blank
        echo notes > log; run /dev/stdout >> log; sed -n 2p log
        mkfifo fifo; run fifo & sed -n 1p fifo; wait $!
        run /dev/fd/3 3>&1 >/dev/null | sed -n 1p; run /dev/null""", ".").splitlines()
    assert [line[:len(start)] for line in lines] == [start] * 7
