"""The caller of a cell, with a repository for its workspace."""
import os

import pytest

from matrix_table import CELLS
from repository import make_repository, outside


@pytest.fixture
def caller_for(make_caller, with_isolation):
    def make(cell):
        """Root is the caller in every third cell."""
        kind = "root" if os.getuid() == 0 and CELLS.index(cell) % 3 == 2 else "user"
        caller = make_caller(f"{kind}-landlock" if cell.isolation == "landlock" else kind)
        caller.env.update(with_isolation(cell.isolation, caller).env, SBXRUN_ISOLATION=cell.isolation, SECRET="1")
        make_repository(caller, "echo vendor > .gitignore; printf staged > tracked; echo > .env", "tree")
        outside(caller, "printf edited > tracked; printf new > untracked", "tree")
        if cell.workspace == "layer":
            outside(caller, "mkdir -p vendor/a; cd vendor; touch a/.env $(seq 1001); printf dependency > 0", "tree")
        return caller

    return make
