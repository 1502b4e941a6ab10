"""The choices that a run combines, and what each combination does. sbxrun-support(7) is checked against this."""
from collections import namedtuple
from itertools import combinations, product

import pytest

AXES = {
    "isolation": ["namespace", "landlock", "gvisor", "microvm"],
    "workspace": ["empty", "-C", "--staged", "layer", "-w"],
    "lifetime": ["once", "session", "live", "parallel", "standby", "warm", "cases"],
    "frontend": ["command line", "--batch", "--mcp"],
}
Cell = namedtuple("Cell", AXES)
SESSIONS = ["session", "live", "parallel"]

# Each pair that does not simply work: what happens, and the words in which sbxrun says so.
EXCEPTIONS = {
    ("microvm", "session"): ("refused", "run.isolation = microvm does not offer sessions"),
    ("microvm", "live"): ("refused", "run.isolation = microvm does not offer sessions"),
    **{(isolation, "parallel"): ("refused", f"run.isolation = {isolation} does not offer session") for isolation in AXES["isolation"][1:]},
    **{(isolation, "-w"): ("refused", f"run.isolation = {isolation} does not offer --in-place") for isolation in AXES["isolation"][1:]},
    **{(isolation, "standby"): ("refused", f"run.isolation = {isolation} does not offer run.preload")
       for isolation in AXES["isolation"][1:]},
    **{(isolation, "warm"): ("cold", f"run.isolation = {isolation} cannot fork") for isolation in AXES["isolation"][1:]},
    **{(isolation, "layer"): ("copied", "") for isolation in AXES["isolation"][1:]},
    **{("layer", lifetime): ("copied", "") for lifetime in SESSIONS},
    **{(workspace, "standby"): ("cold", "run.preload has no effect") for workspace in ("--staged", "-w")},
    **{(workspace, "warm"): ("cold", "run.warm has no effect") for workspace in ("--staged", "-w")},
    **{(lifetime, "--batch"): ("refused", "--session means nothing with --batch") for lifetime in ("session", "parallel")},
    ("live", "--batch"): ("refused", "--live means nothing with --batch"),
    ("standby", "command line"): ("ignored", ""),
    ("warm", "command line"): ("refused", "--warm means nothing for one run"),
    ("cases", "command line"): ("refused", "unknown option --cases"),
    ("cases", "--mcp"): ("refused", "cases"),
}


def pairs_of(cell):
    return set(combinations(cell, 2))


def words_for(cell, outcome):
    """What sbxrun may say of a cell with this outcome. The list is empty if the cell has another."""
    return [words for pair, (kind, words) in EXCEPTIONS.items() if kind == outcome and pair in pairs_of(cell)]


def name_of(cell):
    return "-".join(choice.lstrip("-").replace(" ", "_") for choice in cell)


def needs_engine(cell):
    return cell.isolation in ("gvisor", "microvm")


def params(cells, quick):
    """`make test` runs the cells in `quick`."""
    return [pytest.param(cell, id=name_of(cell), marks=[pytest.mark.slow] * (cell not in quick)
                         + [pytest.mark.xdist_group("backends")] * (cell.isolation == "microvm")) for cell in cells]


def covering(cells):
    """A few of the cells, in which every pair of choices meets that does so in any of them."""
    unmet, chosen = set().union(*map(pairs_of, cells)), []
    while unmet:
        chosen.append(max(cells, key=lambda cell: (len(pairs_of(cell) & unmet), not words_for(cell, "cold"))))
        unmet -= pairs_of(chosen[-1])
    return chosen


# What a front end does not offer is tried once, with the first isolation and workspace.
CELLS = [Cell(*choices) for choices in product(*AXES.values()) if choices[2:] not in EXCEPTIONS or choices[:2] == ("namespace", "empty")]
REFUSED = [cell for cell in CELLS if words_for(cell, "refused")]
RUNNING = [cell for cell in CELLS if cell not in REFUSED]
