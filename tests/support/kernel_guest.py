"""Runs one command in a QEMU guest with another kernel. The guest sees this machine's files, read-only, and has no network."""
import ctypes
import mmap
import shutil
import subprocess
import time
from pathlib import Path

from harness import REPO, quoted

# In dependency order. One that is missing is built in.
MODULES = "virtio_ring virtio virtio_mmio netfs 9pnet 9pnet_virtio fscache 9p".split()

# A process in a chroot may not make a user namespace, so the root is switched.
INIT = """#!/busybox sh
/busybox mkdir /bin /host && /busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose host /host && cd /host
mount -t proc proc proc && mount -t sysfs sys sys && mount -t devtmpfs dev dev
mkdir dev/shm dev/pts && mount -t tmpfs shm dev/shm && mount -t devpts -o ptmxmode=666 pts dev/pts
ln -s /proc/self/fd dev/fd && ln -s fd/0 dev/stdin && ln -s fd/1 dev/stdout && ln -s fd/2 dev/stderr
mount -t tmpfs -o mode=1777 run run && cp /command run && ip link set lo up
exec switch_root /host /bin/sh /run/command
"""


def make_initramfs(kernel, folder, command):
    root = folder / "root"
    (root / "modules").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root)
    for number, name in enumerate(MODULES):
        for module in kernel.glob(f"lib/modules/**/{name}.ko*"):
            shutil.copy(module, root / f"modules/{number}-{module.name}")
    (root / "command").write_text(f"""export PATH=/usr/bin:/usr/sbin TMPDIR=/run PYTHONDONTWRITEBYTECODE=1
cd {quoted(REPO)} && {quoted(*command)} </dev/null 2>&1 | cat
busybox reboot -f""")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    subprocess.run("find . | cpio --quiet -o -H newc -R 0:0 > ../initramfs", shell=True, cwd=root, check=True)
    return folder / "initramfs"


def counter_khz():
    """The rate of the time stamp counter. A guest that measures this itself can hang on a busy host."""
    code = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(bytes.fromhex("0f31 48c1e220 4809d0 c3"))  # rdtsc; shl $32, %rdx; or %rdx, %rax; ret
    read = ctypes.CFUNCTYPE(ctypes.c_uint64)(ctypes.addressof(ctypes.c_char.from_buffer(code)))
    first, started = read(), time.monotonic()
    time.sleep(0.3)
    return int((read() - first) / (time.monotonic() - started) / 1000)


def run_in_guest(kernel: Path, folder: Path, *command, timeout):
    """Runs the command as root in the checkout. Returns what the console showed, which is also in `folder`."""
    subprocess.run(
        ["qemu-system-x86_64", "-M", "microvm,acpi=on,rtc=on", "-accel", "tcg", "-cpu", "qemu64,+rdrand", "-m", "2048",
         "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-serial", f"file:{folder}/console",
         "-fsdev", "local,id=host,path=/,security_model=none,multidevs=remap,readonly=on",
         "-device", "virtio-9p-device,fsdev=host,mount_tag=host",
         "-kernel", kernel / "boot/vmlinuz", "-initrd", make_initramfs(kernel, folder, command),
         "-append", "console=ttyS0 loglevel=1 panic=-1 reboot=t mitigations=off cryptomgr.notests "
                    f"tsc_early_khz={counter_khz()} tsc=reliable no_timer_check"],
        stdin=subprocess.DEVNULL, check=True, timeout=timeout)
    return (folder / "console").read_text(errors="replace")
