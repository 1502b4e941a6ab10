"""Clients in an image reach allowed hosts, and pip installs in its system."""
import pytest

import images
from harness import output_of
from registries import add_wheel

INSTALL = "pip install -q --disable-pip-version-check"


def test_busybox_reaches_only_an_allowed_host(user, plain):
    flags = ["--root", images.busybox_folder(user.folder / "image"), "-x", "wget", "-qO-", f"{plain.url}/hello"]
    assert output_of(user.result(*plain.rule, *flags)) == "hello"
    assert user.result(*flags)["status"] == "failed"


@pytest.mark.slow
@pytest.mark.parametrize("caller", ["user-debian", "root-debian"], indirect=True)
def test_pip_installs_in_the_system(caller, plain, tmp_path, open_session):
    add_wheel(tmp_path, "tiny")
    session = open_session(caller, *plain.rule, "-e", f"PIP_INDEX_URL={plain.url}/simple")
    assert output_of(session.sh(f"{INSTALL} tiny; command -v tiny")) == "/usr/local/bin/tiny"
    assert output_of(session.step("-x", "tiny")) == "tiny 1.0"
    assert "is not in the image" in caller.python("import tiny")["hints"][0]


@pytest.mark.slow
def test_credential_over_tls(make_caller, secure, certificates):
    caller = make_caller("user-debian")
    caller.write("ca.pem", (certificates / "ca.pem").read_text())
    caller.write("p.ini", f"[profile]\nextends = python\n[network]\nca_file = ca.pem\nallow_internal = {secure.host}\n"
                          f"[credential a]\nhost = {secure.host}\nheader = Authorization\nfrom_env = TOKEN\n")
    code = f"import urllib.request as u; print(u.urlopen('{secure.url}/protected').read().decode())"
    assert output_of(caller.result("-p", "p.ini", "-t", "30", "-c", code, env={"TOKEN": secure.token})) == "welcome"
