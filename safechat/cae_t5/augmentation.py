"""Makes training examples that the corpora lack. Every target is still a sentence someone wrote."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from safechat.cae_t5.pairs import Pair, Pieces, Rudeness, bare, bare_words, edits
from safechat.text.words import STAND_IN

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
    if rng.random() < 0.2 and len(pair.rude) + len(other) <= _LONGEST_JOINED:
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
    """The words that give each of two corpora away."""

    def __init__(self, sides: Sequence[Sequence[Pieces]]) -> None:
        counts = [Counter(word for text in side for word in bare_words(text)) for side in sides]
        self._uses = []
        for own, other in (counts, counts[::-1]):
            bar = _MARKER_ODDS * own.total() / other.total()
            self._uses.append(
                [word for word in own.elements() if own[word] >= bar * (other[word] + 2)]
            )
        self._words = [set(uses) for uses in self._uses]

    def swap(self, text: Pieces, code: int, rng: random.Random) -> Pieces:
        """Noise that only the control code can undo: markers of the other side in place of its own.

        Under plain noise the rest of a sentence gives its attribute away, and the code is ignored.
        """

        def foreign() -> Pieces:
            return [" " + rng.choice(uses)] if (uses := self._uses[1 - code]) else []

        own = [at for at, piece in enumerate(text) if bare(piece) in self._words[code]]
        noised = list(text)
        for at in reversed(rng.sample(own, 1) if len(own) > 3 else own):
            noised[at : at + 1] = foreign()
        if not own:
            at = rng.randrange(len(_unstopped(text)) + 1)
            noised[at : at + (rng.random() < 0.4)] = foreign()
        return noised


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
