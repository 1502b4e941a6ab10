"""The servers that the proxy's tests reach."""
import json

import pytest

from harness import PYTHON, REPO
from web_server import Server, make_certificates


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    make_certificates(folder := tmp_path_factory.mktemp("certificates"))
    return folder


@pytest.fixture
def plain(tmp_path):
    with Server(tmp_path) as server:
        yield server


@pytest.fixture
def secure(tmp_path, certificates):
    with Server(tmp_path, certificates) as server:
        yield server


@pytest.fixture
def private_network(user, certificates):
    """Runs a script in a sandbox inside support/private_network.py. Returns the result and what the servers saw."""
    for path in REPO / "tests/support/private_network.py", REPO / "tests/support/web_server.py", *certificates.iterdir():
        user.write(path.name, path.read_bytes())

    def run(script, *settings, flags=()):
        done = user.outside("unshare", "-rnm", PYTHON, "private_network.py", user.binary, "--json", "-p", "sh", "-t", "30",
                            *(f"-snetwork.{setting}" for setting in ("ca_file=ca.pem", *settings)), *flags, "-c", script)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run
