"""Flags and job code that the proxy's tests share."""
from web_server import Server

SECRET = Server.token.split()[1]
RAW = """
import os, socket
def connect(): return socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
def ask(data):
    with connect() as proxy:
        proxy.sendall(data)
        proxy.shutdown(socket.SHUT_WR)
        return proxy.makefile("rb").read()
"""


def trust(caller, certificates):
    return ["-s", f"network.ca_file={caller.write('ca.pem', (certificates / 'ca.pem').read_text())}"]


def credential(caller, host, *lines, source="from_env = TOKEN"):
    caller.write("p.ini", "\n".join(["[profile]\nextends = sh\n[credential api]", f"host = {host}", "header = Authorization",
                                     "prefix = Bearer", source, *lines]))
    caller.env["TOKEN"] = SECRET
    return ["-p", "p.ini"]
