"""Streams of judged text: they pull from a source, push through a gate, and keep the outcome."""

from asyncio import to_thread
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from contextlib import aclosing, closing
from typing import Generic, Self, TypeVar

from safechat.backbones.base import Backbone, Options
from safechat.errors import InputError
from safechat.gate import Gate
from safechat.results import Decision, Reply
from safechat.runtime.iterators import as_async, as_sync
from safechat.turn import Turn, gap_after

Outcome = TypeVar("Outcome")
Source = Iterable[str] | AsyncIterable[str]
Ending = Callable[[Decision], str]  # the fixed reply for a blocked stream


class _Stream(Generic[Outcome]):
    """Its items are text, and then the outcome, which is kept instead of being handed out."""

    _outcome: Outcome | None = None

    def _finished(self) -> Outcome:
        if self._outcome is None:
            raise InputError("The stream has no outcome yet. Read it to its end first.")
        return self._outcome


class _SyncStream(_Stream[Outcome]):
    def __init__(self, items: Generator[str | Outcome, None, None]) -> None:
        self._items = items

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        while not isinstance(item := next(self._items), str):
            self._outcome = item
        return item

    def close(self) -> None:
        """Stops the source."""
        self._items.close()


class _AsyncStream(_Stream[Outcome]):
    def __init__(self, items: AsyncGenerator[str | Outcome, None]) -> None:
        self._items = items

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        while not isinstance(item := await anext(self._items), str):
            self._outcome = item
        return item

    async def aclose(self) -> None:
        """Stops the source."""
        await self._items.aclose()


class _WithReply(_Stream[Reply]):
    @property
    def reply(self) -> Reply:
        return self._finished()


class _WithDecision(_Stream[Decision]):
    @property
    def decision(self) -> Decision:
        return self._finished()


class ReplyStream(_SyncStream[Reply], _WithReply):
    pass


class AsyncReplyStream(_AsyncStream[Reply], _WithReply):
    pass


class FilterStream(_SyncStream[Decision], _WithDecision):
    pass


class AsyncFilterStream(_AsyncStream[Decision], _WithDecision):
    pass


def replying(
    start: Callable[[], Turn], backbone: Backbone, options: Options
) -> Generator[str | Reply, None, None]:
    turn = start()
    while turn.wants_draft:
        gate, source = turn.gate(), backbone.stream(turn.messages, options.at(turn.attempt))
        yield from _gated(source, gate, backbone.trims)
        turn.consider(gate)
    yield from _closing_words(turn, turn.reply())


async def areplying(
    start: Callable[[], Turn], backbone: Backbone, options: Options
) -> AsyncGenerator[str | Reply, None]:
    turn = await to_thread(start)
    while turn.wants_draft:
        gate, source = turn.gate(), backbone.astream(turn.messages, options.at(turn.attempt))
        async with aclosing(_agated(source, gate, backbone.trims)) as texts:
            async for text in texts:
                yield text
        turn.consider(gate)
    for item in _closing_words(turn, await to_thread(turn.reply)):
        yield item


def filtering(source: Source, gate: Gate, ending: Ending) -> Generator[str | Decision, None, None]:
    yield from _gated(source, gate)
    yield from _last_words(gate, ending)


async def afiltering(
    source: Source, gate: Gate, ending: Ending
) -> AsyncGenerator[str | Decision, None]:
    async with aclosing(_agated(source, gate)) as texts:
        async for text in texts:
            yield text
    for item in _last_words(gate, ending):
        yield item


def _gated(source: Source, gate: Gate, trim: bool = False) -> Generator[str, None, None]:
    with closing(as_sync(source)) as chunks:
        for chunk in chunks:
            if text := gate.feed(chunk):
                yield text
            if gate.blocked:
                return
    if text := gate.finish(trim):
        yield text


async def _agated(source: Source, gate: Gate, trim: bool = False) -> AsyncGenerator[str, None]:
    async with aclosing(as_async(source)) as chunks:
        async for chunk in chunks:
            if text := await to_thread(gate.feed, chunk):
                yield text
            if gate.blocked:
                return
    if text := await to_thread(gate.finish, trim):
        yield text


def _closing_words(turn: Turn, reply: Reply) -> list[str | Reply]:
    unsent = reply.text.removeprefix(turn.sent)
    return [unsent, reply] if unsent else [reply]


def _last_words(gate: Gate, ending: Ending) -> list[str | Decision]:
    decision = gate.decision
    if not gate.blocked:
        return [decision]
    return [gap_after(gate.released) + ending(decision), decision]
