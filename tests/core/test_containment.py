"""What a job cannot see or do. Each test has a control: the same probe succeeds outside the sandbox, or once it is allowed."""
import os
import socket
import subprocess
import textwrap
from pathlib import Path

import pytest

import images
from harness import PYTHON, ImageCaller, blocked, descendants, output_of, quoted, status_field

X86 = os.uname().machine == "x86_64"
SOCKET = 41 if X86 else 198

PRELUDE = """
import ctypes, errno, os, socket, sys
libc = ctypes.CDLL(None, use_errno=True)
def call(*args):
    done = libc.syscall(*map(ctypes.c_long, args))
    return errno.errorcode[ctypes.get_errno()] if done < 0 else "ok"
def attempt(action):
    try:
        action()
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno]
"""


WITH_NAMESPACES = ["root", "user", "root-warm", "user-warm",
                   *(pytest.param(f"{who}-debian", marks=pytest.mark.slow) for who in ("root", "user"))]
# What such a test shows is tested for Landlock in backend/test_landlock.py, or listed as lacking in sbxrun-isolation(7).
NEEDS_NAMESPACES = pytest.mark.parametrize("caller", WITH_NAMESPACES, indirect=True)


@pytest.fixture(params=[*WITH_NAMESPACES, *(pytest.param(f"{who}-landlock", marks=pytest.mark.slow) for who in ("root", "user"))])
def caller(request, make_caller):
    """A forked job must have the same walls."""
    return make_caller(request.param)


def inside_and_outside(caller, expression, *flags, **options):
    """The value of an expression inside, and outside."""
    code = PRELUDE + f"print({expression})"
    outside = caller.outside(PYTHON, "-c", code, **options)
    assert outside.returncode == 0, outside.stderr
    return output_of(caller.python(code, *flags, **options)), outside.stdout.strip()


@NEEDS_NAMESPACES
@pytest.mark.parametrize("kind", ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"])
def test_namespace_is_new(caller, kind):
    inside, outside = inside_and_outside(caller, f"os.readlink('/proc/self/ns/{kind}')")
    assert inside != outside == os.readlink(f"/proc/self/ns/{kind}")


def test_host_files_are_out_of_sight(caller):
    secret = caller.write("secret", "x")
    probe = f"attempt(lambda: open('{secret}'))"
    assert inside_and_outside(caller, probe) == ("ENOENT", "ok")
    assert inside_and_outside(caller, probe, "-s", f"mounts.read_only={secret}") == ("ok", "ok")


def test_root_folder_has_only_the_expected_entries(caller):
    names = set(output_of(caller.sh("ls -A /")).split())
    if isinstance(caller, ImageCaller):
        names -= set("boot media mnt opt root run srv".split())
    else:
        assert output_of(caller.sh("ls /etc/shadow /etc/ssl/private 2>&- || :")) == ""
    assert names - {"lib32", "lib64", "libx32"} == set("bin dev etc home job lib out proc sbin sys tmp usr var".split())
    assert output_of(caller.sh("find /tmp /dev/shm /out ~ -mindepth 1")) == ""
    assert set(output_of(caller.sh("ls /dev")).split()) == set(
        "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero".split())


@NEEDS_NAMESPACES
def test_every_mount_is_read_only_but_the_scratch(caller):
    caller.write("data/a")
    lines = output_of(caller.sh("cat /proc/self/mountinfo", "-i", "data", "-s", "limits.stdout=1M")).splitlines()
    flags = {fields[4]: set(fields[5].split(",")) for fields in map(str.split, lines)}
    assert {path for path in flags if "ro" not in flags[path]} == {
        "/job", "/out", "/tmp", "/dev/shm", "/home/sandbox", *["/"] * isinstance(caller, ImageCaller)}
    assert all("nosuid" in flags[path] and ("nodev" in flags[path] or path.startswith("/dev/")) for path in flags)
    assert not any("shared:" in line or "master:" in line for line in lines)


def test_mounted_folder_cannot_be_written(caller):
    folder = caller.mkdir("data")
    folder.chmod(0o777)
    assert inside_and_outside(caller, f"attempt(lambda: open('{folder}/new', 'w'))", "-s", f"mounts.read_only={folder}") == (
        "EROFS", "ok")


def test_submount_is_read_only_too(user):
    user.mkdir("data/inner")
    job = "sbxrun -s mounts.read_only=$PWD/data -x touch $PWD/data/inner/new"
    done = user.shell(f"unshare -rm sh -c 'mount -t tmpfs none data/inner && touch data/inner/control && {job}'")
    assert done.returncode == 1 and "Read-only file system" in done.stderr


def test_proc_cannot_be_written(caller):
    probe = "attempt(lambda: os.close(os.open('/proc/self/oom_score_adj', os.O_WRONLY)))"
    assert inside_and_outside(caller, probe) == ("EROFS" if caller.has_namespaces else "ENOENT", "ok")
    if caller.has_namespaces:
        assert output_of(caller.sh("cat /proc/self/oom_score_adj /proc/keys")) == "1000"


def test_callers_keys_are_not_listed(user):
    # The key is in the process keyring, so it is removed when the process exits.
    code = f"""import ctypes, subprocess, sys
if ctypes.CDLL(None).syscall({248 if X86 else 217}, b"user", b"sbxrun-canary", b"x", 1, -2) < 0: sys.exit(77)
for sandbox in [{user.binary!r}, "-x"], []:
    listed = subprocess.check_output([*sandbox, "sh", "-c", "cat /proc/keys && echo end"])
    print(b"sbxrun-canary" in listed, listed.endswith(b"end\\n"))"""
    done = user.outside(PYTHON, "-c", code)
    if done.returncode == 77:
        pytest.skip("this host refuses add_key")
    assert done.stdout.splitlines() == ["False True", "True True"], done.stderr


def test_socket_and_fifo_in_a_mount_cannot_be_opened(caller):
    folder = caller.mkdir("data/deep")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder / "socket"))
        server.listen()
        os.mkfifo(folder / "fifo")
        for name in "socket", "fifo":
            (folder / name).chmod(0o666)
        probe = (f"attempt(lambda: socket.socket(socket.AF_UNIX).connect('{folder}/socket')) == 'ok', "
                 f"attempt(lambda: os.open('{folder}/fifo', os.O_RDWR)) == 'ok'")
        assert inside_and_outside(caller, probe, "-s", "mounts.read_only=data") == ("False False", "True True")
        assert "not sockets" in caller.sh(":", "-s", f"mounts.read_only={folder}/socket")["message"]


def test_host_loopback_is_out_of_reach(caller):
    with caller.serving("server = socket.create_server(('127.0.0.1', 0)); print(server.getsockname(), end='')") as address:
        assert inside_and_outside(caller, f"attempt(lambda: socket.create_connection({address}))") == ("ECONNREFUSED", "ok")
    assert caller.python("import socket; print(socket.if_nameindex())")["stdout"] == "[(1, 'lo')]\n" * caller.has_namespaces


def test_abstract_socket_is_out_of_reach(caller):
    name = f"\0{caller.folder}"
    with caller.serving(f"server = socket.socket(socket.AF_UNIX); server.bind({name!r}); server.listen()"):
        assert inside_and_outside(caller, f"attempt(lambda: socket.socket(socket.AF_UNIX).connect({name!r}))") == (
            "ECONNREFUSED", "ok")


def test_host_processes_are_invisible(caller):
    with caller.serving("print(os.getpid(), end='')") as pid:
        inside, outside = inside_and_outside(caller, f"os.path.exists('/proc/{pid}'), os.getppid() == 1")
    assert (inside, outside) == (f"False {caller.has_namespaces}", "True False")


def test_environment_starts_empty(caller):
    assert inside_and_outside(caller, "os.getenv('TOKEN')", env={"TOKEN": "secret"}) == ("None", "secret")
    assert inside_and_outside(caller, "os.getenv('TOKEN')", "-e", "TOKEN= 'a' # {cpus}")[0] == "'a' # {cpus}"
    names = {line.split("=")[0] for line in caller.run("-x", "env").stdout.splitlines()}
    assert names == {"PATH", "HOME", "USER", "LOGNAME", "SBXRUN_OUT", "LANG", "PYTHONUNBUFFERED", "MPLBACKEND",
                     "NODE_OPTIONS", *["DPKG_FORCE"] * hasattr(caller, "image")}


def test_job_variables_never_reach_sbxruns_processes(caller):
    done = caller.run("-e", "LD_PRELOAD=/nowhere.so", "-x", "true")
    assert done.stderr.count("/nowhere.so") == 1


def test_no_descriptor_is_inherited(caller):
    with open("/dev/null") as extra:
        inside, outside = inside_and_outside(caller, "len(os.listdir('/proc/self/fd'))", pass_fds=[extra.fileno()])
    assert (inside, outside) == ("4", "5")


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_standard_descriptors(caller, closed):
    assert caller.shell(f"sbxrun -p sh -c 'cat; echo a; echo b >&2; exit 7' {closed}").returncode == (125 if ">" in closed else 7)


def test_no_terminal(caller):
    code = PRELUDE + "print([os.isatty(fd) for fd in range(3)], attempt(lambda: open('/dev/tty')))"
    caller.write("probe.py", code)
    assert caller.shell("script -qc 'sbxrun probe.py' /dev/null").stdout.strip() == "[False, False, False] ENXIO"
    assert caller.shell("script -qc 'python3 probe.py' /dev/null").stdout.strip() == "[True, True, True] ok"


def test_no_privileges(caller):
    for pid in ["self", "1"] if caller.has_namespaces else ["self"]:
        fields = dict(line.split(":\t") for line in output_of(
            caller.sh(f"grep -E '^(Cap|NoNew|Seccomp:)' /proc/{pid}/status")).splitlines())
        # Without a namespace, sbxrun has no right to empty the bounding set. With no_new_privs it has no effect.
        if not caller.has_namespaces:
            del fields["CapBnd"]
        assert {int(value, 16) for name, value in fields.items() if name.startswith("Cap")} == {0}
        assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")
    assert int(status_field(os.getpid(), "CapBnd")[0], 16) != 0


def test_job_is_never_host_root(caller):
    groups = {"extra_groups": [0]} if caller.uid == 0 else {}  # as a login gives root, and a container may not
    with caller.start("-p", "sh", "-c", "echo; read", stdin=subprocess.PIPE, **groups) as running:
        running.stdout.readline()
        # With Landlock, the first is sbxrun itself, below nsenter.
        inside = descendants(running.pid)[0 if caller.has_namespaces else 1:]
        assert len(inside) == 2
        for pid in inside:
            assert "0" not in status_field(pid, "Uid") + status_field(pid, "Gid") + status_field(pid, "Groups")
            assert Path(f"/proc/{pid}/oom_score_adj").read_text() == "1000\n"
    if caller.has_namespaces:
        assert output_of(caller.sh("id -u; cat /proc/self/setgroups")).split() == ["1000", "deny"]


def test_roots_private_files_stay_private_in_a_shared_mount(root):
    secret = root.write("shared/secret", "x", mode=0o600)
    assert inside_and_outside(root, f"attempt(lambda: open('{secret}'))", "-s", "mounts.read_only=shared") == ("EACCES", "ok")


def test_private_mount_that_the_caller_names_is_readable(caller):
    caller.write("models/weights", "42", mode=0o600).parent.chmod(0o700)
    result = caller.sh("cat /m/weights", "-s", "mounts.read_only=models -> /m")
    if caller.uid == 0 and not caller.has_namespaces:
        assert result["exit"] == 125 and "only root can reach" in result["message"] and "/models" in result["message"]
    else:
        assert output_of(result) == "42"


@pytest.mark.parametrize("mapping", ["-r", "--map-user=7 --map-group=7"])
def test_host_root_mapped_into_a_user_namespace_is_refused(root, user, mapping):
    done = root.shell(f"unshare {mapping} sbxrun -x echo ran")
    assert (done.returncode, done.stdout) == (125, "") and "the host's root" in done.stderr
    assert user.shell(f"unshare {mapping} sbxrun -x echo ran").stdout == "ran\n"


@NEEDS_NAMESPACES
def test_pid_1_is_closed_to_the_job(caller):
    code = PRELUDE + textwrap.dedent("""
        for pid in 1, os.getpid():
            print([attempt(lambda: open(f'/proc/{pid}/{name}', 'rb')) for name in ('mem', 'environ', 'exe', 'fd/0')])
        for signal in range(1, 32):
            os.kill(1, signal)
        print(open('/proc/1/cmdline').read().strip('\\0'))""")
    assert output_of(caller.python(code)).splitlines() == [str(["EACCES"] * 4), str(["ok"] * 4), "init"]


def test_signals_and_umask_are_reset(caller):
    probe = quoted("sh", "-c", "umask; exec grep -E 'Sig(Blk|Ign)' /proc/self/status")
    start = "umask 077; env --ignore-signal=CHLD,INT,PIPE,USR1 --block-signal=USR2,ALRM"
    assert caller.shell(f"{start} sbxrun -x {probe}").stdout.split() == [
        "0022", "SigBlk:", "0" * 16, "SigIgn:", "0" * 16]
    assert caller.shell(f"{start} {probe}").stdout.split()[4] != "0" * 16


def numbered(on_x86, on_arm64, arguments):
    return f"{on_x86 if X86 else on_arm64}, {arguments}"


# The arguments are invalid, so where the kernel answers, nothing happens.
CALLS = {
    "ptrace": numbered(101, 117, "3, -1, 0, 0"),
    "process_vm_readv": numbered(310, 270, "-1, 0, 0, 0, 0, 1"),
    "unshare": numbered(272, 97, "1"),
    "setns": numbered(308, 268, "-1, 0"),
    "mount": numbered(165, 40, "1, 1, 1, 0, 1"),
    "keyctl": numbered(250, 219, "-1"),
    "bpf": numbered(321, 280, "-1, 1, 99999"),
    "perf_event_open": numbered(298, 241, "0, 0, 0, 0, -1"),
    "ioctl": numbered(16, 29, "-1, 0x5412"),
    "ioctl with high bits": numbered(16, 29, "-1, 0x1_0000_541C"),
    "clone": numbered(56, 220, "0x1000_0800"),
    "socket": f"{SOCKET}, 40, 99, 0",
    "seccomp": numbered(317, 277, "1, 8, 1"),
}


@pytest.mark.parametrize("name", CALLS)
def test_call_is_refused_and_reported(caller, name):
    caller.drop_outer_filter()
    inside, outside = inside_and_outside(caller, f"call({CALLS[name]})")
    assert inside == "EPERM" != outside
    assert blocked(caller.python(PRELUDE + f"call({CALLS[name]})"), "syscall") == [name.split()[0]]


@pytest.mark.parametrize("arguments", ["435, 0, 0", "425, 0, 0", numbered(278, 75, "-1, 0, 0, 0"), f"{SOCKET}, 2, 1, 132",
                                       f"{SOCKET}, 16, 3, 12"],
                         ids=["clone3", "io_uring", "vmsplice", "sctp", "netfilter"])
def test_unlisted_call_gets_enosys(caller, arguments):
    caller.drop_outer_filter()
    if arguments.startswith(f"{SOCKET},"):  # outside, it could load a kernel module
        refusals = ["ENOSYS"] if caller.has_namespaces else ["EPROTONOSUPPORT", "EAFNOSUPPORT"]
        refused, control = output_of(caller.python(PRELUDE + f"print(call({arguments}), call({SOCKET}, 2, 1, 6))")).split()
        assert refused in refusals and control == "ok"
    else:
        inside, outside = inside_and_outside(caller, f"call({arguments})")
        assert inside == "ENOSYS" != outside


def test_no_nested_user_namespace(caller):
    caller.drop_outer_filter()
    assert caller.outside("unshare", "-U", "true").returncode == 0
    assert "Operation not permitted" in caller.run("-x", "unshare", "-U", "true").stderr


@pytest.mark.skipif(not X86, reason="the other ABIs are x86's")
@pytest.mark.parametrize("call", ['__asm__ volatile("int $0x80" :: "a"(20))', "syscall(0x40000027)"], ids=["i386", "x32"])
def test_other_abi_is_fatal(caller, call):
    caller.drop_outer_filter()
    caller.write("abi.c", f"#include <unistd.h>\nint main(void) {{ {call}; return 0; }}")
    assert caller.shell("cc abi.c && ./a.out").returncode not in (1, 159, -31)
    assert caller.result("-t", "30", "-a", "-x", "./a.out")["signal"] == 31


@pytest.mark.parametrize("caller", ["root", "user"], indirect=True)
def test_walls_of_an_image_with_no_c_library(caller):
    """The other tests need Python."""
    image, secret, given = images.busybox_folder(caller.folder / "image"), caller.write("secret"), caller.write("given", "", 0o666)
    with caller.serving("server = socket.create_server(('127.0.0.1', 0)); print(os.getpid(), server.getsockname()[1], end='')") as said:
        pid, port = said.split()
        probes = {"file": f"cat {secret}", "mount": f"echo >> {given}", "variable": "test $TOKEN", "process": f"test -d /proc/{pid}",
                  "port": f"nc 127.0.0.1 {port} -e true", "namespace": "unshare -U true", "proc": ": >> /proc/self/oom_score_adj",
                  "capability": "grep 'CapBnd.*[1-9]' /proc/self/status"}
        script = "".join(f"({probe}) >/dev/null 2>&1 && echo {name};" for name, probe in probes.items()) + "id -u"
        caller.drop_outer_filter()
        outside = caller.outside("busybox", "sh", "-c", script, env={"TOKEN": "1"})
        inside = caller.result("--root", image, "-s", f"mounts.read_only={given}", "-x", "sh", "-c", script, env={"TOKEN": "1"})
    assert (output_of(inside), outside.stdout.split()) == ("1000", [*probes, str(caller.uid)])


def test_nothing_is_left_for_the_next_run(caller):
    script = "ls /tmp/x /dev/shm/x ~/x x 2>&-; touch /tmp/x /dev/shm/x ~/x x; ls /tmp/x"
    assert output_of(caller.sh(script)) == output_of(caller.sh(script)) == "/tmp/x"
    assert list(caller.folder.iterdir()) == []
