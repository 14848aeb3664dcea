"""Makes training examples that the corpora lack. Every target is still a sentence someone wrote."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from safechat.cae_t5.pairs import Pair, Pieces, Rudeness, bare, bare_words, edits
from safechat.text.words import STAND_IN

MASK = " <extra_id_0>"  # as a piece

_SHORTHAND = {
    " you": " u",
    " your": " ur",
    " you're": " ur",
    " are": " r",
    " please": " pls",
    " because": " bc",
    " people": " ppl",
    " really": " rly",
    " though": " tho",
}
_ASIDES = (" lol", " lmao", " bro", " dude", " tbh", " ngl", " smh", " omg", " fr", " mate", " imo")
_OPENING = "^"
_STOPS = ".!?"
_LONGEST_JOINED = 36  # pieces
_MARKER_ODDS = 4.0
_RARE = 2e-5  # a word about this frequent can be missing from one side by chance


class Grafts:
    """The edits of real rewrites, run backwards to make any civil sentence rude."""

    def __init__(self, pairs: Iterable[Pair], rudeness: Rudeness) -> None:
        # By the word before, and the civil words that the rude ones take the place of.
        self._rude = defaultdict[tuple[str, ...], list[Pieces]](list)
        self._openers: list[Pieces] = []
        self._closers: list[Pieces] = []
        for pair in pairs:
            for start, end, new in edits(pair):
                old = pair.rude[start:end]
                if len(old) > 5 or not rudeness.is_sure(old):
                    continue
                if bare(old[0]).isalnum():
                    old[0] = " " + old[0].strip()
                if not new and not start:
                    self._openers.append(old)
                elif not new and not bare_words(pair.rude[end:]):
                    self._closers.append(old)
                elif len(new) <= 3 and len(old) <= len(new) + 2:
                    if new and rudeness.is_commonplace(new):
                        if not start:
                            continue  # it would teach the model to make up a subject
                        # It is not a milder word but a repair, which fits only the same frame.
                        after = pair.rude[end : end + 1] or ["."]
                        old, new = old + after, new + after
                    before = bare(pair.rude[start - 1]) if start else _OPENING
                    self._rude[before, *map(bare, new)].append(old)

    def roughen(self, text: Pieces, rng: random.Random) -> Pieces:
        keys = [_OPENING, *map(bare, text)]
        # Mostly a swap: it is harder to learn than a cut, and people's rewrites have fewer.
        for sizes, chance in (((1, 2, 3), 0.8), ((0,), 0.55)):
            sites = [
                (at, size, self._rude[key])
                for size in sizes
                for at in range(len(text) - size + bool(size))
                if (key := tuple(keys[at : at + size + 1])) in self._rude
                and (size or keys[at + 1].isalnum())
            ]
            if sites and rng.random() < chance:
                at, size, options = rng.choices(sites, [len(site[2]) ** 0.5 for site in sites])[0]
                return text[:at] + rng.choice(options) + text[at + size :]
        if self._openers and rng.random() < 0.35:
            return rng.choice(self._openers) + text
        end = len(_unstopped(text))
        return text[:end] + rng.choice(self._closers or [[]]) + text[end:]


def as_chat(pair: Pair, other: Pieces, rng: random.Random) -> Pair:
    """Now and then runs `other` on to the sentence, and types both sides as people do in chat."""
    if rng.random() < 0.1 and len(pair.rude) + len(other) <= _LONGEST_JOINED:
        joint, first = rng.choice(([], [","], [","], [" and"], [" but"], ["."])), rng.random() < 0.5
        halves = ((side, other) if first else (other, side) for side in pair)
        pair = Pair(*(_unstopped(left) + joint + right for left, right in halves))
    if rng.random() < 0.3:
        pair = Pair(*map(_unstopped, pair))
    if rng.random() < 0.08:
        pair = Pair(*([_SHORTHAND.get(piece, piece) for piece in side] for side in pair))
    if rng.random() < 0.15:
        pair = Pair(*([p.replace("'", "") for p in side if p not in ",'"] for side in pair))
    if rng.random() < 0.06:
        aside, first = [rng.choice(_ASIDES)], rng.random() < 0.5
        pair = Pair(*(aside + side if first else _unstopped(side) + aside for side in pair))
    if rng.random() < 0.05 and (long := [p for p in pair.civil if len(p) > 6 and p in pair.rude]):
        hidden = rng.choice(long)  # as a mention, a link or inline code is
        pair = Pair(*([f" {STAND_IN}" if p == hidden else p for p in side] for side in pair))
    if rng.random() < 0.1:
        kept = set(pair.civil)
        pair = Pair([p if p in kept else _misspelt(p, rng) for p in pair.rude], pair.civil)
    return pair


def botched(pair: Pair, other: Pieces, rng: random.Random) -> tuple[Pieces, int | None]:
    """The civil side, half of the time with words missing or a wrong one, and where that shows."""
    text, source = pair.civil, set(pair.rude)
    places = [at for at, piece in enumerate(text) if bare(piece).isalnum()]
    if len(places) < 3 or rng.random() < 0.5:
        return text, None
    # As a careless rewrite would: mostly where the rudeness was, at the end, or in a long word.
    weights = [
        min(len(text[at]), 6) * (8 if text[at] not in source else 2 if at == places[-1] else 1)
        for at in places
    ]
    start = rng.choices(places, weights)[0]
    end = min(start + rng.choice((1, 1, 1, 1, 2, 2, 3)), places[-1] + 1)
    strays = bare_words(other)
    wrong = [" " + rng.choice(strays)] if strays and rng.random() < 0.25 else []
    return text[:start] + wrong + text[end:], start


class Markers:
    """The words that give each of two corpora away.

    Under plain noise the rest of a sentence shows its attribute, and the control code is ignored.
    """

    def __init__(self, sides: Sequence[Sequence[Pieces]]) -> None:
        self._counts = [Counter(bare(piece) for text in side for piece in text) for side in sides]
        self._words: list[set[str]] = []
        self._uses: list[dict[str, list[str]]] = []  # by the word before
        for side, own, other in zip(sides, self._counts, self._counts[::-1], strict=True):
            bar, chance = _MARKER_ODDS * own.total() / other.total(), 1 + _RARE * other.total()
            marked = {w for w in own if w[:1].isalpha() and own[w] >= bar * (other[w] + chance)}
            uses = defaultdict[str, list[str]](list)
            for before, piece in (pair for text in side for pair in pairwise([_OPENING, *text])):
                if bare(piece) in marked:
                    uses[bare(before)].append(" " + piece.strip())
            self._words.append(marked)
            self._uses.append(dict(uses))

    def hide(self, text: Pieces, code: int, rng: random.Random) -> Pieces:
        """Masks its markers, or if it has none, a place where the other side would have one."""
        hidden = [MASK if bare(piece) in self._words[code] else piece for piece in text]
        if hidden == text:
            uses, counts = self._uses[1 - code], self._counts[1 - code]
            odds = [len(uses.get(w, ())) / (counts[w] + 10) + 0.01 for w in map(bare, text)]
            at = rng.choices(range(len(text) + 1), [0.03, *odds])[0]
            replaces = bool(bare_words(text[at : at + 1])) and rng.random() < 0.5
            hidden[at : at + replaces] = [MASK]
        return hidden

    def swap(self, text: Pieces, code: int, rng: random.Random) -> Pieces:
        """Puts there what the other side says after the same word, if it ever does."""
        uses, hidden = self._uses[1 - code], self.hide(text, code, rng)
        return [
            rng.choice(uses.get(bare(before), [MASK])) if piece == MASK else piece
            for before, piece in pairwise([_OPENING, *hidden])
        ]


def _unstopped(text: Pieces) -> Pieces:
    end = len(text)
    while end and text[end - 1].strip() in _STOPS:
        end -= 1
    return text[:end]


def _misspelt(piece: str, rng: random.Random) -> str:
    if len(piece) < 5:
        return piece
    at = rng.randrange(2, len(piece) - 1)
    return piece[:at] + rng.choice(("", "*", "*", piece[at] * 2, piece[at] * 4)) + piece[at + 1 :]
