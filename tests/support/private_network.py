"""Runs a command in a private network with test servers, and then prints what the servers saw as a last line of JSON.

Start it under `unshare -rnm`: the network namespace has no route out, and its only other host is one made here.
"""
import ctypes
import json
import os
import socket
import socketserver
import subprocess
import sys
import threading

from web_server import Server, Server6

HERE, THERE = "198.51.100.1", "198.51.100.2"
NAMES = {"api.test": [THERE], "files.example.test": [THERE], "rebinds.test": [THERE, "127.0.0.1"],
         "loopback.test": ["127.0.0.1"], "own.test": [HERE]}
# A client must skip the interim response, and ignore what the final one says of a body.
TUNNEL_OPENED = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\r\nContent-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n"
CLONE_NEWNET = 0x40000000
asked, tunnels = [], []


def serve_names(resolver):
    while True:
        query, asker = resolver.recvfrom(512)
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, answer = ".".join(labels), b""
        if query[at + 2] == 1:
            asked.append(name)
            if addresses := NAMES.get(name):
                address = addresses.pop(0) if len(addresses) > 1 else addresses[0]
                answer = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(address)
        if name != "hangs.test":
            resolver.sendto(query[:2] + b"\x81\x80\0\1\0%c\0\0\0\0" % bool(answer) + query[12:at + 5] + answer, asker)


class Upstream(socketserver.StreamRequestHandler):
    """A proxy that sends everything to the other host."""

    def handle(self):
        head = self.connection.recv(65536)
        tunnels.append(head.split(b"\r\n")[0].decode())
        is_tunnel = head.startswith(b"CONNECT")
        with socket.create_connection((THERE, 443 if is_tunnel else 80)) as far:
            self.connection.sendall(TUNNEL_OPENED) if is_tunnel else far.sendall(head)
            threading.Thread(target=self.pump, args=[self.connection, far], daemon=True).start()
            self.pump(far, self.connection)

    @staticmethod
    def pump(source, sink):
        try:
            while data := source.recv(65536):
                sink.sendall(data)
        except OSError:
            pass


def shell(script):
    subprocess.run(script, shell=True, check=True, env={"PATH": "/usr/sbin:/usr/bin:/sbin"})


def make_other_host(servers, handler):
    """In a thread, because only that thread moves to the new namespace."""
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
    shell(f"ip link add far type veth peer name near netns {os.getpid()} && ip address add {THERE}/24 dev far && "
          "ip address add 2001:db8::2/64 dev far nodad && ip link set far up")
    servers += [Server(".", None, (THERE, 80)), Server(".", ".", (THERE, 443), handler), Server6(".", None, ("::", 8000))]


def make_network(handler=None):
    """Returns the other host's servers. The handler is that of its port 443."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    far = []
    thread = threading.Thread(target=make_other_host, args=[far, handler])
    thread.start()
    thread.join()
    shell(f"ip link set lo up && ip address add {HERE}/24 dev near && ip link set near up && "
          "ip address add 2001:db8::1/64 dev near nodad && "
          "echo nameserver 127.0.0.1 > resolv.conf && mount --bind resolv.conf /etc/resolv.conf")
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind(("127.0.0.1", 53))
    threading.Thread(target=serve_names, args=[resolver], daemon=True).start()
    return far


def main():
    far = make_network()
    near = Server(".", None, ("", 80))
    Server(".", None, ("127.0.0.1", 3128), Upstream)
    output = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE).stdout
    print(json.dumps({"result": json.loads(output), "asked": asked, "upstream": tunnels, "near": len(near.seen),
                      "far": sum(len(server.seen) for server in far)}))


if __name__ == "__main__":
    main()
