"""Calls that would act on the host through a file that the job can only read."""
import pytest

from harness import PYTHON, output_of

# The descriptor is invalid, so the kernel answers EBADF to each, whether or not it knows the command.
CALLS = """
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
F_SETLEASE, F_SET_RW_HINT, F_SETDELEG, ADD_KEY, REMOVE_KEY, F_GETFL = 1024, 1036, 1040, 0xC0506617, 0xC0406618, 3
for call, command in [(libc.fcntl, F_SETLEASE), (libc.fcntl, F_SET_RW_HINT), (libc.fcntl, F_SETDELEG), (libc.fcntl, F_SETDELEG + 1),
                      (libc.ioctl, ADD_KEY), (libc.ioctl, REMOVE_KEY), (libc.fcntl, F_GETFL)]:
    call(-1, ctypes.c_ulong(command), 0)
    print(errno.errorcode[ctypes.get_errno()])
"""


@pytest.mark.parametrize("kind", ["root", "user", "user-warm", "user-landlock", "gvisor"])
def test_every_filter_refuses_them(make_caller, with_isolation, user, kind):
    caller = with_isolation(kind) if kind == "gvisor" else make_caller(kind)
    assert output_of(caller.python(CALLS)).split() == ["EINVAL"] * 4 + ["ENOTTY"] * 2 + ["EBADF"]
    assert user.outside(PYTHON, "-c", CALLS).stdout.split() == ["EBADF"] * 7
