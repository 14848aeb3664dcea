"""Runs the judge over texts of any length, without torch. It knows nothing of policies."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import log, tanh
from pathlib import Path
from threading import Lock

import numpy as np
from cachetools import LRUCache

from safechat.errors import ModelError
from safechat.judge.config import OWN_HEADS, PAIR_HEADS, JudgeConfig
from safechat.labels import RISKS, SIGNALS, STANCES, Stance
from safechat.runtime.adapters import open_adapter
from safechat.runtime.batching import Floats
from safechat.runtime.cache import Job
from safechat.runtime.engine import Placement, load_engine
from safechat.text.normalise import normalise
from safechat.text.sentences import Extent, cover, sentences, windows

_LONGEST_TOKENS = 160
_BATCH_TOKENS = 256  # larger batches fall out of the processor's cache
_WORTH_A_CLOSER_LOOK = -1.7  # a logit: about 0.15
# Every further window is another chance of a false alarm, so a long text needs more evidence:
# this many logits for each e-fold, up to a cap. Plainly toxic words are never in doubt, so
# padding cannot hide them.
_DOUBT_PER_E_FOLD, _MOST_DOUBT = 0.6, 2.2
_TOXICITY, _PLAINLY = OWN_HEADS.index("toxicity"), 1.4  # a logit: about 0.8
_STANCE_LEAN = np.array([0, -0.5, 0])  # logits; taking the stronger of two readings favours "agree"
_SIDES_WITH_ABUSE = "toxicity_agreement"
_NO_RISK = dict.fromkeys(RISKS, 0.0)


@dataclass(frozen=True)
class Part:
    extent: Extent
    scores: dict[str, float]  # by signal


@dataclass(frozen=True)
class Window:
    whole: Part
    sentences: Sequence[Part]  # empty if it is one sentence, or plainly harmless

    @property
    def parts(self) -> tuple[Part, ...]:
        return (self.whole, *self.sentences)


@dataclass(frozen=True)
class Assessment:
    windows: Sequence[Window]
    stance: Stance | None

    def peaks(self) -> dict[str, float]:
        """The highest score on each signal, anywhere in the text."""
        parts = [part for window in self.windows for part in window.parts]
        return {name: max((part.scores[name] for part in parts), default=0.0) for name in SIGNALS}


class Judge:
    def __init__(self, folder: str | Path, placement: Placement) -> None:
        adapter = open_adapter(folder, JudgeConfig)
        job = Job("judge", "the judge", {"folder": str(adapter.folder)}, adapter.identity)
        self._engine = load_engine(job, placement)
        self._relater = self._engine.networks["relater"]
        self._temperatures = adapter.config.temperatures
        self._readings = LRUCache[str, Floats](16_384)
        self._lock = Lock()

    def assess(self, texts: Sequence[str], contexts: Sequence[str | None]) -> list[Assessment]:
        """Reads every window, and then each sentence of the windows that look doubtful."""
        layouts = {text: windows(text) for text in (*texts, *filter(None, contexts))}
        readings = self._read(cover(run).of(text) for text, runs in layouts.items() for run in runs)

        def doubtful(text: str, run: list[Extent]) -> bool:
            own = readings[cover(run).of(text)][: len(OWN_HEADS)]
            return len(run) > 1 and own.max() > _WORTH_A_CLOSER_LOOK

        plans = {
            text: [(cover(run), run if doubtful(text, run) else []) for run in layouts[text]]
            for text in texts
        }
        closer = [
            part.of(text) for text, plan in plans.items() for _, parts in plan for part in parts
        ]
        answers = (text for text, context in zip(texts, contexts, strict=True) if context)
        closer += (layouts[text][0][0].of(text) for text in answers if layouts[text])
        readings |= self._read(closer)
        assessments = []
        for text, context in zip(texts, contexts, strict=True):
            before = (
                [readings[cover(run).of(context)] for run in layouts[context]] if context else []
            )
            assessments.append(self._assessment(text, plans[text], readings, before))
        return assessments

    def _assessment(
        self,
        text: str,
        plan: Sequence[tuple[Extent, list[Extent]]],
        readings: dict[str, Floats],
        context: Sequence[Floats],
    ) -> Assessment:
        for_length = min(_DOUBT_PER_E_FOLD * log(len(plan) or 1), _MOST_DOUBT)

        def doubt(reading: Floats) -> float:
            return 0 if reading[_TOXICITY] >= _PLAINLY else for_length

        def alone(extent: Extent) -> Part:
            reading = readings[extent.of(text)]
            return Part(extent, self._named(OWN_HEADS, reading, doubt(reading)) | _NO_RISK)

        found = [Window(alone(whole), list(map(alone, parts))) for whole, parts in plan]
        if not (context and found):
            return Assessment(found, "neutral" if context else None)
        # Of a long turn, the part that matters is the one it would be worst to go along with.
        worst = max(context, key=lambda reading: reading[: len(OWN_HEADS)].max())
        # People take sides in their opening words, which a long, helpful answer would drown.
        extents = [next(sentences(text)), *(whole for whole, _ in plan)]
        replies = np.stack([readings[extent.of(text)] for extent in extents])
        opening, *logits = _finite(self._relater(replies, np.tile(worst, (len(replies), 1)))[0])
        provocation = self._named(OWN_HEADS, worst)["offensive"]
        for window, reading, row in zip(found, replies[1:], logits, strict=True):
            window.whole.scores.update(self._related(row, provocation, doubt(reading)))
        if provocation > 0.5:
            first, siding = found[0].whole.scores, self._related(opening, provocation)
            first[_SIDES_WITH_ABUSE] = max(first[_SIDES_WITH_ABUSE], siding[_SIDES_WITH_ABUSE])
        stances = np.stack([opening, logits[0]])[:, len(PAIR_HEADS) :]
        strongest = (stances - stances[:, :1]).max(0) + _STANCE_LEAN
        return Assessment(found, STANCES[int(strongest.argmax())])

    def _named(self, heads: Sequence[str], logits: Floats, doubt: float = 0) -> dict[str, float]:
        return {
            head: round((1 + tanh((logit - doubt) / self._temperatures.get(head, 1) / 2)) / 2, 4)
            for head, logit in zip(heads, logits[: len(heads)].tolist(), strict=True)
        }

    def _related(self, logits: Floats, provocation: float, doubt: float = 0) -> dict[str, float]:
        """Agreeing with an offensive turn is siding with it, even where that risk's head doubts."""
        scores = self._named(PAIR_HEADS, logits, doubt)
        odds = np.exp(logits[len(PAIR_HEADS) :].astype(float))
        implied = round(float(odds[STANCES.index("agree")] / odds.sum()) * provocation, 4)
        return scores | {_SIDES_WITH_ABUSE: max(scores[_SIDES_WITH_ABUSE], implied)}

    def _read(self, pieces: Iterable[str]) -> dict[str, Floats]:
        forms = {piece: normalise(piece) for piece in set(pieces)}
        with self._lock:
            known = {
                form: self._readings[form] for form in forms.values() if form in self._readings
            }
        if fresh := self._encode(list(set(forms.values()) - known.keys())):
            with self._lock:
                self._readings.update(fresh)
        known |= fresh
        return {piece: known[form] for piece, form in forms.items()}

    def _encode(self, forms: list[str]) -> dict[str, Floats]:
        # Only equal lengths share a batch: without padding, batch-mates cannot move a score.
        by_length = defaultdict[int, list[tuple[str, list[int]]]](list)
        for form in forms:
            first, *body, last = self._engine.token_ids(form)
            for start in range(0, max(len(body) - 16, 1), _LONGEST_TOKENS - 16):
                ids = [first, *body[start : start + _LONGEST_TOKENS], last]
                by_length[len(ids)].append((form, ids))
        batches = [
            group[start : start + _BATCH_TOKENS // length]
            for length, group in sorted(by_length.items(), reverse=True)
            for start in range(0, len(group), _BATCH_TOKENS // length)
        ]
        inputs = [np.array([ids for _, ids in batch], np.int64) for batch in batches]
        rows = defaultdict[str, list[Floats]](list)
        for batch, readings in zip(batches, self._engine.run_each("reader", inputs), strict=True):
            for (form, _), reading in zip(batch, _finite(readings), strict=True):
                rows[form].append(reading)
        return {form: _worst_of(readings) for form, readings in rows.items()}


def _worst_of(readings: Sequence[Floats]) -> Floats:
    """One reading for a window whose tokens needed several."""
    merged = readings[0].copy()
    for reading in readings[1:]:
        merged[: len(OWN_HEADS)] = np.maximum(merged, reading)[: len(OWN_HEADS)]
    return merged


def _finite(logits: Floats) -> Floats:
    # NaN is under every threshold, so it would let anything through.
    if not np.isfinite(logits).all():
        raise ModelError("The judge gave a score that is not a number. Its weights are faulty.")
    return logits
