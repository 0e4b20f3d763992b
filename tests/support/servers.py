"""Small servers on the loopback interface, for commands to call."""

import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(respond, address="127.0.0.1"):
    """Yields the URL of a server. `respond` is given each request, and returns the headers and body of its answer."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + respond(self))

        do_GET = do_POST = answer  # noqa: N815

    with ThreadingHTTPServer((address, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://{address}:{server.server_port}"
        finally:
            server.shutdown()


def serving_git(folder):
    """Serves the bare repositories in a folder, through git's own HTTP backend."""

    def respond(request):
        path, _, query = request.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": request.command,
            "CONTENT_TYPE": request.headers.get("content-type", ""),
        }
        backend = ["git", "http-backend"]
        return subprocess.run(backend, input=request.body, env=os.environ | variables, capture_output=True).stdout

    return serving(respond)
