"""Runs a scenario of scenarios.sh, and takes out of what it prints all that differs from run to run."""
import json
import re
import shutil
from pathlib import Path

from harness import REPO
from web_server import Server, make_certificates

HERE = Path(__file__).parent
SCRIPTS = HERE / "scenarios.sh", HERE / "scenarios_bcab445.sh"
SCENARIOS = [name for script in SCRIPTS for name in re.findall(r"^scenario_(\w+)\(\)", script.read_text(), re.M)]
# Only the type of these is kept. The first are measured, the others are words for people, or depend on the host.
VARYING = {"wall_ms", "cpu_ms", "peak_memory_bytes", "age_ms", "expires_in_ms", "bytes_sent", "bytes_received", "time", "pid", "ppid",
           "uid", "gid", "message", "description", "instructions", "title", "probe", "accelerator"}
WITHOUT_CGROUP = {"memory": "watchdog", "processes": "rlimit", "cpus": "affinity"}


def steady(value, name=None):
    if name in VARYING and not isinstance(value, dict) and value not in (None, ""):
        return f"<{type(value).__name__}>"
    if isinstance(value, list):
        return [steady(item) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: steady(item, key) for key, item in value.items()}
    for words in {"warnings", "hints"} & value.keys():
        value[words] = {"<some>": True} if value[words] else {}
    if value.get("type") == "text" and "text" in value and "path" not in value:
        value["text"] = re.match(r"(status: \w+)?", value["text"])[0]
    if "enforced_by" in value and value["isolation"] == "namespace":
        value["enforced_by"] = {limit: WITHOUT_CGROUP[limit] if means == "cgroup" else means
                                for limit, means in value["enforced_by"].items()}
    if "held" in value and "detail" in value:
        value["detail"] = "<str>"
    if "variables" in value:
        value["variables"] = dict.fromkeys(value["variables"], True)
    return value


def parse(line):
    return steady(json.loads(line)) if line.startswith('{') else line


def replay(caller, name, cache):
    """Each line that the scenario prints, as text or as an object."""
    for folder in "profiles", "profiles_bcab445", "own", "requests":
        for path in (HERE / folder).iterdir():
            caller.write(f"{folder}/{path.name}", path.read_bytes())
    caller.write("sales.xlsx", (REPO / "tests/jobs/sales.xlsx").read_bytes())
    make_certificates(caller.folder)
    with Server(caller.folder) as plain, Server(caller.folder, caller.folder) as secure:
        script, _ = (shutil.copy(path, caller.folder) for path in SCRIPTS)
        done = caller.shell(f"bash {script} {name}", timeout=600, env={
            "PLAIN": plain.host, "SECURE": secure.host, "TOKEN": secure.token.split()[1], "XDG_CACHE_HOME": f"{cache}/{caller.uid}"})
    assert done.stderr == "", done.stderr
    text = done.stdout.replace(str(caller.folder), "HOME")
    text = re.sub(rf":({plain.port}|{secure.port})\b", lambda port: ":PLAIN" if int(port[1]) == plain.port else ":SECURE", text)
    return [parse(line) for line in re.sub(r"\b([0-9a-f]{32}|\d{8}T\d{6}Z-[0-9a-f]{8})\b", "ID", text).splitlines()]
