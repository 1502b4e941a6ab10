"""Servers for the proxy's tests."""
import http.server
import json
import socket
import socketserver
import ssl
import subprocess
import threading
import urllib.parse

NAMES = "DNS:localhost,DNS:api.test,DNS:files.example.test,IP:127.0.0.1"


def make_certificates(folder, names=NAMES):
    """ca.pem, and server.pem with server.key."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    subprocess.run(f"""{new} -keyout ca.key -out ca.pem -subj /CN=test-ca -addext keyUsage=keyCertSign &&
        {new} -keyout server.key -out server.pem -subj /CN=test -CA ca.pem -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext subjectAltName={names} && chmod a+r *.pem""",
                   shell=True, cwd=folder, check=True, capture_output=True)


class Handler(http.server.SimpleHTTPRequestHandler):
    """Serves files and the special paths in do_GET. It ignores a request to close the connection."""
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or each body waits 40 ms for the head to be acknowledged

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = False

    def read_body(self):
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def do_GET(self):
        if self.path == "/refuse":
            self.reply(b"too large", 413)
            self.server.stopping.wait(60)
        self.server.seen.append({"line": self.requestline, "headers": self.headers, "body": self.read_body()})
        _, verb, argument = (urllib.parse.urlsplit(self.path).path + "//").split("/", 2)
        if verb == "hello":
            self.reply(b"hello")
        elif verb == "zeros":
            self.reply(bytes(int(argument.strip("/"))))
        elif verb == "redirect":
            self.reply(b"", 302, Location=argument[:-2])
        elif verb == "protected":
            self.reply(b"welcome") if self.headers.get_all("Authorization") == [self.server.token] else self.reply(b"", 401)
        elif verb == "echo":
            text = json.dumps(self.headers.items()).encode()
            self.wfile.write(f"HTTP/1.1 200 OK\r\nEcho: {self.headers['Authorization']}\r\n".encode()
                             + b"Transfer-Encoding: chunked\r\n\r\n"
                             + b"".join(b"1\r\n%c\r\n" % byte for byte in text) + b"0\r\n\r\n")
        elif verb == "raw":
            self.wfile.write(urllib.parse.unquote_to_bytes(argument[:-2]))
            self.close_connection = True
        elif verb == "unsized":
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + bytes(int(argument.strip("/"))))
            self.close_connection = True
        elif verb == "hang":
            self.server.stopping.wait(60)
        else:
            super().do_GET()

    do_POST = do_OPTIONS = do_GET

    def log_message(self, *args):
        pass


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256
    token = "Bearer s3cret-t0ken-42"

    def __init__(self, folder, certificates=None, address=("127.0.0.1", 0), handler=None):
        super().__init__(address, handler or (lambda *args: Handler(*args, directory=folder)))
        self.seen, self.stopping, self.port = [], threading.Event(), self.server_address[1]
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(f"{certificates}/server.pem", f"{certificates}/server.key")
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.host = f"localhost:{self.port}"
        self.url = f"http{'s' if certificates else ''}://{self.host}"
        self.rule = ["-s", f"network.allow_internal={self.host}"]
        # Clients go straight to localhost, unless they are told otherwise.
        self.via_proxy = [*self.rule, "-e", "no_proxy=", "-e", "NO_PROXY="]
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *args):
        pass

    def __exit__(self, *args):
        self.stopping.set()
        self.shutdown()
        super().__exit__(*args)


class Server6(Server):
    address_family = socket.AF_INET6
