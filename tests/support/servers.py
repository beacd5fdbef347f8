"""A web server on loopback that fails on request, and shards to put on it."""

import collections
import contextlib
import io
import os
import re
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

SECRET = "dummy-secret-that-must-not-show"


def environment(server, **variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    addresses = {"AWS_ENDPOINT": server, "AWS_METADATA_ENDPOINT": server}
    files = {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    keys = {"AWS_ACCESS_KEY_ID": "dummy-key-id", "AWS_SECRET_ACCESS_KEY": SECRET}
    changed = kept | addresses | files | keys | {"FORKLESS_STORE_TIMEOUT": "0.2"} | variables
    return {name: value for name, value in changed.items() if value is not None}


FAILURES = """
import sys
sys.modules["torch"] = None
import forkless
for address in sys.argv[1:]:
    try:
        forkless.decode_image(address)
    except forkless.Error as error:
        print(type(error).__name__, error, vars(error), error.__cause__)
"""


class Reply:
    def __init__(self, status, body=b"", **headers):
        self.status, self.body, self.headers = status, body, headers


def write_tar(path, members, **options):
    with tarfile.open(path, "w", **options) as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, length=0, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def do_GET(self):
        server, name = self.server, unquote(urlsplit(self.path).path).lstrip("/")
        path = server.root / name
        with server.lock:
            server.requests.append((self.command, name))
            server.headers.append(self.headers)
            server.attempts[self.command, name] += 1
            fault = server.fault(name, server.attempts[self.command, name])
        if callable(fault):
            fault = fault()
        if isinstance(fault, Reply):
            self.reply(fault.status, len(fault.body), **fault.headers)
            self.wfile.write(fault.body * (self.command == "GET"))
            return
        if fault == "stall":
            time.sleep(2)
        if fault in ("drop", "stall"):
            self.close_connection = True
            return
        if isinstance(fault, int) or not path.is_file():
            body = f"<Error>{self.path} {self.headers}</Error>".encode()
            self.reply(fault if isinstance(fault, int) else 404, len(body))
            self.wfile.write(body * (self.command == "GET"))
            return
        size = path.stat().st_size
        start, end, headers = 0, size - 1, {"ETag": f'"{path.stat().st_mtime_ns}"'}
        if part := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or ""):
            start, end = int(part[1]), min(int(part[2] or size), size - 1)
            headers["Content_Range"] = f"bytes {start}-{end}/{size}"
        with path.open("rb") as file:
            file.seek(start)
            data = file.read(max(end + 1 - start, 0))
        if not server.has_etags:
            del headers["ETag"]
        if fault == "huge":
            self.close_connection = True
            self.reply(200, 1 << 50)
            return
        self.reply(206 if part else 200, len(data), **headers)
        if self.command == "GET":
            self.close_connection = fault == "cut"
            self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)

    do_HEAD = do_GET


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, *_):
        """Clients hang up on purpose."""


@contextlib.contextmanager
def serving(root, tls=None):
    """`fault(name, attempt)` gives a status, a `Reply`, "drop", "cut", "stall", "huge", a function or None."""
    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.root = root
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.has_etags = True
        server.requests, server.headers, server.attempts = [], [], collections.Counter()
        server.lock, server.fault = threading.Lock(), lambda name, attempt: None
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
