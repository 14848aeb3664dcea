"""Reads any stream, sync or async, from either side. Closing the reader closes the stream."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def as_sync(source: Iterable[Item] | AsyncIterable[Item]) -> Generator[Item, None, None]:
    if isinstance(source, Iterable):
        try:
            for item in source:  # noqa: UP028 - `yield from` would close a generator twice
                yield item
        finally:
            getattr(source, "close", lambda: None)()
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
        finally:
            # Generators and httpx have aclose(); the OpenAI client's streams have close().
            if close := getattr(source, "aclose", None) or getattr(source, "close", None):
                await close()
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
