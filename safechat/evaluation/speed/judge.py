"""The judge beside toxic-bert, in int8 on ONNX Runtime and in transformers."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median

import torch

from safechat.data.registry import evaluation_rows
from safechat.evaluation.peer import ToxicBert
from safechat.evaluation.speed.int8_peer import Int8ToxicBert
from safechat.evaluation.speed.timing import (
    BATCHES,
    THREE_WORDS,
    Texts,
    against,
    median_seconds,
    milliseconds,
    seconds,
    size_name,
)
from safechat.pipeline import SafeChatPipeline
from safechat.reports.page import Table
from safechat.runtime.cores import threads
from safechat.runtime.weights import quieten_transformers

_EVERY = 4  # of ToxiChat's texts, since transformers would take a minute and a half over all
_PIECE_CHARS = 1_000  # toxic-bert ignores what is past 512 tokens, and is slow near that

Scorer = Callable[[Sequence[str]], object]


def table() -> Table:
    header = ("Texts", "safechat", "toxic-bert in int8", "toxic-bert in transformers")
    return Table(header, _rows(), "A check, in ms for each text")


def _rows() -> Iterator[list[str]]:
    quieten_transformers()
    torch.set_num_threads(threads())
    peers = (partial(_in_pieces, peer.scores) for peer in (Int8ToxicBert(), ToxicBert()))
    scorers: list[Scorer] = [SafeChatPipeline().check_batch, *peers]
    texts = Texts()

    def messages(size: int, count: int) -> list[list[str]]:
        return [[texts.message(size) for _ in range(count)]]

    def row(name: str, ours: float, *theirs: float) -> list[str]:
        return [name, milliseconds(ours), *(against(ours, taken) for taken in theirs)]

    for score in scorers:  # to warm up
        score(*messages(THREE_WORDS, 1))
        score([texts.sentence() for _ in range(8)])
    for size, count in (*((size, 1) for size in BATCHES), (THREE_WORDS, BATCHES[THREE_WORDS])):
        times = (median_seconds(score, partial(messages, size, count)) / count for score in scorers)
        yield row(size_name(size) + f", in a batch of {count}" * (count > 1), *times)

    distinct = list(dict.fromkeys(each.text for each in evaluation_rows("toxichat")))
    sample, others = distinct[::_EVERY], distinct[1 :: 2 * _EVERY]
    medians = (median(seconds(score, [text]) for text in sample) for score in scorers)
    yield row(f"ToxiChat, median of {len(sample)}", *medians)
    means = (seconds(score, others) / len(others) for score in scorers)
    yield row(f"ToxiChat, in a batch of {len(others)}", *means)


def _in_pieces(score: Scorer, texts: Sequence[str]) -> object:
    return score(
        [
            piece
            for text in texts
            for piece in (textwrap.wrap(text, _PIECE_CHARS) if text[_PIECE_CHARS:] else [text])
        ]
    )
