"""Rude sentences and their rewrites, as lists of edits. People's own are trimmed to the point."""

from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from safechat.cae_t5.faithfulness import dangles, negations
from safechat.text.words import model_view, tokenise

# A sentence as the model sees it: its words and marks, each with the space before it.
Pieces = list[str]

_HARMLESS_BELOW, _RUDE_FROM, _SURELY_RUDE_FROM = 0.4, 0.6, 0.75
_MOST_WASTE = 2


class Pair(NamedTuple):
    rude: Pieces
    civil: Pieces


class Edit(NamedTuple):
    start: int
    end: int
    new: Pieces


def pieces(text: str) -> Pieces:
    return [" " * bool(token.gap) + token.text for token in tokenise(" " + model_view(text))]


def bare(piece: str) -> str:
    return piece.strip().replace("'", "")


def bare_words(text: Iterable[str]) -> list[str]:
    return [word for word in map(bare, text) if word[:1].isalnum()]


def edits(pair: Pair) -> list[Edit]:
    before, after = ([*map(bare, side)] for side in pair)
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    return [
        Edit(start, end, pair.civil[new_start:new_end])
        for action, start, end, new_start, new_end in matcher.get_opcodes()
        if action != "equal"
    ]


class Rudeness:
    """A word is as rude as the share of rewrites that do away with it."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._seen, self._removed = Counter[str](), Counter[str]()
        for rude, civil in pairs:
            before = set(bare_words(rude))
            self._seen.update(before)
            self._removed.update(before.difference(bare_words(civil)))
        self._commonest = {word for word, _ in self._seen.most_common(100)}

    def of(self, text: Iterable[str]) -> float:
        """That of its rudest word."""
        shares = ((self._removed[word] + 0.3) / (self._seen[word] + 1) for word in bare_words(text))
        return max(shares, default=0.0)

    def is_sure(self, text: Iterable[str]) -> bool:
        return self.of(text) >= _SURELY_RUDE_FROM

    def is_commonplace(self, text: Iterable[str]) -> bool:
        return self._commonest.issuperset(bare_words(text))

    def trimmed(self, versions: Sequence[Pair]) -> list[Pair]:
        """Of one sentence's rewrites, the two that change least besides the rudeness.

        A free paraphrase would teach the model to invent, and a careless cut to say less.
        """
        ranked = sorted(
            (self._waste(pair), pair) for pair in map(self._trim, versions) if self._sound(pair)
        )
        bar = min(ranked[0][0] + 1, _MOST_WASTE) if ranked else 0
        return [pair for waste, pair in ranked[:2] if waste <= bar]

    def _trim(self, pair: Pair) -> Pair:
        """Undoes corrections of spelling and punctuation, and edits far from any rude word."""
        rude, changes = pair.rude, edits(pair)
        needed = [edit for edit in changes if self.of(rude[edit.start : edit.end]) >= _RUDE_FROM]
        added = {word for edit in changes for word in bare_words(edit.new)}
        moved = added.intersection(bare_words(p for e in changes for p in rude[e.start : e.end]))
        civil = list(rude)
        for start, end, new in reversed(changes):
            old = rude[start:end]
            before, after = ("".join(bare_words(side)) for side in (old, new))
            respelt = SequenceMatcher(None, before, after).ratio() >= 0.8 and not self.is_sure(old)
            apart = all(start - edit.end > 2 or edit.start - end > 2 for edit in needed)
            idle = apart and self.of(old) < _HARMLESS_BELOW and not negations(bare_words(old + new))
            if not (respelt or (idle and moved.isdisjoint(bare_words(old + new)))):
                civil[start:end] = new
        return Pair(rude, civil)

    def _sound(self, pair: Pair) -> bool:
        before, after = map(bare_words, pair)
        return (
            before != after
            and len(after) > 1
            and not self.is_sure(pair.civil)
            and negations(after) >= negations(before)
            and dangles("".join(pair.civil).strip()) <= dangles("".join(pair.rude).strip())
        )

    def _waste(self, pair: Pair) -> int:
        """Harmless words lost, and new words beyond those that stand in for rude ones."""
        before, after = (set(bare_words(side)) - self._commonest for side in pair)
        lost = sum(self.of([word]) < _HARMLESS_BELOW for word in before - after)
        shrunk = len(bare_words(pair.rude)) - len(bare_words(pair.civil))
        return lost + max(len(after - before) - 1, 0) + max(shrunk - 3, 0) // 2


def paired_with(rude: str, rewrite: str) -> Pair:
    """People added and dropped final stops at will; the rephraser should leave them be."""
    return Pair(pieces(rude), pieces(rewrite.rstrip(".!? ") + rude[len(rude.rstrip(".!? ")) :]))
