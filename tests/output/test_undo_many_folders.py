"""A project that is large enough to be listed on several threads."""
from undo import UndoProject


def test_each_change_is_listed_and_undone(caller):
    project = UndoProject(caller, {f"d{n // 10}/e{n % 10}/file": f"{n}\n" for n in range(200)})
    project.job("true")
    project.outside("echo person > d3/e3/file; sleep 0.05")
    project.job("true")
    before = project.picture()
    result = project.job("echo job > d3/e3/file; echo XX > d19/e9/file; rm d5/e0/file; echo > d11/e1/new; chmod 600 d0/e0/file")
    assert {change["path"]: change["change"] for change in result["changes"]} == {
        "d3/e3/file": "modified", "d19/e9/file": "modified", "d5/e0/file": "deleted", "d11/e1/new": "added", "d0/e0/file": "modified"}
    project.undo()
    project.check(before)
