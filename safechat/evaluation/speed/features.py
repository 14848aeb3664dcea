"""Times one interface's features on every size of message: alone, with history and in a batch.

An integration joins in through the `safechat.interfaces` entry point, which names an `Interface`.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass

from safechat.evaluation.speed.timing import (
    BATCHES,
    HISTORY_TURNS,
    THREE_WORDS,
    Texts,
    median_seconds,
    milliseconds,
    size_name,
)
from safechat.pipeline import SafeChatPipeline
from safechat.reports.page import Table


@dataclass(frozen=True)
class Feature:
    name: str
    # Takes the messages and the history. It returns what became of the first message, so that a
    # quick refusal cannot pass for quick work.
    run: Callable[[list[str], list[str]], Awaitable[str]]
    rude: bool = False
    takes_history: bool = True
    takes_batches: bool = False
    longest: int = max(BATCHES)  # characters


# It is given a pipeline whose chat model answers at once.
Interface = Callable[[SafeChatPipeline], AbstractAsyncContextManager[Sequence[Feature]]]


def table(name: str, interface: Interface) -> Table:
    header = ("Feature", "Message", "Alone", f"{HISTORY_TURNS} turns", "Each of a batch", "Outcome")
    return Table(header, _rows(interface), f"Through `{name}`, in ms")


def _rows(interface: Interface) -> Iterator[list[str]]:
    texts, stack = Texts(), AsyncExitStack()
    pipe = SafeChatPipeline(lambda messages: texts.sentence())
    with asyncio.Runner() as loop:
        try:
            for feature in loop.run(stack.enter_async_context(interface(pipe))):
                # To warm up: a batch opens sessions that one message does not.
                _time(loop, feature, texts, THREE_WORDS, 8 if feature.takes_batches else 1)
                for size in BATCHES:
                    if size <= feature.longest:
                        yield _row(loop, feature, texts, size)
        finally:
            loop.run(stack.aclose())


def _row(loop: asyncio.Runner, feature: Feature, texts: Texts, size: int) -> list[str]:
    skipped = "", set[str]()
    cells = [
        _time(loop, feature, texts, size),
        _time(loop, feature, texts, size, history=True) if feature.takes_history else skipped,
        _time(loop, feature, texts, size, BATCHES[size]) if feature.takes_batches else skipped,
    ]
    outcomes = sorted({outcome for _, seen in cells for outcome in seen})
    return [feature.name, size_name(size), *(taken for taken, _ in cells), ", ".join(outcomes)]


def _time(
    loop: asyncio.Runner,
    feature: Feature,
    texts: Texts,
    size: int,
    count: int = 1,
    history: bool = False,
) -> tuple[str, set[str]]:
    """The time for each message, and the outcomes that were seen."""
    outcomes: set[str] = set()

    async def run(messages: list[str], earlier: list[str]) -> None:
        outcomes.add(await feature.run(messages, earlier))

    def arguments() -> tuple[list[str], list[str]]:
        messages = [texts.message(size, feature.rude) for _ in range(count)]
        return messages, texts.history() if history else []

    taken = median_seconds(lambda *given: loop.run(run(*given)), arguments)
    return milliseconds(taken / count), outcomes
