"""A Hugging Face hub on loopback, with its storage on a second port, and faults to order.

with FakeHub() as hub:
    hub.add("org/name", folder)
    run("pull", "org/name", env=hub.env(tmp_path))
"""

import hashlib
import math
import os
import select
import socket
import ssl
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import pytest

LOOPBACK = "127.0.0.1"
# Over https the hub goes by a name, and debootstrap leaves a system that knows none.
needs_localhost = pytest.mark.skipif(
    not Path("/etc/hosts").exists(), reason="there is no /etc/hosts to name localhost"
)


def etag(name, contents):
    if is_in_lfs(name):
        return hashlib.sha256(contents).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()


def is_in_lfs(name):
    return name.endswith((".safetensors", ".bin"))


def make_certificate(folder, host="localhost"):
    """A self-signed certificate, and its key."""
    certificate, key = folder / f"{host}.pem", folder / f"{host}.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ["-subj", f"/CN={host}", "-addext", f"subjectAltName=DNS:{host}"]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)
    return certificate, key


@dataclass
class Request:
    server: str  # "hub", "storage" or "proxy".
    method: str
    path: str
    headers: dict


@dataclass
class Repository:
    access: str = "public"  # Or "gated" or "private", for which FakeHub.token is needed.
    refs: dict = field(default_factory=dict)
    commits: dict = field(default_factory=dict)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(OSError):  # Clients hang up, and refuse certificates.
            super().handle()

    def log_message(self, *_):
        pass

    def serve(self):
        request = Request(self.server.role, self.command, self.path, dict(self.headers))
        self.server.requests.append(request)
        self.server.answer(self)

    do_GET = do_HEAD = do_CONNECT = serve

    def reply(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, role, answer, requests, certificate=None):
        super().__init__((LOOPBACK, 0), Handler)
        self.role, self.answer, self.requests = role, answer, requests
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.names_asked_for = []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            context.sni_callback = lambda _, name, __: self.names_asked_for.append(name)
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
            self.url = f"https://localhost:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def relay(handler):
    """What an HTTP proxy does, for servers on loopback."""
    target = urlsplit(f"//{handler.path}" if handler.command == "CONNECT" else handler.path)
    handler.close_connection = True
    with socket.create_connection((LOOPBACK, target.port)) as far:
        if handler.command == "CONNECT":
            handler.reply(200, {"Content-Length": None})
        else:
            lines = [f"{name}: {value}\r\n" for name, value in handler.headers.items()]
            far.sendall(
                f"{handler.command} {target.path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()
            )
        other = {far: handler.connection, handler.connection: far}
        while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
            other[source].sendall(data)


def start_proxy():
    return Server("proxy", relay, [])


class FakeHub:
    """`faults[name]` lists what befalls the next downloads of a file, one each: "cut", "stall",
    "corrupt", "whole" (the range is ignored), "chunked", or an HTTP status. `lies[name]` replaces
    headers in the hub's answers about a file."""

    token = "hf_OnlyForTheFakeHub"

    def __init__(self, certificate=None, storage_certificate=None):
        self.repositories = defaultdict(Repository)
        self.faults = defaultdict(list)
        self.lies = {}
        self.limited_until = 0  # By time.monotonic. Until then, it answers 429 as the hub does.
        self.requests = []
        self.redirects = True  # Otherwise it answers as a plain mirror does.
        self.stopped = threading.Event()
        self.front = Server("hub", self._resolve, self.requests, certificate)
        self.storage = Server("storage", self._send_stored, self.requests, storage_certificate)
        self.url = self.front.url

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.front.__exit__()
        self.storage.__exit__()

    def add(self, name, folder, revision="main", access="public"):
        """Commits the folder's files as they are now, and gives the commit."""
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        listing = [(file, etag(file, contents)) for file, contents in files.items()]
        commit = hashlib.sha1(repr(listing).encode()).hexdigest()
        repository = self.repositories[name]
        repository.access = access
        repository.refs[revision] = commit
        repository.commits[commit] = files
        return commit

    def env(self, home, **variables):
        """An environment that knows only this hub. Its hub cache is `home`/hub."""
        dropped = ("HF_", "HUGGING", "TRANSFORMERS_", "SSL_CERT_", "REQUESTS_CA_", "CURL_CA_")
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(dropped) and not name.lower().endswith("_proxy")
        }
        own = {"HF_ENDPOINT": self.url, "HF_HOME": home, "XDG_CACHE_HOME": home / "cache"}
        return kept | {name: str(value) for name, value in (own | variables).items()}

    def downloads(self, name):
        """The requests for the contents of a file in LFS."""
        stored = [r for r in self.requests if r.server == "storage" and r.method == "GET"]
        return [request for request in stored if request.path.endswith(f"/{name}")]

    def _refusal(self, name, revision, authorization):
        repository = self.repositories.get(name)
        if authorization not in (None, f"Bearer {self.token}"):
            return 401, {"X-Error-Message": "Invalid credentials in Authorization header"}
        if not repository or (repository.access == "private" and not authorization):
            return 404 if authorization else 401, {"X-Error-Code": "RepoNotFound"}
        if repository.access == "gated" and not authorization:
            return 401, {"X-Error-Code": "GatedRepo"}
        if repository.refs.get(revision, revision) not in repository.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}
        return None

    def _resolve(self, handler):
        if "/resolve/" not in handler.path:
            return handler.reply(404)
        if (left := self.limited_until - time.monotonic()) > 0:
            return handler.reply(429, {"RateLimit": f'"resolvers";r=0;t={math.ceil(left)}'})
        name, rest = handler.path[1:].split("/resolve/", 1)
        revision, file = map(unquote, rest.split("/", 1))
        is_direct = name.startswith("direct/") or not self.redirects
        name = name.removeprefix("direct/")
        if refusal := self._refusal(name, revision, handler.headers["Authorization"]):
            return handler.reply(*refusal)
        commit = self.repositories[name].refs.get(revision, revision)
        contents = self.repositories[name].commits[commit].get(file)
        headers = {"X-Repo-Commit": commit}
        if contents is None:
            return handler.reply(404, headers | {"X-Error-Code": "EntryNotFound"})
        tag = f'"{etag(file, contents)}"'
        if is_direct:
            return self._send(handler, file, contents, headers | {"ETag": tag})
        path = f"/{name}/resolve/{commit}/{quote(file)}"
        headers |= {"X-Linked-Etag": tag, "Location": f"/direct{path}"}
        if is_in_lfs(file):
            headers |= {"X-Linked-Size": len(contents), "Location": self.storage.url + path}
        return handler.reply(302, headers | self.lies.get(file, {}), b"Redirecting")

    def _send_stored(self, handler):
        name, rest = handler.path[1:].split("/resolve/", 1)
        commit, file = map(unquote, rest.split("/", 1))
        self._send(handler, file, self.repositories[name].commits[commit][file], {"ETag": '"0"'})

    def _send(self, handler, file, contents, headers):
        fault = self.faults[file].pop(0) if handler.command == "GET" and self.faults[file] else None
        if isinstance(fault, int):
            return handler.reply(fault)
        status, body = 200, contents
        if handler.headers["Range"] and fault != "whole":
            start = int(handler.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            status, body = 206, contents[start:]
            headers["Content-Range"] = f"bytes {start}-{len(contents) - 1}/{len(contents)}"
        headers["Content-Length"] = len(body)
        if fault == "corrupt":
            body = body[:-1] + bytes([body[-1] ^ 1])
        elif fault in ("cut", "stall"):
            body = body[: len(body) // 2]
            handler.close_connection = True
        elif fault == "chunked":
            pieces = [body[start : start + 5000] for start in range(0, len(body), 5000)]
            body = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])
            headers |= {"Content-Length": None, "Transfer-Encoding": "chunked"}
        handler.reply(status, headers, body)
        if fault == "stall":
            self.stopped.wait()
        return None
