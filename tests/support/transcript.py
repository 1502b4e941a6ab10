"""Runs the commands of a transcript in the docs, and compares their output with what it shows."""
import re

from harness import quoted


def parse_transcript(text):
    """Each command, which follows "$ " and may go on after "> ", with the output below it."""
    return [(command.replace("\n> ", "\n"), shown)
            for command, shown in re.findall(r"^\$ (.*(?:\n> .*)*)\n((?:(?!\$ ).*\n)*)", text, re.M)]


def pattern_of(shown):
    """Within a line, "..." stands for any text. On a line of its own, it stands for any number of lines."""
    return "".join("(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n" for line in shown.splitlines())


def follow(caller, steps, without_network=False):
    """All steps run in one shell, so that variables, the current folder and $? last."""
    script = "exec 2>&1\nmark() { local status=$?; printf '\\036'; return $status; }\n"
    script += "".join(f"{command}\nmark\n" for command, _ in steps)
    if without_network:
        script = quoted("unshare", "-rn" if caller.uid else "-n", "bash", "-c", script)
    *outputs, rest = caller.shell(script).stdout.split("\x1e")
    assert steps and len(outputs) == len(steps), rest
    for (command, shown), output in zip(steps, outputs):
        assert re.fullmatch(pattern_of(shown), output), f"$ {command}\n{output}"
