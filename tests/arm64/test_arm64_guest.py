"""Runs the tests of the walls, and of what depends on the processor, in an emulated guest with an arm64 kernel."""
import os
import platform
import re

import pytest

import arm64_guest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("packages"),
              pytest.mark.skipif(os.uname().machine != "x86_64" or platform.freedesktop_os_release()["ID"] != "debian",
                                 reason="the guest is made from Debian's packages, on x86-64")]
# A test takes about a second there, so root tries only the walls that differ for it. The values are for pytest's -k.
SELECTION = {
    "arm64/test_arm64_only.py": "test",
    "core/test_containment.py": "not warm and (user or privileges or host_root or private or mount or ptrace) or "
                                "user and (namespace_is_new or enosys or ptrace or mount or seccomp or capabilit)",
    "supervise/test_result_accuracy.py": "user and only_a_process_with_a_timer",
    "supervise/test_blocked.py": "user and (connection or lookup or paths)",
    "limits/test_limits.py": "user and not warm and (over_the_process or stream_limit or open_files or "
                             "over_the_memory and (sockets or tcp or shared or memfd) or disk_is_one)",
}


def test_walls_hold_on_arm64(tmp_path):
    assert (arm64_guest.ROOT / "boot/vmlinuz").exists(), "the arm64 guest's files are missing; run make setup test-all"
    wanted = " or ".join(f"{os.path.basename(path)} and ({words})" for path, words in SELECTION.items())
    with open(tmp_path / "console", "w") as console:
        try:
            arm64_guest.run_pytest([*(f"tests/{path}" for path in SELECTION), "-k", wanted, "-m", "not slow", "-vv", "--tb=short"],
                                   stdout=console, timeout=1200)
        finally:
            print(printed := (tmp_path / "console").read_text(errors="replace"))
    passed = re.findall(r"^(?:tests/)?(\S+)::.* PASSED", printed, re.M)
    assert "machine: aarch64" in printed and "pytest's exit status: 0" in printed
    assert set(passed) == set(SELECTION) and passed.count("core/test_containment.py") >= 80
