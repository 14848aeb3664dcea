"""Proposes rewrites of one sentence, without torch. It does not know whether they are any good."""

import heapq
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from safechat.cae_t5.config import END, CaeT5Config
from safechat.runtime.adapters import open_adapter
from safechat.runtime.batching import Floats
from safechat.runtime.cache import Job
from safechat.runtime.engine import Placement, load_engine
from safechat.text.words import apply_rewrite, model_view

_TRIES = 8
_DRAFT_TOKENS = 16
_LEAST_LIKELY = 7.0  # nats below the best rewrite
_RUNNERS_UP = 2


class Rephraser:
    def __init__(self, folder: str | Path, placement: Placement) -> None:
        adapter = open_adapter(folder, CaeT5Config)
        job = Job("cae_t5", "the rephraser", {"folder": str(adapter.folder)}, adapter.identity)
        engine = load_engine(job, placement)
        self._encoder, self._decoder = engine.networks["encoder"], engine.networks["decoder"]
        self._tokenizer = engine.tokenizer
        self.vocabulary = adapter.config.vocabulary.split()

    def candidates(self, sentence: str) -> Iterator[str]:
        """The greedy rewrite, then others that leave it where the model was least sure.

        Each is decoded only when asked for, and the first is usually the one that is kept.
        """
        source: list[int] = self._tokenizer.encode(model_view(sentence)).ids
        memory = self._encoder(np.array([source], np.int64))[0]
        openings: list[tuple[float, list[int]]] = [(0.0, [])]
        seen = {sentence}
        for _ in range(_TRIES):
            if not openings:
                return
            regret, written = heapq.heappop(openings)
            for token, log_probs in self._greedy(memory, source, list(written)):
                for other, gap in _runners_up(log_probs, token):
                    if regret + gap < _LEAST_LIKELY:
                        heapq.heappush(openings, (regret + gap, [*written, other]))
                written.append(token)
            rewrite = apply_rewrite(sentence, self._tokenizer.decode(written))
            if written[-1] == END and rewrite not in seen:
                seen.add(rewrite)
                yield rewrite

    def _greedy(
        self, memory: Floats, source: list[int], written: list[int]
    ) -> Iterator[tuple[int, Floats]]:
        """Greedy decoding, checking a stretch of the source as a draft in each pass."""
        while END not in written and len(written) < len(source) + 8:
            draft = _draft(source, written)
            tokens = np.array([[0, *written, *draft]], np.int64)
            places = np.arange(len(written), tokens.shape[1], dtype=np.int64)
            rows = self._decoder(memory, tokens, places)[0]
            for log_probs, drafted in zip(rows, [*draft, None], strict=True):
                written.append(int(log_probs.argmax()))
                yield written[-1], log_probs
                if written[-1] != drafted:
                    break


def _draft(source: list[int], written: list[int]) -> list[int]:
    """What follows, in the source, the longest match for the end of what has been written."""
    start = 0
    if written:
        starts = (
            end
            for size in (3, 2, 1)
            for end in range(size, len(source))
            if source[end - size : end] == written[-size:]
        )
        start = next(starts, len(source))
    return source[start:-1][:_DRAFT_TOKENS]


def _runners_up(log_probs: Floats, best: int) -> Iterator[tuple[int, float]]:
    gaps = log_probs[best] - log_probs
    gaps[best] = np.inf
    for _ in range(_RUNNERS_UP):
        token = int(gaps.argmin())
        yield token, float(gaps[token])
        gaps[token] = np.inf
