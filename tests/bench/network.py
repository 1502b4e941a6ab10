"""Benchmarks of the proxy, against a server on the loopback."""
import socket
import subprocess
import threading
from pathlib import Path

from measure import report, side_by_side, status_kib


def serve_gibibytes(listener):
    block = bytes(1 << 20)
    while True:
        with listener.accept()[0] as client:
            client.recv(65536)
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (1 << 30))
            for _ in range(1024):
                client.sendall(block)


def tunnel(_):
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve_gibibytes, args=[listener], daemon=True).start()
    host = f"127.0.0.1:{listener.getsockname()[1]}"
    sandbox = f"sbxrun -t 60 -s network.allow_internal={host} -s network.max_bytes=2G -x"
    download = f"curl -sf -o /dev/null http://{host}/"
    ours, direct = side_by_side([f"{sandbox} {download} --proxytunnel", download], 2)
    # A tunnel is two TCP connections in place of one, so about 2 is expected.
    report("1 GiB through a tunnel / direct", ours / direct, 3, detail=f"{ours:.0f} ms, {direct:.0f} ms")

    with subprocess.Popen([*sandbox.split(), "sh", "-c", f"{download} --proxytunnel && echo && cat"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as running:
        assert running.stdout.readline()
        proxy = Path(f"/proc/{running.pid}/task/{running.pid}/children").read_text().split()[0]
        report("the proxy's peak", status_kib(proxy, "VmHWM") / 1024, 16, " MiB")


BENCHMARKS = [tunnel]
