"""Runs tests of Landlock's walls and ceilings in QEMU guests, on kernels that have an older ABI than the host's may."""
import os
import re
from pathlib import Path

import pytest

from harness import PYTHON
from kernel_guest import run_in_guest

pytestmark = pytest.mark.slow

# An emulated guest takes seconds for each test, so these are the ones whose outcome the kernel decides.
# The ceilings do not depend on the ABI, so the oldest kernel and the host's are enough for them.
TESTS = {
    "backend/test_landlock.py": """
        test_callers_files_are_neither_read_nor_changed[user-landlock-plain]
        test_callers_files_are_neither_read_nor_changed[root-landlock-plain]
        test_other_processes_are_out_of_reach[user-landlock] test_hosts_sockets_are_out_of_reach[user-landlock]
        test_hosts_sockets_are_out_of_reach[root-landlock]
        test_own_sockets_have_the_names_that_the_job_gave test_connections_that_wait_count_as_memory
        test_nothing_survives[user-landlock-supervisor] test_nothing_survives[root-landlock-tracer]""".split(),
    "backend/test_landlock_terminals.py": """
        test_session_leader_that_opens_a_terminal_gets_it[user-landlock] test_terminal_of_the_same_user_outside_stays_closed
        test_terminals_are_bounded_even_with_their_masters_closed[user-landlock]
        test_only_the_runs_own_files_can_be_watched[user-landlock]""".split(),
    "core/test_containment.py": [
        "test_host_files_are_out_of_sight[root-landlock]", "test_mounted_folder_cannot_be_written[user-landlock]",
        "test_socket_and_fifo_in_a_mount_cannot_be_opened[user-landlock]", "test_no_privileges[root-landlock]",
        "test_job_is_never_host_root[root-landlock]", "test_call_is_refused_and_reported[user-landlock-ptrace]",
        "test_nothing_is_left_for_the_next_run[user-landlock]"],
    "limits/test_limits.py": [
        "test_under_the_memory_limit[user-landlock-memory 48 vfork 300]", "test_under_the_memory_limit[root-landlock-sockets 8]",
        "test_over_the_memory_limit[root-landlock-children 3 memory 30]", "test_over_the_memory_limit[user-landlock-shared 400]",
        "test_over_the_memory_limit[user-landlock-sockets 80]", "test_at_the_process_limit[user-landlock-threads 7 sleep 100]",
        "test_over_the_process_limit[root-landlock-children 8 sleep 20000]", "test_disk_is_one_budget[user-landlock-disk 20-disk 21]",
        "test_full_disk_is_seen_though_the_job_cleans_up[root-landlock]"],
    "limits/test_cpu_time.py": ["test_job_is_stopped_at_the_limit[user-landlock-ignored]"],
}
IN_GUEST = """import sys, pytest
sys.path.append("tests/support")
from landlock_caller import LANDLOCK_ABI
print("ABI", LANDLOCK_ABI)
print("exit", int(pytest.main(["-c", "tests/pytest.ini", "--tb=short", "--assert=plain", *sys.argv[1:]])))"""


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the guest is x86-64")
@pytest.mark.parametrize("name, release, abi", [("kernel", "6.1", 2), ("kernel-6.12", "6.12", 6)], ids=["6.1", "6.12"])
def test_walls_and_ceilings(tmp_path, name, release, abi):
    kernel = Path("/usr/local/share/sbxrun", name)
    if "bookworm" not in Path("/etc/os-release").read_text():
        pytest.skip("make setup finds these two kernels only on Debian 12")
    assert list(kernel.glob(f"lib/modules/{release}.*")), "the guest's kernel is missing; run make setup"
    chosen = [f"tests/{file}::{test}" for file, tests in TESTS.items() for test in tests
              if abi == 2 or not file.startswith("limits/")]
    console = run_in_guest(kernel, tmp_path, PYTHON, "-c", IN_GUEST, *chosen, timeout=1200)
    assert f"ABI {abi}\n" in console and re.search(rf"^{len(chosen)} passed in .*\nexit 0$", console, re.M), console
