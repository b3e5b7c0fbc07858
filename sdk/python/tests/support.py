import http.client
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


def eventually(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, "still waiting"
        time.sleep(0.05)


def running(box, pattern):
    return box.exec(["pgrep", "-f", f"^{pattern}"]).ok


def statuses(client, labels):
    return sorted(sandbox.info.status for sandbox in client.list(labels=labels))


class Proxy(ThreadingHTTPServer):
    """Forwards to the real server, but for the faults that a test plans."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.url = urlsplit(upstream).netloc, f"http://127.0.0.1:{self.server_port}"
        self.planned, self.seen = [], []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def plan(self, method, suffix, *faults):
        """Each fault is for one request."""
        self.planned += [(method, suffix, fault) for fault in faults]

    def requests(self, method, suffix):
        return [each for each in self.seen if each.matches(method, suffix)]


class Handler(BaseHTTPRequestHandler):
    def matches(self, method, suffix):
        return self.command == method and urlsplit(self.path).path.endswith(suffix)

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding"):
            while size := int(self.rfile.readline(), 16):
                self.body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
            del self.headers["Transfer-Encoding"]
        self.server.seen.append(self)
        for plan in self.server.planned:
            if self.matches(*plan[:2]):
                self.server.planned.remove(plan)
                return plan[2](self)
        return forward(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def upstream(self):
        connection = http.client.HTTPConnection(self.server.upstream)
        connection.request(self.command, self.path, self.body, {**self.headers, "Connection": "close"})
        return connection.getresponse()

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers:
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        self.end_headers()

    def log_message(self, *args):
        pass


def forward(request, lines=None):
    with request.upstream() as answer:
        request.begin(answer.status, answer.getheaders())
        for number, line in enumerate(answer, 1):
            request.wfile.write(line)
            if number == lines:
                break


def drop(request):
    """The server does it all, and the client hears nothing."""
    with request.upstream() as answer:
        answer.read()


def cut(lines):
    return lambda request: forward(request, lines)


def reply(status, body, **headers):
    def fault(request):
        request.begin(status, [(name.replace("_", "-"), value) for name, value in headers.items()])
        request.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    return fault


def refuse(status, reason):
    return reply(status, {"status": "error", "message": f"it is {reason}", "reason": reason}, Retry_After="0")
