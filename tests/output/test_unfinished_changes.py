"""A file whose writer was killed never comes back as a change."""
import pytest

from repository import ci, make_repository

STUCK_WRITER = "mkfifo /tmp/go; (exec 3> {}; echo half >&3; echo > /tmp/go; exec sleep 600) & read < /tmp/go"


@pytest.mark.parametrize("flags", [["--apply"], pytest.param(["--diff", "../patch"], marks=pytest.mark.slow)])
def test_unfinished_file_is_no_change(user, flags):
    repo = make_repository(user, "echo mine > a")
    result = ci(user, STUCK_WRITER.format("a"), "-C", ".", *flags)
    assert (result["exit"], result["changes"], (repo / "a").read_text()) == (123, [], "mine\n")
    assert "a may be half written" in result["message"]


def test_work_in_the_background_is_applied_whole(user):
    repo = make_repository(user, "echo mine > a")
    assert ci(user, "seq 100000 | xz | xz -d > a &", "-C", ".", "--apply")["status"] == "ok"
    assert (repo / "a").read_text().endswith("\n100000\n")


@pytest.mark.slow
def test_ignored_log_of_a_server_is_no_obstacle(user):
    repo = make_repository(user, "echo mine > a; echo '*.log' > .gitignore")
    assert ci(user, STUCK_WRITER.format("server.log") + "; echo new > a", "-C", ".", "--apply")["status"] == "ok"
    assert (repo / "a").read_text() == "new\n"
