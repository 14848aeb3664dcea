"""Serves toxic-bert in int8, for server.py to load."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web

from safechat.evaluation.speed.int8_peer import Int8ToxicBert
from safechat.runtime.cores import threads


def serve(port, handler):
    """A "plain" handler calls the model; a "tuned" one runs a single-threaded call on each core."""
    score, pool = Int8ToxicBert().score, ThreadPoolExecutor(threads())

    async def check(request):
        text = (await request.json())["text"]
        result = score(text) if handler == "plain" else await in_thread(text)
        return web.json_response({"score": result})

    def in_thread(text):
        return asyncio.wrap_future(pool.submit(score, text, one_core=True))

    app = web.Application()
    app.add_routes([web.post("/v1/check", check)])
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None)


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2])
