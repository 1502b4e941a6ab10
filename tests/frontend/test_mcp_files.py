"""write_file and read_file."""
import base64

import pytest

from mcp_protocol import ISOLATIONS, call, mcp, request, text_of
from repository import make_repository

BINARY = b"%PDF-1.4\n" + bytes(range(256))


def write(server, path, **content):
    return server.ask(call(1, "write_file", path=path, **content))


def read(server, path, **arguments):
    return server.ask(call(1, "read_file", path=path, **arguments))


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_files_go_in_and_come_out(caller, isolation):
    caller.write("given.txt", "given")
    with mcp(caller, "-p", "shell", "-i", "given.txt", "-s", f"run.isolation={isolation}") as server:
        assert text_of(write(server, "new/run", text="echo é")) == "wrote 7 bytes"
        write(server, "/tmp/a b.pdf", base64=base64.b64encode(BINARY).decode())
        write(server, "empty", text="")
        assert text_of(server.ask(call(1, code="chmod +x new/run; new/run; cp /tmp/*.pdf new; cat empty"))) == "status: ok\nstdout:\né\n"
        write(server, "/job/new/run", text="echo a longer one")
        assert text_of(server.ask(call(1, code="new/run"))).endswith("a longer one\n")
        assert read(server, "new/a b.pdf")["result"]["content"] == [{"type": "resource", "resource": {
            "uri": "sbxrun://sandbox/job/new/a%20b.pdf", "mimeType": "application/pdf", "blob": base64.b64encode(BINARY).decode()}}]
        assert [text_of(read(server, path)) for path in ("given.txt", "empty")] == ["given", ""]
        write(server, "out/both", text="names")
        assert text_of(read(server, "/out/both")) == "names"
        assert "read-only input" in text_of(write(server, "given.txt", text="other"))


def test_only_the_sandboxs_regular_files_are_reached(caller):
    caller.write("host.txt", "host")
    host = caller.folder / "host.txt"
    with mcp(caller, "-p", "shell", "-s", "limits.disk=8M") as server:
        server.ask(call(1, code=f"ln -s {host} file; ln -s {host.parent} folder; mkfifo fifo; mkdir d; truncate -s 6M big"))
        for path in "file", "folder/host.txt", "../step/stdin", "/out/../../kept/a", "/job", "d", "", "a\0b", "a" * 5000:
            assert read(server, path)["result"]["isError"] and write(server, path, text="x")["result"]["isError"], path
        assert "No such file" in text_of(read(server, f"/tmp/..{host}")) or "not a file within" in text_of(read(server, str(host)))
        assert "not a regular file" in text_of(read(server, "fifo")) and "larger than 5M" in text_of(read(server, "big"))
        for content in {}, {"text": "a", "base64": "YQ=="}, {"base64": "?"}, {"text": 1}, {"text": "a" * (9 << 20)}:
            assert write(server, "a", **content)["result"]["isError"]
        assert text_of(server.ask(call(1, code="ls -A"))).split()[3:] == ["big", "d", "fifo", "file", "folder", "out"]
    assert host.read_text() == "host"


def test_profile_that_is_not_live_needs_a_session(user):
    with mcp(user, "-p", "sh") as server:
        assert "open_session" in text_of(write(server, "a", text="1"))
        session = text_of(server.ask(call(1, "open_session")))
        write(server, "a", text="1", session=session)
        server.ask(call(1, code="echo 2 >> a", session=session))
        assert text_of(read(server, "a", session=session)) == "12\n"


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_live_profiles_share_files_and_keep_their_state(caller, isolation):
    with mcp(caller, "-p", "notebook", "-p", "shell", "-s", f"run.isolation={isolation}") as server:
        for arguments in {}, {"session": text_of(server.ask(call(1, "open_session")))}:
            server.ask(call(1, code="a = 6; open('a', 'w').write('1'); open('/out/b', 'w').write('2')", **arguments))
            assert text_of(server.ask(call(1, code="c=7; cat a /out/b; echo 3 >/tmp/c", profile="shell", **arguments))).endswith("\n12")
            assert text_of(server.ask(call(1, code="a * int(open('/tmp/c').read())", **arguments))).endswith("\n18")
            assert text_of(server.ask(call(1, code="echo $c", profile="shell", **arguments))).endswith("\n7\n")


def test_shared_work_tree_has_its_repository_whichever_profile_runs_first(user):
    make_repository(user, "echo 1 > a")
    with mcp(user, "-p", "notebook", "-p", "shell", "-C", "repo") as server:
        server.ask(call(1, code="open('a', 'w').write('2')"))
        write(server, "b", text="3")
        assert text_of(server.ask(call(1, code="git status --short", profile="shell"))).endswith("\n M a\n?? b\n")
        assert text_of(read(server, "/job/a")) == "2"


def test_profiles_that_grant_different_things_share_nothing(user):
    user.write("web.ini", "[profile]\nextends = shell\n[network]\nallow = a.test:443\n")
    user.write("brief.ini", "[profile]\nextends = shell\n[limits]\nprocesses = 50\n")
    with mcp(user, "-p", "shell", "-p", "./web.ini", "-p", "./brief.ini") as server:
        description = server.ask(request(0, "tools/list"))["result"]["tools"][0]["description"]
        assert "does not see the files of web, because they differ in network.allow" in description
        write(server, "a", text="shared")
        assert ["shared" in text_of(server.ask(call(1, code="cat a", profile=name))) for name in ("shell", "web", "brief")] == [
            True, False, True]
        session = text_of(server.ask(call(1, "open_session")))
        assert "another profile" in text_of(server.ask(call(1, code="true", profile="web", session=session)))


def test_files_under_landlock(make_caller):
    with mcp(make_caller("user-landlock"), "-p", "sh") as server:
        session = text_of(server.ask(call(1, "open_session")))
        assert text_of(write(server, "a", text="1", session=session)) == "wrote 1 bytes"
        server.ask(call(1, code="echo 2 >> a", session=session))
        assert text_of(read(server, "a", session=session)) == "12\n"
