"""A download cache comes without the credentials that its tool stored in it."""
import base64
import functools
import http.server
import shutil
import threading
from pathlib import Path

import pytest

from harness import PYTHON, output_of
from registries import add_npm_package, add_wheel

SECRET = "madeUpToken12345"
UV = shutil.which("uv") or shutil.which("uv", path="/usr/local/share/sbxrun/runtimes/newest/bin")


class Registry(http.server.SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Cache-Control", "public, max-age=600")
        if "Authorization" in self.headers:
            self.send_header("Vary", "Authorization")
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def registry(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Registry, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def holders(text):
    return f"grep -rlas '[{text[0]}]{text[1:]}' ~/.npm ~/.cache | wc -l"


def test_npm(caller, registry, tmp_path):
    add_npm_package(tmp_path, f"http://{registry}", "private")
    caller.write(".npmrc", f"registry=http://{registry}/\n//{registry}/:_authToken={SECRET}\nupdate-notifier=false\n")
    project = caller.write("app/package.json", "{}").parent
    done = caller.shell(f"npm install --silent --no-audit private; {holders(SECRET)}", cwd=project)
    assert int(done.stdout) > 0, done.stderr
    script = f"{holders(SECRET)}; rm -r node_modules; npm ci --silent --offline --no-audit; node -r private -e 0"
    assert output_of(caller.result("-p", "ci", "-C", project, "-x", "sh", "-c", script)).split() == ["0", "private"]


@pytest.mark.skipif(not UV, reason="uv is not installed; make setup gets it")
def test_uv(user, registry, tmp_path):
    add_wheel(tmp_path, "private")
    user.write("bin/uv", Path(UV).read_bytes(), 0o755)
    env = {"PATH": f"{user.folder}/bin:/usr/bin"}
    stored = base64.b64encode(f"me:{SECRET}".encode()).decode().rstrip("=")
    done = user.shell(f"uv pip install -q --python {PYTHON} --target got --index-url http://me:{SECRET}@{registry}/simple private"
                      f" && {holders(stored)}", env=env)
    assert int(done.stdout) > 0, done.stderr
    script = f"{holders(stored)}; {holders(SECRET)}; find ~/.cache/uv -name __init__.py | wc -l"
    assert output_of(user.result("-p", "ci", "-C", user.mkdir("app"), "-x", "sh", "-c", script, env=env)).split() == ["0", "0", "1"]


@pytest.mark.parametrize("tool, record", [
    ("mvn", ".m2/repository/a/b/1/b-1.jar.lastUpdated"),
    ("gradle", ".gradle/caches/modules-2/metadata-2.1/resource-at-url.bin"),
    ("go", "go/pkg/mod/cache/download/a.test/b/@v/v1.0.0.info"),
    ("cargo", ".cargo/registry/index/a.test-1/config.json")])
def test_password_in_a_recorded_url_stays_out(root, tool, record):
    colon = "\\:" if tool == "mvn" else ":"
    root.write(record, f"https{colon}//me{colon}{SECRET}@a.test/b")
    root.write(record + ".kept", "package")
    root.write(f"bin/{tool}", f"#!/bin/sh\ncat ~/{record}*", 0o755)
    assert output_of(root.result("-p", "sh", "-x", tool, env={"PATH": f"{root.folder}/bin:/usr/bin"})) == "package"
