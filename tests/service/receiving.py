"""A real receiver of webhooks, on this machine."""

import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "sixteen letters or more"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        received = self.server.received[self.path]
        received.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        if self.path == "/slow":
            self.server.go_on.wait()
        self.send_response(
            307 if self.path == "/moved" else 500 if (self.path, len(received)) == ("/flaky", 1) else 204
        )
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.go_on = defaultdict(list), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.go_on.set()
            server.shutdown()
