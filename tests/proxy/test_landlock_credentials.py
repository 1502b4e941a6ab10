"""Narrow credentials under Landlock, inside throwaway.sh."""
from harness import output_of


def test_only_the_listed_path_gets_the_secret(make_caller):
    user_box = make_caller("user-landlock")
    user_box.write("own.ini", "[profile]\nextends = sh\n[network]\nallow_internal = localhost:7000\n[credential a]\nhost = localhost:7000\n"
                   "scheme = http\nheader = X-Key\nfrom_env = KEY\nallow = GET /open\n")
    server = """
import http.server, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self): self.send_response(200 if self.headers["X-Key"] == "made-up-key" else 401); self.end_headers()
threading.Thread(target=http.server.HTTPServer(("127.0.0.1", 7000), Handler).serve_forever, daemon=True).start()"""
    with user_box.serving(server):
        result = user_box.result("-p", "./own.ini", "-t", "30", "-c", "for path in open other; do curl -so /dev/null -w '%{http_code} ' "
                                 "localhost:7000/$path; done", env={"KEY": "made-up-key"})
    assert output_of(result) == "200 403"
