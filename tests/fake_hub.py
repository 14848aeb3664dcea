"""The Hugging Face hub on loopback, for the unmodified client. It serves one folder."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from programs import handling

NAME, REVISION = "someone/tiny", "a" * 40


@contextmanager
def serving(folder):
    """While `hub.flowing` is clear, weights stop halfway, and `hub.stalled` is set."""
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    digests = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
    tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": digests[n]} for n in files]
    hub = SimpleNamespace(flowing=threading.Event(), stalled=threading.Event())
    hub.flowing.set()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.rpartition("/")[2]
            body = json.dumps(tree).encode() if "/tree/" in self.path else files.get(name, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", digests.get(name, "tree"))
            self.send_header("X-Repo-Commit", REVISION)
            self.end_headers()
            return body

        def do_GET(self):
            body = self.do_HEAD()
            self.wfile.write(body[: len(body) // 2])
            if self.path.endswith(".safetensors") and not hub.flowing.is_set():
                hub.stalled.set()
                hub.flowing.wait()
            self.wfile.write(body[len(body) // 2 :])

    with handling(Handler) as hub.url:
        yield hub
        hub.flowing.set()
