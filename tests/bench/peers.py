"""The agents' sandboxes that sbxrun is compared with, as npm installs them. `make bench` has tests/setup.sh do that."""
import json
import tempfile
from pathlib import Path

INSTALLED = Path("/usr/local/share/sbxrun")
SRT_SETTINGS = {"network": {"allowedDomains": [], "deniedDomains": []},
                "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}


def alone(project, path="/usr/bin:/bin"):
    """A new home folder, and the start of a command that runs in the project with that home, no other variable and no route out."""
    home = Path(tempfile.mkdtemp(prefix="peer-", dir=".")).absolute()
    return home, f"env -i -C {project} HOME={home} PATH={path} unshare --map-current-user --net"


def codex(project, command):
    return f"{alone(project)[1]} {INSTALLED}/codex/node_modules/.bin/codex sandbox -P :workspace -- {command}"


def sandbox_runtime(project, command):
    home, start = alone(project, f"{INSTALLED}/runtimes/peers/bin:/usr/bin:/bin")
    (home / ".srt-settings.json").write_text(json.dumps(SRT_SETTINGS))
    return f"{start} {INSTALLED}/sandbox-runtime/node_modules/.bin/srt {command}"
