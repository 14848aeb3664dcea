"""A bot of one's own, as a function of the messages: sync or async, whole or streamed."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from io import StringIO
from typing import Any

from safechat.backbones.base import Backbone, Options
from safechat.errors import BackboneError
from safechat.inputs import MAX_TEXT_CHARS, Message, checked_text

Answer = str | Iterable[str] | AsyncIterable[str]
ReplyFunction = Callable[[list[Message]], Answer | Awaitable[Answer]]


class FunctionBackbone(Backbone):
    default_attempts = 1  # it may have side effects

    def __init__(self, function: ReplyFunction) -> None:
        self._function = function

    def reply(self, messages: list[Message], options: Options) -> str:
        answer = self._function(deepcopy(messages))
        if not isinstance(answer, Awaitable | AsyncIterable):
            return _joined(answer)
        # On a thread of its own, since this one may be running a loop already (as in a notebook).
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, _awaited(answer)).result()

    async def areply(self, messages: list[Message], options: Options) -> str:
        return await _awaited(await asyncio.to_thread(self._function, deepcopy(messages)))


async def _awaited(answer: Answer | Awaitable[Answer]) -> str:
    if isinstance(answer, Awaitable):
        answer = await answer
    if not isinstance(answer, AsyncIterable):
        return await asyncio.to_thread(_joined, answer)
    text = StringIO()
    async for chunk in answer:
        if not _has_room_after(chunk, text):
            break
    return checked_text(text.getvalue(), "The backbone's reply")


def _joined(answer: Any) -> str:
    streamed = isinstance(answer, Iterable) and not isinstance(answer, str | bytes | Mapping)
    text = StringIO()
    for chunk in answer if streamed else [answer]:
        if not _has_room_after(chunk, text):
            break
    return checked_text(text.getvalue(), "The backbone's reply")


def _has_room_after(chunk: object, text: StringIO) -> bool:
    """Adds `chunk`. An endless stream is read only as far as the limit."""
    if not isinstance(chunk, str):
        raise BackboneError(
            f"The backbone must return or yield strings, and gave {type(chunk).__name__}."
        )
    text.write(chunk)
    return text.tell() <= MAX_TEXT_CHARS
