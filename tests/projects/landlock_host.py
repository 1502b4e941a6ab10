"""Stands in for a default Docker container, where sbxrun has only run.isolation = landlock."""
import os
import sys
from pathlib import Path

SUPPORT = Path(__file__).resolve().parent.parent / "support"
sys.path.append(str(SUPPORT))
from landlock_caller import HOST_FILES  # noqa: E402


def landlock_prefix(folder):
    """The words that go before sbxrun. Only `folder` can be written."""
    folder.chmod(0o755)
    for name, text in HOST_FILES.items():
        (folder / name).write_text(text)
    return ["sh", folder / "throwaway.sh", folder, os.getuid(),
            "env", f"TMPDIR={folder}", "SBXRUN_ISOLATION=auto", sys.executable, "-IS", folder / "outer_filter.py", folder / "docker.json"]
