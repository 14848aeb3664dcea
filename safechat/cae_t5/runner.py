"""Proposes rewrites of one sentence, without torch. It does not know whether they are any good.

A rewrite is mostly a copy. So the sentence itself, less the tokens that the tagger expects to go,
is the draft for speculative decoding, and one pass of the decoder checks the whole of it.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from safechat.cae_t5.config import BOTCHED, DROPPED, END, HARMFUL, START, CaeT5Config
from safechat.cae_t5.faithfulness import spellings
from safechat.runtime.adapters import open_adapter
from safechat.runtime.batching import Floats
from safechat.runtime.cache import Job
from safechat.runtime.engine import Placement, load_engine
from safechat.text.words import apply_rewrite, model_view

_DRAFT_TOKENS = 20
_LOOK_AHEAD = 8  # tokens of the source, in which to find the place again after an edit
_LEAST_LIKELY = 8.0  # nats below the greedy rewrite
_RUNNERS_UP = 3
_MOST_PASSES = 60  # of the decoder, for all of a sentence's candidates; junk would take hundreds
_AFTER_AN_EDIT = 3  # tokens in which a botched edit shows


class Candidate(NamedTuple):
    text: str
    tokens: Sequence[int]
    surprise: float  # its negative log-probability


@dataclass(order=True)
class _Opening:
    regret: float  # nats that it has given up by not taking the likeliest token
    written: list[int]
    surprise: float
    past: Any = field(compare=False)  # keys and values, for at least all of `written` but the last


class Rephraser:
    def __init__(self, folder: str | Path, placement: Placement) -> None:
        adapter = open_adapter(folder, CaeT5Config)
        job = Job("cae_t5", "the rephraser", {"folder": str(adapter.folder)}, adapter.identity)
        engine = load_engine(job, placement)
        self.config, self.tokenizer = adapter.config, engine.tokenizer
        self._networks = engine.networks

    def encode(self, tokens: Sequence[int]) -> Sequence[Any]:
        """Each token's tags, and the source as the decoder takes it."""
        return self._networks["encoder"](np.array([tokens], np.int64))

    def decode(self, tokens: Sequence[int], source: Any, past: Any) -> Sequence[Any]:
        """Log-probabilities for what follows each token, and the longer past."""
        return self._networks["decoder"](np.array([tokens], np.int64), source, past)


class Search:
    """The greedy rewrite first, then others that leave it where the model was least sure."""

    def __init__(self, rephraser: Rephraser, sentence: str) -> None:
        self._rephraser, self._sentence = rephraser, sentence
        self._source: list[int] = rephraser.tokenizer.encode(model_view(sentence)).ids
        tags, self._memory = rephraser.encode(self._source)
        self._dropped: list[float] = tags[:, DROPPED].tolist()
        # The tagger's probabilities that it is nothing but abuse, and hate, a threat or sexual.
        self.abuse, self.harm = float(tags[-1, DROPPED]), float(tags[-1, HARMFUL])
        self._openings = [_Opening(0.0, [START], 0.0, self._memory)]
        self._seen = {sentence}
        self._passes = 0

    @property
    def next_regret(self) -> float:
        """How much less likely than the first the next candidate starts out."""
        return (
            self._openings[0].regret if self._openings and self._passes < _MOST_PASSES else np.inf
        )

    def blame(self) -> dict[str, float]:
        """For each word, how sure the tagger is that a rewrite has to drop it."""
        shares: dict[str, float] = {}
        start = 0
        for spelt in model_view(self._sentence).split():
            size = len(self._rephraser.tokenizer.encode(spelt, add_special_tokens=False).ids)
            shares |= dict.fromkeys(
                spellings(spelt), max(self._dropped[start : start + size], default=0)
            )
            start += size
        return shares

    def next(self) -> Candidate | None:
        """None if this try led nowhere new."""
        opening = heapq.heappop(self._openings)
        written, surprise = opening.written, opening.surprise
        for token, log_probs, past in self._greedy(list(written), opening.past):
            for other in _runners_up(log_probs, token, _LEAST_LIKELY - opening.regret):
                regret = opening.regret + float(log_probs[token] - log_probs[other])
                branch = _Opening(regret, [*written, other], surprise - log_probs[other], past)
                heapq.heappush(self._openings, branch)
            written.append(token)
            surprise -= log_probs[token]
        text = apply_rewrite(self._sentence, self._rephraser.tokenizer.decode(written[1:]))
        if written[-1] != END or text in self._seen:
            return None
        self._seen.add(text)
        return Candidate(text, written[1:], float(surprise))

    def clumsiness(self, candidate: Candidate) -> float:
        """The tagger's probability that an edit has left a hole or put in a wrong word."""
        matcher = SequenceMatcher(None, self._source, candidate.tokens, autojunk=False)
        near = {
            place
            for action, _, _, start, end in matcher.get_opcodes()
            if action != "equal"
            for place in range(max(start - 1, 0), min(end + _AFTER_AN_EDIT, len(candidate.tokens)))
        }
        botched = self._rephraser.encode(candidate.tokens)[0][sorted(near), BOTCHED]
        return float(1 - np.prod(1 - botched))

    def _greedy(self, written: list[int], past: Any) -> Iterator[tuple[int, Floats, Any]]:
        while END not in written and len(written) < len(self._source) + 8:
            if self._passes == _MOST_PASSES:
                return
            self._passes += 1
            draft, known = self._draft(written), past[..., : len(written) - 1, :]
            rows, past = self._rephraser.decode([written[-1], *draft], self._memory, known)
            for log_probs, drafted in zip(rows, [*draft, None], strict=True):
                written.append(int(log_probs.argmax()))
                yield written[-1], log_probs, past
                if written[-1] != drafted:
                    break

    def _draft(self, written: list[int]) -> list[int]:
        place = 0
        for token in written[1:]:
            ahead = self._source[place : place + _LOOK_AHEAD]
            place += ahead.index(token) + 1 if token in ahead else 0
        rest = zip(self._source[place:-1], self._dropped[place:], strict=False)
        return [token for token, dropped in rest if dropped < 0.5][:_DRAFT_TOKENS]


def _runners_up(log_probs: Floats, best: int, within: float) -> list[int]:
    close = np.flatnonzero(log_probs > log_probs[best] - within)
    ranked: list[int] = close[np.argsort(-log_probs[close])].tolist()
    return [token for token in ranked[: _RUNNERS_UP + 1] if token != best]
