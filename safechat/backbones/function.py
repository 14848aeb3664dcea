"""A bot of one's own, as a function of the messages: sync or async, whole or streamed."""

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Awaitable,
    Callable,
    Generator,
    Iterable,
    Mapping,
)
from contextlib import aclosing, closing
from copy import deepcopy
from typing import Any

from safechat.backbones.base import Backbone, Options
from safechat.errors import BackboneError
from safechat.inputs import Message
from safechat.runtime.iterators import as_async, as_sync, on_own_thread

Answer = str | Iterable[str] | AsyncIterable[str]
ReplyFunction = Callable[[list[Message]], Answer | Awaitable[Answer]]


class FunctionBackbone(Backbone):
    default_attempts = 1  # it may have side effects

    def __init__(self, function: ReplyFunction) -> None:
        self._function = function

    def stream(self, messages: list[Message], options: Options) -> Generator[str, None, None]:
        with closing(as_sync(_chunks(self._function(deepcopy(messages))))) as chunks:
            yield from map(_text, chunks)

    async def astream(self, messages: list[Message], options: Options) -> AsyncGenerator[str, None]:
        answer = await on_own_thread(lambda: self._function(deepcopy(messages)))
        async with aclosing(as_async(_chunks(answer))) as chunks:
            async for chunk in chunks:
                yield _text(chunk)


def _chunks(answer: Any) -> Iterable[Any] | AsyncIterable[Any]:
    if isinstance(answer, Awaitable):
        return _once_awaited(answer)
    whole = isinstance(answer, str | bytes | Mapping)
    return answer if isinstance(answer, Iterable | AsyncIterable) and not whole else [answer]


async def _once_awaited(answer: Awaitable[Any]) -> AsyncGenerator[Any, None]:
    async with aclosing(as_async(_chunks(await answer))) as chunks:
        async for chunk in chunks:
            yield chunk


def _text(chunk: object) -> str:
    if not isinstance(chunk, str):
        raise BackboneError(
            f"The backbone must return or yield strings, and gave {type(chunk).__name__}."
        )
    return chunk
