"""A shell in a tmux server of the test's own."""
import shlex
from pathlib import Path

from harness import descendants, wait_until

PROMPT = "outer>"


class Tmux:
    def __init__(self, caller, shell="bash --norc", folder=None):
        self.caller = caller
        settings = caller.write("tmux.conf", "set -g status off\nset -g set-clipboard on\nset -g default-terminal screen\n")
        self.ask("-f", settings, "new-session", "-d", "-x", 120, "-y", 40, "-c", folder or caller.folder,
                 f"exec env HISTFILE= PS1='{PROMPT} ' PATH={shlex.quote(caller.env['PATH'])}:{Path(caller.binary).parent} {shell}")
        self.at_prompt()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.ask("kill-server")

    def ask(self, *words):
        done = self.caller.outside("tmux", "-u", "-S", self.caller.folder / "tmux.socket", *words, env={"SHELL": "/bin/sh"})
        assert done.returncode == 0, done.stderr
        return done.stdout

    def fact(self, template):
        return self.ask("display-message", "-p", template).strip()

    def screen(self):
        return self.ask("capture-pane", "-p").rstrip()

    def press(self, *keys):
        self.ask("send-keys", *keys)

    def enter(self, line):
        self.ask("send-keys", "-l", "--", line + "\r")

    def until(self, condition):
        try:
            wait_until(lambda: condition(self.screen()))
        except AssertionError:
            raise AssertionError(f"the screen stayed:\n{self.screen()}") from None

    def shows(self, text):
        self.until(lambda screen: text in screen)

    def at_prompt(self, prompt=PROMPT):
        self.until(lambda screen: screen.endswith(prompt))

    def status(self):
        """Of the last command, once the outer shell is back."""
        self.at_prompt()
        self.enter("set -- $?; clear; echo status=$1.")
        self.until(lambda screen: screen.startswith("status=") and screen.endswith(PROMPT))
        return int(self.screen().removeprefix("status=").split(".")[0])

    def command_pid(self):
        return int(descendants(self.fact("#{pane_pid}"))[0])
