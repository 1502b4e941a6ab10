"""-T and --publish, in cells in which every pair of choices meets. Each works, or is refused by name."""
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PYTHON, output_of, quoted
from matrix_drivers import Refusal, driving
from matrix_jobs import LIMITS
from matrix_table import RUNNING, covering, needs_engine, params
from ports import ASK_UNTIL_ANSWERED, free_port

WITH_PORTS = covering([cell for cell in RUNNING if not needs_engine(cell)])
AT_THE_COMMAND_LINE = [cell for cell in RUNNING if cell.frontend == "command line"]
WITH_TERMINAL = covering([cell for cell in AT_THE_COMMAND_LINE if not needs_engine(cell) and cell.lifetime != "live"])
SERVE_ONCE = """import socket
with socket.create_server(("127.0.0.1", 3000)) as server, server.accept()[0] as client:
    client.sendall(client.recv(1) + b" from the job")"""
USE_TERMINAL = "import os; print('at a terminal', os.isatty(0), os.tcgetpgrp(1) == os.getpgrp(), *os.get_terminal_size()); exit(3)"


@pytest.mark.parametrize("cell", params(WITH_PORTS, quick=WITH_PORTS[:3]))
def test_host_reaches_the_port(caller_for, cell):
    caller, port = caller_for(cell), free_port()
    with driving(caller, cell, *LIMITS, "--publish", f"{port}:3000") as driver, ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            client = pool.submit(caller.outside, PYTHON, "-ISc", ASK_UNTIL_ANSWERED, port)
            output_of(driver.run(SERVE_ONCE))
            assert client.result().stdout == "? from the job"


def refusal_of(caller, cell, *flags):
    with pytest.raises(Refusal) as refusal, driving(caller, cell, *LIMITS, *flags) as driver:
        driver.run_to_be_refused()
    return str(refusal.value)


@pytest.mark.parametrize("cell", params(covering(list(filter(needs_engine, RUNNING))), quick=[]))
def test_engine_refuses_ports(caller_for, cell):
    assert f"{cell.isolation} does not offer --publish" in refusal_of(caller_for(cell), cell, "--publish", str(free_port()))


def at_a_terminal(caller, cell):
    with driving(caller, cell, *LIMITS) as driver:
        command = quoted(caller.binary, *driver.flags, "-T", "-c", USE_TERMINAL)
        return caller.outside("script", "-qec", f"stty rows 33 cols 91; {command}", "/dev/null", cwd=driver.folder)


@pytest.mark.parametrize("cell", params(WITH_TERMINAL, quick=WITH_TERMINAL[:3]))
def test_job_has_the_terminal(caller_for, cell):
    done = at_a_terminal(caller_for(cell), cell)
    assert done.returncode == 3 and "at a terminal True True 91 33" in done.stdout, done


@pytest.mark.parametrize("cell", params(covering([cell for cell in AT_THE_COMMAND_LINE if needs_engine(cell) or cell.lifetime == "live"]),
                                        quick=[]))
def test_engine_and_live_session_refuse_the_terminal(caller_for, cell):
    done = at_a_terminal(caller_for(cell), cell)
    cause = "in a live session" if cell.lifetime == "live" else f"by run.isolation = {cell.isolation}"
    assert done.returncode == 125 and f"terminal is not offered {cause}" in done.stdout, done


@pytest.mark.parametrize("cell", params(covering([cell for cell in RUNNING if cell[:2] == ("namespace", "empty")
                                                  and cell.frontend != "command line"]), quick=[]))
def test_batch_and_mcp_refuse_the_terminal(caller_for, cell):
    assert "terminal" in (said := refusal_of(caller_for(cell), cell, "-T")) and cell.frontend in said
