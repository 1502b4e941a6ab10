"""For jobs that publish a port on the host's loopback."""
import os
import socket

# A published port takes a connection even before the job listens, and then resets it.
ASK_UNTIL_ANSWERED = """
import socket, sys, time
give_up_at, answer = time.monotonic() + 60, ""
while not answer and time.monotonic() < give_up_at:
    try:
        with socket.create_connection(("127.0.0.1", int(sys.argv[1])), 60) as client:
            client.sendall(b"?")
            answer = client.makefile().read()
    except OSError:
        time.sleep(0.01)
print(answer, end="")
"""


def free_port(first=None):
    """Below the range from which the kernel picks, and different in each worker."""
    for number in range(first or 12000 + os.getpid() % 1900 * 10, 32000):
        try:
            socket.create_server(("::", number), family=socket.AF_INET6, dualstack_ipv6=True).close()
            return number
        except OSError:
            pass
