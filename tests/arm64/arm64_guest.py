"""Cross-builds sbxrun, and runs pytest on a copy of the tests in an emulated arm64 guest. fetch.sh gets the guest's files.

By hand, from the top folder: python3 tests/arm64/arm64_guest.py tests/core/test_containment.py -k test_no_terminal
"""
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
ROOT = Path("/usr/local/share/sbxrun/arm64")
BUILD = REPO / "build/aarch64"
MODULES = "virtio_ring virtio virtio_mmio virtio_blk overlay unix_diag inet_diag tcp_diag udp_diag".split()

FIRST_INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mkdir /new /devices && /busybox mount -t devtmpfs dev /devices && /busybox mount -t ext4 /devices/vda /new
/busybox cp -a /repo /start /new && exec /busybox switch_root /new /start
"""

START = """#!/bin/sh
export PATH=/usr/bin:/usr/sbin LANG=C.UTF-8
mount -t proc proc /proc && mount -t sysfs sys /sys && mount -t devtmpfs dev /dev
mkdir /dev/pts /dev/shm && mount -t devpts pts /dev/pts && mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd && chmod 1777 /tmp && busybox ip link set lo up && ldconfig
echo '    xdist_group: this guest has no xdist' >> /repo/tests/pytest.ini
cd /repo && echo "machine: $(uname -m), Linux $(uname -r)"
(python3 -m pytest -c tests/pytest.ini --color=no {arguments}; echo "pytest's exit status: $?") </dev/null 2>&1 | cat
busybox poweroff -f
"""


def cross_build():
    """Warnings are errors, since char is unsigned there and `make lint` cannot see what follows from that."""
    libraries = ROOT / "usr/lib/aarch64-linux-gnu"
    subprocess.run(["make", "-s", f"-j{len(os.sched_getaffinity(0))}", "-C", REPO, f"BUILD={BUILD}", f"BINARY={BUILD}/sbxrun",
                    f"CC=aarch64-linux-gnu-gcc -Werror -B{libraries} -idirafter {ROOT}/usr/include "
                    f"-idirafter {ROOT}/usr/include/aarch64-linux-gnu", BUILD / "sbxrun", BUILD / "hog"],
                   check=True, env={"PATH": os.environ["PATH"]})


def make_initramfs(folder, arguments):
    top = folder / "initramfs"
    for name in "tests", "src/packaging":
        shutil.copytree(REPO / name, top / "repo" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "repo/build", "modules":
        (top / name).mkdir()
    shutil.copy(BUILD / "sbxrun", top / "repo")
    shutil.copy(BUILD / "hog", top / "repo/build")
    shutil.copy(ROOT / "bin/busybox", top)
    for order, name in enumerate(MODULES):
        for module in (ROOT / "lib/modules").rglob(f"{name}.ko*"):  # none if it is built in
            shutil.copy(module, top / f"modules/{order:02}-{module.name}")
    for name, text in ("init", FIRST_INIT), ("start", START.format(arguments=shlex.join(arguments))):
        (top / name).write_text(text)
        (top / name).chmod(0o755)
    subprocess.run("chmod -R a+rX . && find . | cpio --quiet -o -H newc -R 0:0 > ../initramfs.cpio", shell=True, cwd=top, check=True)


def run_pytest(arguments, **options):
    """What the guest prints goes to QEMU's standard output. Its root is ext4, since root's private mounts need an id map."""
    cross_build()
    with tempfile.TemporaryDirectory(prefix="sbxrun-arm64-") as folder:
        make_initramfs(Path(folder), arguments)
        subprocess.run(["/sbin/mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", ROOT, "disk", "2G"], cwd=folder, check=True,
                       stdout=subprocess.DEVNULL)
        # This processor has the branch protection that the build asks for. The standard cipher for it is slow to emulate.
        return subprocess.run(
            ["qemu-system-aarch64", "-M", "virt", "-accel", "tcg", "-cpu", "max,pauth-impdef=on,sve=off", "-m", "2048", "-smp", "2",
             "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-serial", "stdio", "-kernel", ROOT / "boot/vmlinuz",
             "-initrd", "initramfs.cpio", "-append", "console=ttyAMA0 quiet panic=-1 mitigations=off",
             "-drive", "if=none,id=root,file=disk,format=raw,cache=unsafe", "-device", "virtio-blk-device,drive=root"],
            cwd=folder, stdin=subprocess.DEVNULL, check=True, **options)


if __name__ == "__main__":
    run_pytest(sys.argv[1:])
