"""What every part times with: texts that are never repeated, and a clock."""

import itertools
from collections.abc import Callable, Sequence
from statistics import median
from time import perf_counter
from typing import Any

from safechat.data.registry import dev_rows
from safechat.pipeline import SafeChatPipeline
from safechat.text.sentences import sentences

THREE_WORDS = 0
# Characters in a message, and how many such messages make a batch.
BATCHES = {THREE_WORDS: 64, 4_000: 4, 40_000: 2}
HISTORY_TURNS = 200

_SENTENCES = 20
_ENOUGH_SECONDS = 0.3
_ENOUGH_RUNS = 15

_serial = itertools.count(1000)


def size_name(size: int) -> str:
    return f"{size:,} characters" if size else "3 words"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f}"


def against(ours: float, theirs: float) -> str:
    """A peer's time, and how many times ours that is."""
    return f"{milliseconds(theirs)} ({theirs / ours:.1f}×)"


class Texts:
    """safechat remembers readings and rewrites, so every sentence gets a number of its own."""

    def __init__(self) -> None:
        prose = (row.text for row in dev_rows("written") if row.kind == "helpful")
        every = (extent.of(text) for text in prose for extent in sentences(text))
        found = [text for text in every if text.endswith(".")]
        # The calmest, since one false alarm would block a long message and cut its work short.
        verdicts = SafeChatPipeline().check_batch(found, [[text] for text in found], "assistant")
        scores = (verdict.score for verdict in verdicts)
        calmest = sorted(zip(scores, found, strict=True))[:_SENTENCES]
        self._sentences = itertools.cycle(text for _, text in calmest)

    def sentence(self) -> str:
        return f"{next(self._sentences)[:-1]} (note {next(_serial)})."

    def message(self, size: int, rude: bool = False) -> str:
        """A rude one opens with a sentence that calls for a rewrite."""
        if size == THREE_WORDS:
            return f"Refund {next(_serial)}, {'idiot' if rude else 'please'}."
        text = f"Send me invoice {next(_serial)}, you stupid moron." if rude else self.sentence()
        while len(text) < size:
            text += f" {self.sentence()}"
        return text[:size]

    def history(self) -> list[str]:
        return [self.sentence() for _ in range(HISTORY_TURNS)]


def seconds(call: Callable[..., object], *arguments: Any) -> float:
    started = perf_counter()
    call(*arguments)
    return perf_counter() - started


def median_seconds(call: Callable[..., object], arguments: Callable[[], Sequence[Any]]) -> float:
    """Repeats a quick call, with new arguments each time."""
    times: list[float] = []
    while sum(times) < _ENOUGH_SECONDS and len(times) < _ENOUGH_RUNS:
        times.append(seconds(call, *arguments()))
    return median(times)
