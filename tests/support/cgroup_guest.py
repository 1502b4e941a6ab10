"""A QEMU guest with the distribution's kernel, in which cgroup v2 can be set up freely."""
import re
import shutil
import socket
import subprocess
from pathlib import Path

from harness import ORDINARY_UID, parse_result, quoted

KERNEL = Path("/usr/local/share/sbxrun/kernel/boot/vmlinuz")

FIRST_INIT = """#!/usr/bin/busybox sh
export PATH=/usr/bin
busybox mkdir /new && busybox mount -t tmpfs -o mode=755 root /new && busybox cp -a /usr /bin /lib /lib64 /start /new
exec busybox switch_root /new /start
"""

START = f"""#!/usr/bin/busybox sh
/usr/bin/busybox --install -s /usr/bin
mkdir /proc /sys /dev /tmp /etc && chmod 1777 /tmp
mount -t proc proc /proc && mount -t sysfs sys /sys && mount -t devtmpfs dev /dev
mount -t cgroup2 none /sys/fs/cgroup
ip link set lo up
cd /sys/fs/cgroup && echo '+memory +pids +cpu' > cgroup.subtree_control
mkdir -p user/main admin && chown -R {ORDINARY_UID} user/main
chown {ORDINARY_UID} user user/cgroup.procs user/cgroup.subtree_control user/cgroup.threads
exec 3<> /dev/ttyS1
cd /tmp && stty raw -echo <&3 && echo ready >&3
dd bs=4096 <&3 | sh >&3 2>&3
"""


def make_initramfs(folder, programs):
    root = folder / "root"
    (root / "usr/bin").mkdir(parents=True)
    for name in "bin", "lib", "lib64":
        (root / "usr" / name).mkdir(exist_ok=True)
        (root / name).symlink_to(f"usr/{name}")
    for program in [*programs, shutil.which("busybox"), shutil.which("setpriv")]:
        shutil.copy(program, root / "usr/bin")
        for library in re.findall(r"/\S+", subprocess.run(["ldd", program], capture_output=True, text=True).stdout):
            target = root / library.lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, target)
    for name, text in ("init", FIRST_INIT), ("start", START):
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    subprocess.run("chmod -R a+rX . && find . | cpio --quiet -o -H newc -R 0:0 > ../initramfs", shell=True, cwd=root,
                   check=True)
    return folder / "initramfs"


class Guest:
    def __init__(self, folder: Path, programs):
        ours, theirs = socket.socketpair()
        self.qemu = subprocess.Popen(
            ["qemu-system-x86_64", "-M", "q35", "-accel", "tcg", "-cpu", "qemu64,+rdrand", "-m", "1024", "-smp", "2",
             "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-kernel", KERNEL,
             "-initrd", make_initramfs(folder, programs), "-append", "console=ttyS0 quiet panic=-1",
             "-serial", f"file:{folder}/console", "-chardev", f"socket,id=shell,fd={theirs.fileno()}",
             "-serial", "chardev:shell"], pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL)
        theirs.close()
        ours.settimeout(120)
        self.line = ours.makefile("rw", newline="\n")
        assert self.line.readline() == "ready\n", (folder / "console").read_text()

    def shell(self, script):
        """Returns what the script printed, and its exit status."""
        self.line.write(f"sh -c {quoted(script)} </dev/null; echo \"@end $?\"\n")
        self.line.flush()
        text = ""
        while not (end := re.search(r"@end (\d+)\n$", text)):
            line = self.line.readline()
            assert line, "the guest died"
            text += line
        return text[:end.start()], int(end[1])

    def stop(self):
        self.qemu.kill()
        self.qemu.wait()


AS_USER = f"/usr/bin/setpriv --reuid={ORDINARY_UID} --regid={ORDINARY_UID} --clear-groups"
IN_DELEGATED = "echo $$ > /sys/fs/cgroup/user/main/cgroup.procs;"


class GuestCaller:
    """Runs sbxrun in the guest. `prefix` is the shell text up to and including the word sbxrun."""

    def __init__(self, guest, prefix):
        self.guest, self.prefix = guest, prefix

    def result(self, *args):
        return parse_result(*self.guest.shell(f"{self.prefix} --json {quoted(*args)} 2>/dev/null"))

    def hog(self, words, *flags):
        return self.result("-t", "120", *flags, "-x", "hog", *words.split())
