import json
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

import pytest
import tiny
from hypothesis import settings
from programs import handling

from safechat import SafeChatPipeline
from safechat.data import registry

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def pipe():
    """The shipped models, compiled into the usual cache, so that later runs start at once."""
    return SafeChatPipeline()


@pytest.fixture(scope="session")
def guarded(pipe):
    """Makes a pipeline around a backbone. It borrows the loaded judge and rephraser."""

    def make(backbone, **options):
        made = SafeChatPipeline(backbone, **options)
        made._moderator = pipe._moderator
        return made

    return make


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SAFECHAT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    return tiny.llama(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def tiny_gpt2(tmp_path_factory):
    return tiny.gpt2(tmp_path_factory.mktemp("gpt2"))


@dataclass
class Remote:
    """A server on loopback that plays its script, and repeats the last line once that runs out."""

    url: str = ""
    script: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    def then(self, body=b"", status=200, headers=None, delay=0):
        self.script.append((body, status, headers or {}, delay))
        return self


@dataclass
class Received:
    path: str
    headers: object
    body: bytes
    at: float

    @property
    def json(self):
        return json.loads(self.body)


@pytest.fixture
def remote():
    scripted = Remote()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            line = min(len(scripted.requests), len(scripted.script) - 1)
            scripted.requests.append(Received(self.path, self.headers, sent, time.monotonic()))
            body, status, headers, delay = scripted.script[line]
            time.sleep(delay)
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in ({"Content-Length": str(len(content))} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_POST = answer  # noqa: N815

    with handling(Handler) as scripted.url:
        yield scripted


@pytest.fixture
def corpora(monkeypatch):
    """Swaps the public corpora for those given, as `name={split: rows}`."""

    def swap(**given):
        kept = {name: corpus for name, corpus in registry.CORPORA.items() if "written" in name}
        for name, splits in given.items():
            kept[name] = registry.Corpus(splits.get, tuple(splits))
        monkeypatch.setattr(registry, "CORPORA", kept)
        registry._held_out.cache_clear()

    yield swap
    registry._held_out.cache_clear()
