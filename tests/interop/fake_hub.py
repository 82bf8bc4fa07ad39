"""A Hugging Face hub on loopback. Like the real one, it keeps large files on a second server."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

LARGE = 1000


def etag_of(data):
    if len(data) >= LARGE:
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class FakeHub:
    """Serves `files` as org/model. Each of `faults` spoils one download of a large file."""

    def __init__(self, files):
        self.files = dict(files)
        self.faults = []
        self.token = None  # gates the files
        self.stated_etag = None
        self.hangs = False
        self.requests = []  # (server, method, path, headers)
        self.resume = threading.Event()
        self.servers = {name: self.serve(name) for name in ("hub", "storage")}

    @property
    def commit(self):
        return hashlib.sha1(repr(self.files).encode()).hexdigest()

    def url(self, server="hub"):
        return f"http://127.0.0.1:{self.servers[server].server_port}"

    def downloads(self):
        """The Range of each download of a large file."""
        return [headers["Range"] for server, _, _, headers in self.requests if server == "storage"]

    def serve(self, name, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.hub, server.role = self, name
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    def close(self):
        self.resume.set()
        for server in self.servers.values():
            server.shutdown()
            server.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", sent=None, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])

    def do_GET(self):
        hub = self.server.hub
        hub.requests.append((self.server.role, self.command, self.path, self.headers))
        with contextlib.suppress(ConnectionError):
            if hub.hangs:
                hub.resume.wait(60)
            elif self.server.role == "storage":
                self.send_large(hub, hub.files[unquote(self.path[1:])])
            elif self.path.startswith("/api/models/org/model/revision/"):
                self.send_listing(hub, self.path.split("/revision/")[1])
            elif self.path.startswith(f"/org/model/resolve/{hub.commit}/"):
                self.redirect(hub, unquote(self.path.split("/", 5)[5]))
            elif self.path.startswith("/small/") and self.is_allowed(hub):
                data = hub.files[unquote(self.path.removeprefix("/small/"))]
                self.answer(200, data, ETag=f'W/"{etag_of(data)}"')
            else:
                self.answer(401, X_Error_Code="RepoNotFound")

    do_HEAD = do_GET

    def is_allowed(self, hub):
        return not hub.token or self.headers["Authorization"] == f"Bearer {hub.token}"

    def send_listing(self, hub, revision):
        if revision not in ("main", "refs%2Fpr%2F1", hub.commit):
            return self.answer(404, X_Error_Code="RevisionNotFound")
        listing = {"sha": hub.commit, "siblings": [{"rfilename": name} for name in hub.files]}
        return self.answer(200, json.dumps(listing).encode())

    def redirect(self, hub, name):
        data = hub.files[name]
        if not self.is_allowed(hub):
            return self.answer(401, X_Error_Code="GatedRepo")
        if len(data) < LARGE:
            return self.answer(307, b"Moved", Location=f"/small/{quote(name)}")
        return self.answer(
            302,
            b"Moved",
            Location=f"{hub.url('storage')}/{quote(name)}",
            X_Linked_Etag=f'"{hub.stated_etag or etag_of(data)}"',
            X_Linked_Size=len(data),
        )

    def send_large(self, hub, data):
        fault = hub.faults.pop(0) if hub.faults else None
        if fault == "busy":
            return self.answer(503, b"Try later")
        if fault == "wait":
            hub.resume.wait(60)
        data = {"flip": b"!" + data[1:], "long": data + b"!"}.get(fault, data)
        if not self.headers["Range"] or fault == "whole":
            return self.answer(200, data, sent=LARGE if fault == "cut" else None)
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        span = f"bytes {start}-{len(data) - 1}/{len(data)}"
        sent = LARGE if fault == "cut" else None
        return self.answer(206, data[start:], sent=sent, Content_Range=span)
