"""Whole tasks of an analyst and of a coding agent, through the official clients."""
import base64
import io
import json
import subprocess

import openpyxl
import pytest

from mcp_protocol import CLIENTS
from repository import GIT_IDENTITY

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("client", CLIENTS)]


def notebook(code):
    return "run_code", {"code": code, "profile": "notebook"}


def shell(code):
    return "run_code", {"code": code, "profile": "shell"}


def converse(client, binary, folder, calls, *flags):
    done = subprocess.run([*client, binary, "--mcp", "-p", "notebook", "-p", "shell", *flags], input=json.dumps(calls), text=True,
                          capture_output=True, cwd=folder, env={"PATH": "/usr/bin:/bin"}, timeout=200)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_workbook_is_made_from_an_upload_and_fetched(binary, tmp_path, client):
    seen = converse(client, binary, tmp_path, [
        ("write_file", {"path": "sales.csv", "text": "region,units\nnorth,3\nsouth,4\nnorth,5\n"}),
        notebook("import pandas as pd; sales = pd.read_csv('sales.csv'); int(sales.units.sum())"),
        notebook("book = pd.ExcelWriter('/out/sales.xlsx'); sales.to_excel(book, sheet_name='rows')"),
        notebook("sales.groupby('region').sum().to_excel(book, sheet_name='totals'); book.close()"),
        shell("set -euo pipefail; sleep 3; python3 -m zipfile -l /out/sales.xlsx | grep -c worksheets/sheet"),
        ("read_file", {"path": "/out/sales.xlsx"})])
    assert [answer for answer in seen["answers"] if answer["isError"]] == [] and seen["progress"]
    _, loaded, begun, ended, listed = (answer.get("structuredContent") for answer in seen["answers"][:5])
    assert (loaded["value"], begun["files"], listed["stdout"]) == ("12", [], "2\n")
    fetched = base64.b64decode(seen["answers"][5]["content"][0]["resource"]["blob"])
    assert [(file["path"], file["size"]) for file in ended["files"]] == [("sales.xlsx", len(fetched))]
    book = openpyxl.load_workbook(io.BytesIO(fetched))
    assert book.sheetnames == ["rows", "totals"] and list(book["totals"].values) == [("region", "units"), ("north", 8), ("south", 4)]


def test_project_is_edited_on_both_sides_and_applied(binary, tmp_path, client):
    (tmp_path / ".gitignore").write_text("__pycache__\n")
    (tmp_path / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (tmp_path / "test_calc.py").write_text("from calc import add\ndef test_zero():\n    assert add(1, 0) == 1\n")
    subprocess.run("git init -q; git add -A; git commit -qm first", shell=True, check=True, cwd=tmp_path,
                   env={"PATH": "/usr/bin:/bin", **GIT_IDENTITY})
    run_tests, mended = shell("set -e; python3 -m pytest -q -p no:cacheprovider"), "def add(a, b):\n    return sum((a, b))\n"
    calls = [
        run_tests,
        ("host", r"printf 'def test_two():\n    assert add(1, 2) == 3\n' >> test_calc.py"),
        run_tests,
        ("write_file", {"path": "calc.py", "text": mended}),
        run_tests,
        shell("git diff --name-only"),
        notebook("import calc; calc.add(2, 3)"),
        ("host", "cat calc.py"),
        ("host", f'{binary} --session "$1" --apply')]
    in_session = [(name, values if name == "host" else {**values, "session": True}) for name, values in calls]
    _, before, _, failing, _, passing, status, imported, host_before, _ = converse(
        client, binary, tmp_path, [("open_session", {"profile": "shell"}), *in_session], "-C", ".")["answers"]
    printed = [answer["structuredContent"]["stdout"] for answer in (before, failing, passing, status)]
    assert "1 passed" in printed[0] and "1 failed, 1 passed" in printed[1] and "2 passed" in printed[2]
    assert printed[3] == "calc.py\ntest_calc.py\n" and imported["structuredContent"]["value"] == "5" and "a - b" in host_before
    assert (tmp_path / "calc.py").read_text() == mended and "test_two" in (tmp_path / "test_calc.py").read_text()
