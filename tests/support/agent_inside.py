"""Types at Claude Code in tmux, as a new user would, and prints what the scripted model saw as JSON.

Usage: agent_inside.py PROJECT COMMAND. Start it under `unshare -rnm`, in a folder with calls.json and the certificates.
The model's name resolves to a server in private_network.py's network, which has no route out.
"""
import json
import os
import subprocess
import sys
import time

import private_network
import scripted_agent

# What the screen shows, and the keys that answer it.
ANSWERS = {"❯ No, exit": ["Down"], "❯ Yes, I trust": ["Enter"], "Do you want to": ["Enter"]}
TMUX = ["tmux", "-S", os.path.abspath("tmux.socket")]
requests = []


class Model(scripted_agent.Model):
    def parse_request(self):
        is_valid = super().parse_request()
        requests.append([self.path.split("?")[0], self.headers["x-api-key"]])
        return is_valid

    def do_GET(self):
        self.send_error(404)


def press(*keys):
    for key in keys:
        time.sleep(0.5)
        subprocess.run([*TMUX, "send-keys", key], check=True)


def answer_until(text):
    for _ in range(240):
        time.sleep(0.5)
        screen = subprocess.check_output([*TMUX, "capture-pane", "-p"], text=True)
        keys = next((keys for question, keys in ANSWERS.items() if question in screen), [])
        if text in screen and not keys:
            return screen
        if "exit status" in screen:
            break
        press(*keys)
    sys.exit(f"waited for {text!r}:\n{screen}")


def main(project, command):
    with open("calls.json") as file:
        scripted_agent.calls.extend(json.load(file))
    private_network.NAMES["api.anthropic.com"] = [private_network.THERE]
    private_network.make_network(Model)
    script = f"{command} && echo between the runs && read line && clear && {command} --continue; echo exit status $?; read line"
    subprocess.run(["unshare", "--map-user=1000", "--map-group=1000", *TMUX, "new-session", "-d", "-x", "140", "-y", "50", "-c", project,
                    "sh", "-c", script], check=True)
    answer_until("for shortcuts")
    press("go", "Enter")
    answer_until("● done")
    press("/exit", "Enter")
    answer_until("between the runs")
    press("Enter")
    answer_until("for shortcuts")
    answer_until("● done")
    press("/exit", "Enter")
    screen = answer_until("exit status 0")
    print(json.dumps({"results": list(scripted_agent.results.values()), "requests": requests, "asked": sorted(set(private_network.asked)),
                      "screen": screen}))


main(*sys.argv[1:])
