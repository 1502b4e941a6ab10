"""Benchmarks of the proxy, against a server on the loopback."""
import socket
import statistics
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
    ours, direct = side_by_side([f"{sandbox} {download} --proxytunnel --noproxy ''", download], 2)
    # A tunnel is two TCP connections in place of one, so about 2 is expected.
    report("1 GiB through a tunnel / direct", ours / direct, 3, detail=f"{ours:.0f} ms, {direct:.0f} ms")

    with subprocess.Popen([*sandbox.split(), "sh", "-c", f"{download} --proxytunnel && echo && cat"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as running:
        assert running.stdout.readline()
        proxy = Path(f"/proc/{running.pid}/task/{running.pid}/children").read_text().split()[0]
        report("the proxy's peak", status_kib(proxy, "VmHWM") / 1024, 16, " MiB")


CLIENT = """
import socket, sys, time
def connect():
    server = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    server.sendall(b"PING")
    server.recv(4)
    return server
def timed(action, count):
    start = time.perf_counter()
    for _ in range(count):
        action()
    return (time.perf_counter() - start) / count * 1e6
kept = connect()
exchange = timed(lambda: (kept.sendall(b"PING"), kept.recv(4)), 1000)
kept.close()
print(timed(lambda: connect().close(), 400), exchange)
"""


def serve_echoes(listener):
    while True:
        with listener.accept()[0] as client:
            while data := client.recv(4):
                client.sendall(data)


def forwarding(_):
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve_echoes, args=[listener], daemon=True).start()
    port = listener.getsockname()[1]
    client = ["/usr/bin/python3", "-c", CLIENT, str(port)]
    sandbox = ["sbxrun", "-p", "ci", "-s", f"network.allow_internal=127.0.0.1:{port}", "-x"]
    rounds = [[float(time) for command in (sandbox + client, client) for time in subprocess.check_output(command).split()]
              for _ in range(21)]
    medians = [statistics.median(times) for times in zip(*rounds)]
    for what, target, ours, direct in zip(("a new connection", "a round trip"), (None, 3), medians, medians[2:]):
        report(f"{what}, forwarded / direct", ours / direct, target, detail=f"{ours:.0f} us, {direct:.0f} us")


BENCHMARKS = [tunnel, forwarding]
