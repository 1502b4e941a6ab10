"""Reads the output of each test runner. A reader returns a list of (outcome, test name), with None where the runner prints no name."""
import re

PASSED, FAILED, SKIPPED = OUTCOMES = "passed", "failed", "skipped"


def unnamed(passed, failed, skipped=0):
    return [(PASSED, None)] * int(passed) + [(FAILED, None)] * int(failed) + [(SKIPPED, None)] * int(skipped)


def named(pattern, outcomes, text):
    return [(outcomes.get(match["outcome"], FAILED), match["name"]) for match in re.finditer(pattern, text, re.M)]


def pytest(text):
    outcomes = {"passed": PASSED, "xpassed": PASSED, "failed": FAILED, "error": FAILED, "skipped": SKIPPED, "xfailed": SKIPPED}
    summary = "".join(re.findall(r"(?m)^=+ (.*) in [\d.]+s.* =+$", text)[-1:])
    return [(outcomes[word], None) for count, word in re.findall(rf"(\d+) ({'|'.join(outcomes)})", summary) for _ in range(int(count))]


def tap(text):
    lines = re.findall(r"(?m)^(ok|not ok) \d+(?: - | )?(.*?)(?: # (SKIP|TODO).*)?$", text)
    return [(FAILED if word != "ok" and directive != "TODO" else SKIPPED if directive else PASSED, name) for word, name, directive in lines]


def tape(text):
    """Names are left out: tape gives most assertions the same one."""
    return [(outcome, None) for outcome, _ in tap(text)]


def go(text):
    return named(r"--- (?P<outcome>PASS|FAIL|SKIP): (?P<name>\S+) \(", {"PASS": PASSED, "SKIP": SKIPPED}, text)


def cargo(text):
    summaries = re.findall(r"(?m)^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored", text)
    return [result for counts in summaries for result in unnamed(*counts)]


def ctest(text):
    return named(r"Test +#\d+: (?P<name>\S+) \.+[ *]*(?P<outcome>\w+)", {"Passed": PASSED, "Skipped": SKIPPED}, text)


def automake(text):
    outcomes = {"PASS": PASSED, "SKIP": SKIPPED, "XFAIL": SKIPPED}
    return named(r"^(?P<outcome>PASS|XFAIL|SKIP|FAIL|XPASS|ERROR): (?P<name>\S+)$", outcomes, text)


def jsmn(text):
    return [result for counts in re.findall(r"PASSED: (\d+)\nFAILED: (\d+)", text) for result in unnamed(*counts)]


def surefire(text):
    totals = [map(int, counts) for counts in re.findall(r"(?m)Tests run: (\d+), Failures: (\d+), Errors: (\d+), Skipped: (\d+)$", text)]
    return [result for run, failures, errors, skipped in totals
            for result in unnamed(run - failures - errors - skipped, failures + errors, skipped)]
