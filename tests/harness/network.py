"""Servers on loopback that stand for the network and for a webhook's receiver."""

import contextlib
import http.server
import json
import socket
import threading
import time


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Relay:
    """Passes TCP connections on to a port, and can cut them or hold their bytes back."""

    def __init__(self, port):
        self.flowing = threading.Event()
        self.flowing.set()
        self._port = port
        self._sockets = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for end in list(self._sockets):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.flowing.set()
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        with near, contextlib.suppress(OSError), socket.socket() as far:
            far.connect(("127.0.0.1", self._port))
            self._sockets |= {near, far}
            back = threading.Thread(target=self._copy, args=(far, near), daemon=True)
            back.start()
            self._copy(near, far)
            back.join()
            self._sockets -= {near, far}

    def _copy(self, source, target):
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self.flowing.wait()
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


class Receiver:
    """Takes webhooks once it is started. It first answers with each of `statuses`."""

    def __init__(self):
        self.port = free_port()
        self.statuses = []
        self.received = []
        self.retry_after = None
        self.times = []
        self._server = None

    def config(self, folder, formats=("json", "slack")):
        """A coordinator's flags for the paths /json and /slack."""
        hooks = [
            f"[[webhook]]\nurl = 'http://127.0.0.1:{self.port}/{name}'\nformat = '{name}'\n"
            for name in formats
        ]
        file = folder / "coordinator.toml"
        file.write_text("page_url = 'https://farm.example'\n" + "".join(hooks))
        return ["--config", file]

    def at(self, name):
        return [body for path, body in self.received if path == f"/{name}"]

    def start(self):
        receiver = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = receiver.statuses.pop(0) if receiver.statuses else 200
                if status == 200:
                    receiver.received.append((self.path, body))
                receiver.times.append((self.path, time.monotonic()))
                self.send_response(status)
                if status == 429 and receiver.retry_after:
                    self.send_header("Retry-After", receiver.retry_after)
                self.end_headers()

        self._server = http.server.HTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
