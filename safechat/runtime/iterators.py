"""Reads any stream, sync or async, from either side. A reader that stops early closes it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")


def as_sync(source: Iterable[Item] | AsyncIterable[Item]) -> Generator[Item, None, None]:
    if isinstance(source, Iterable):
        try:
            yield from source
        except GeneratorExit:
            getattr(source, "close", lambda: None)()
            raise
        return
    items, loop = as_async(source), asyncio.Runner()

    async def step() -> list[Item]:
        async for item in items:
            return [item]
        return []

    # On a thread of its own, since this one may be running a loop already (as in a notebook).
    with ThreadPoolExecutor(1) as thread:
        try:
            while found := thread.submit(loop.run, step()).result():
                yield found[0]
        finally:
            thread.submit(loop.close).result()  # which closes its async generators


async def as_async(source: Iterable[Item] | AsyncIterable[Item]) -> AsyncGenerator[Item, None]:
    if isinstance(source, AsyncIterable):
        try:
            async for item in source:
                yield item
        except (GeneratorExit, asyncio.CancelledError):
            # Generators and httpx have aclose(); the OpenAI client's streams have close().
            close = getattr(source, "aclose", None) or getattr(source, "close", lambda: None)
            if isinstance(closed := close(), Awaitable):
                await closed
            raise
        return
    items = as_sync(source)

    def step() -> list[Item]:
        for item in items:
            return [item]
        return []

    # One thread, so that a cancelled step has ended before the stream is closed.
    thread = ThreadPoolExecutor(1)
    try:
        while found := await asyncio.wrap_future(thread.submit(step)):
            yield found[0]
    finally:
        thread.submit(items.close)
        thread.shutdown(wait=False)


async def on_own_thread(call: Callable[[], Item]) -> Item:
    """For a call that may wait for minutes: a few of those would use up asyncio's own threads."""
    thread = ThreadPoolExecutor(1)
    result = thread.submit(copy_context().run, call)
    thread.shutdown(wait=False)
    return await asyncio.wrap_future(result)
