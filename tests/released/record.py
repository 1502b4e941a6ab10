"""Records what a release prints for each scenario. Usage: record.py BUILT_CHECKOUT SCENARIO..., after `make test-programs`."""
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "support"))

from harness import ORDINARY_UID, REPO, Caller  # noqa: E402
from replay import SCRIPTS, replay  # noqa: E402


def check_coverage(release):
    """Each option, key, status and result field of the release's manual must be in a scenario, or in what one printed."""
    manual = (release / "man/sbxrun.1.scd").read_text()
    options = re.findall(r"-[\w-]+", " ".join(re.findall(r"^\*(-.*?)\*(?: _.*)?\n\t", manual, re.M)))
    fields = re.findall(r"\*([a-z]\w+)\*", manual.split("\n# RESULT")[1].split("\n# ENVIRONMENT")[0])
    fields = sorted(set(fields) - {"kvm", "emulation", "landlock", "auto", "cat", "tee"})  # for other hosts, or no fields
    keys = re.findall(r"^\*(\w+)\*(?: = \S+)?\n\t", (release / "man/sbxrun-profile.5.scd").read_text().split("\n# LANGUAGES")[0], re.M)
    words = set("".join(map(Path.read_text, SCRIPTS)).replace("=", " ").replace(";", " ").split())
    printed = "".join(path.read_text() for path in HERE.glob("*/*.jsonl"))
    profiles = "".join(map(Path.read_text, HERE.glob("own/every_key*.ini")))
    missing = ([option for option in options if option not in words] + [field for field in fields if f'"{field}"' not in printed]
               + [key for key in keys if f"\n{key} =" not in profiles])
    assert not missing, missing


def main(release, *names):
    with tempfile.TemporaryDirectory(prefix="sbxrun-record-") as top:
        os.chmod(top, 0o1777)
        programs = Path(top, "programs")
        programs.mkdir()
        for program in Path(release, "sbxrun"), REPO / "build/hog":
            shutil.copy(program, programs)
        for name in names:
            caller = Caller(os.getuid() or ORDINARY_UID, programs / "sbxrun", Path(tempfile.mkdtemp(dir=top)))
            os.chown(caller.folder, caller.uid, -1)
            lines = replay(caller, name, top)
            (HERE / f"results/{name}.jsonl").write_text("".join(json.dumps(line, separators=",:") + "\n" for line in lines))
            if name.endswith("audit_log"):
                log = b"".join(path.read_bytes() for path in sorted((caller.folder / "log").iterdir()))
                (HERE / f"{name}.jsonl").write_bytes(log.replace(bytes(caller.folder), b"/home/user"))
    check_coverage(Path(release))


if __name__ == "__main__":
    main(*sys.argv[1:])
