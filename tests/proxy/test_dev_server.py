"""A real Vite dev server in place, and a real browser on the host, in a network namespace with no route out."""
import shutil
from pathlib import Path

import pytest

from harness import PYTHON

VITE = Path("/usr/local/share/sbxrun/vite/node_modules")
NODE = Path("/usr/local/share/sbxrun/runtimes/newest/bin/node")
# The page tells this script what it shows, each time that it loads.
VISIT = """
import http.server, os, pathlib, queue, subprocess, sys, threading
shown = queue.Queue()
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        shown.put(self.path[1:]); self.send_response(204); self.end_headers()
threading.Thread(target=http.server.ThreadingHTTPServer(("127.0.0.1", 9000), Handler).serve_forever, daemon=True).start()
vite = subprocess.Popen([os.environ["SBXRUN"], "--isolation", "namespace", "-p", "dev", "-w", ".", "--publish", sys.argv[2], "-x",
                         "node_modules/.bin/vite"],
                        cwd="site", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
assert any(("published" if sys.argv[2] == "auto" else "Local") in line for line in vite.stdout)
browser = subprocess.Popen([sys.argv[1], "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
                            "--disable-background-networking",
                            "--disable-component-update", "--disable-sync", "--user-data-dir=browser", "--remote-debugging-port=0",
                            "http://localhost:5173/"], stdout=subprocess.DEVNULL)
try:
    print(shown.get(timeout=80))
    page = pathlib.Path("site/index.html")
    page.write_text(page.read_text().replace("before", "after"))
    print(shown.get(timeout=30))
finally:
    browser.terminate(); vite.terminate(); browser.wait(); vite.wait()
"""


@pytest.mark.slow
@pytest.mark.parametrize("published", ["5173", "auto"])
def test_browser_reloads_when_the_host_edits_a_file(make_caller, published):
    browser = shutil.which("chromium")
    if not browser or not VITE.exists() or not NODE.exists():
        pytest.skip("Chromium, Vite or a current Node is missing; `make setup` installs them")
    box = make_caller("user-landlock")  # for its throwaway namespaces
    box.drop_outer_filter()
    box.env["PATH"] = f"{NODE.parent}:{box.env['PATH']}"
    box.write("site/index.html", '<h1>before</h1><script type="module" src="/main.js"></script>')
    box.write("site/main.js", 'import.meta.hot.on("vite:ws:connect", () =>'
                              ' fetch("http://127.0.0.1:9000/" + document.body.innerText, {mode: "no-cors"}))')
    assert box.outside("cp", "-R", VITE, "site/").returncode == 0
    done = box.outside(PYTHON, "-c", VISIT, browser, published, timeout=150)
    assert done.stdout.split() == ["before", "after"], done.stderr
