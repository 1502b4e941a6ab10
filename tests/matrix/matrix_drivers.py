"""Runs Python code in any cell of the matrix, and returns the same kind of result from each."""
import json
from contextlib import contextmanager
from functools import partial
from itertools import count
from types import SimpleNamespace

from harness import Server, wait_until
from matrix_table import SESSIONS, words_for
from mcp_protocol import call, text_of

WORKSPACES = {"empty": [], "-C": ["-C", "."], "--staged": ["--staged"], "layer": ["-C", "."], "-w": ["-w", "."]}
PRELOAD = ["-s", "run.preload=colorsys"]
LIFETIMES = {"standby": PRELOAD, "warm": ["--warm"], "live": ["--live"], "parallel": ["-s", "session.parallel=yes"]}


class Refusal(Exception):
    """sbxrun ran nothing, and said why."""


class Driver:
    """`said` is what sbxrun printed apart from results. It is complete once the driver is closed."""

    def __init__(self, caller, cell, flags):
        self.caller, self.cell, self.said, self.numbers = caller, cell, "", count()
        self.folder = caller.folder / "tree"
        self.flags = ["-p", "python", *WORKSPACES[cell.workspace], *LIFETIMES.get(cell.lifetime, []), *flags]
        self.has_session = cell.lifetime in SESSIONS

    def output(self):
        return self.caller.folder / f"results/{id(self)}-{next(self.numbers)}"

    def run_to_be_refused(self):
        result = self.run("pass")
        assert (result["status"], result["isolation"]) == ("error", None)
        raise Refusal(result["message"])


class CommandLine(Driver):
    def ask(self, *args, **options):
        done = self.caller.run(*args, cwd=self.folder, **options)
        self.said += done.stderr
        return done

    def open(self):
        if self.has_session:
            done = self.ask("--open", *self.flags)
            if done.returncode:
                raise Refusal(done.stderr)
            self.flags = ["--session", done.stdout.strip()]

    def run(self, code, stdin=""):
        output = self.output()
        done = self.ask("--json", *self.flags, *["--cases"] * (self.cell.lifetime == "cases"), "-o", output, "-c", code, input=stdin)
        return {**json.loads(done.stdout), "exit": done.returncode, "output_dir": output}

    def close(self):
        if "--session" in self.flags:
            self.ask("--close", self.flags[1])


class Service(Driver):
    def start(self, *flags):
        in_tree = SimpleNamespace(start=partial(self.caller.start, cwd=self.folder))
        self.server = Server(in_tree, *flags, "-j", "1", "-o", self.output(), *self.flags)

    def ask(self, message):
        has_none = words_for(self.cell, "refused") or words_for(self.cell, "cold") or {"--publish", "-T"} & set(self.flags)
        if self.cell.lifetime == "standby" and not has_none:
            wait_until(self.server.standby_pids)
        try:
            return self.server.ask(message)
        except (BrokenPipeError, json.JSONDecodeError):
            assert self.server.process.wait() == 125
            raise Refusal(self.server.process.stderr.read().decode()) from None

    def close(self):
        self.server.__exit__()
        self.said += self.server.stderr


class Batch(Service):
    def open(self):
        self.start("--batch", *["--session", "0" * 32] * (self.cell.lifetime in ("session", "parallel")))

    def run(self, code, stdin=""):
        if self.cell.lifetime != "cases":
            return self.ask({"code": code, "stdin": stdin})
        whole = self.ask({"code": code, "cases": [{"stdin": stdin}]})
        assert [case["status"] for case in whole["cases"]] == [whole["status"]], whole
        return whole["cases"][0]


class Mcp(Service):
    def call(self, tool, **arguments):
        reply = self.ask(call(next(self.numbers), tool, **arguments))
        if "structuredContent" not in reply["result"]:
            raise Refusal(text_of(reply))
        result = reply["result"]["structuredContent"]
        assert reply["result"].get("isError", False) == (result.get("status", "ok") != "ok"), reply
        return result

    def open(self):
        self.start("--mcp")
        self.arguments = {"cases": [{}]} if self.cell.lifetime == "cases" else {}
        if self.cell.lifetime in ("session", "parallel"):
            self.arguments["session"] = self.call("open_session")["session"]

    def run(self, code, stdin=""):
        return self.call("run_code", code=code, stdin=stdin, **self.arguments)


@contextmanager
def driving(caller, cell, *flags):
    driver = {"command line": CommandLine, "--batch": Batch, "--mcp": Mcp}[cell.frontend](caller, cell, flags)
    try:
        driver.open()
        yield driver
    finally:
        driver.close()
