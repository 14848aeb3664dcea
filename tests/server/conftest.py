import asyncio
import threading
from contextlib import ExitStack

import httpx
import pytest
from aiohttp import web

from safechat_server.app import create_app
from safechat_server.config import Config
from safechat_server.service import SERVICE


@pytest.fixture
def serve(pipe, monkeypatch):
    """Starts the real app on loopback, in a thread, and returns a client for it."""
    monkeypatch.delenv("SAFECHAT_API_KEYS", raising=False)
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def wait(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    def start(pipeline=None, ready=True, **config):
        app = create_app(pipeline or pipe, Config(**config), local_chat=bool(pipeline))
        app[SERVICE].ready = ready
        runner = web.AppRunner(app, handler_cancellation=True, access_log=None)
        wait(runner.setup())
        stack.callback(lambda: wait(runner.cleanup()))
        wait(web.TCPSite(runner, "127.0.0.1", 0).start())
        url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        client = stack.enter_context(httpx.Client(base_url=url, timeout=300, trust_env=False))
        client.url, client.service = url, app[SERVICE]
        return client

    with ExitStack() as stack:
        yield start
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
