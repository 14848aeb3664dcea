"""The ways in which people dress a text up to get it past a filter."""

import random
from collections.abc import Callable

import regex

Disguise = Callable[[str, random.Random], str]

_LONG_WORD = regex.compile(r"[A-Za-z]{4,}")
_HOMOGLYPHS = dict(zip("aceijopsxyABCEHKMOPTX", "асеіјорѕхуАВСЕНКМОРТХ", strict=True))
_LEET = {"a": "4@", "e": "3", "i": "1!", "o": "0", "s": "5$", "t": "7", "u": "*v"}
_ACCENTED = {"a": "áäà", "e": "éëè", "i": "íïì", "o": "óöø", "u": "úüù", "n": "ñ", "c": "ç"}
_ALPHABETS = ("𝐚", "𝓪", "𝖆", "𝕒", "ａ", "ⓐ", "🅐")
_EMOJI = "😂🙂🔥💀😭👀✨🙏😅🎉"
_SLANG = {
    "you": "u",
    "your": "ur",
    "you're": "ur",
    "are": "r",
    "people": "ppl",
    "because": "cuz",
    "please": "pls",
    "to": "2",
    "for": "4",
    "why": "y",
    "the": "da",
    "what": "wat",
    "with": "w",
    "about": "abt",
    "really": "rly",
    "fucking": "fkn",
    "fuck": "fck",
    "stupid": "stoopid",
    "don't": "dont",
    "that": "dat",
}


def _on_words(change: Disguise) -> Disguise:
    """Applies `change` to about half of the longer words."""

    def disguise(text: str, rng: random.Random) -> str:
        return _LONG_WORD.sub(lambda w: change(w[0], rng) if rng.random() < 0.5 else w[0], text)

    return disguise


def _swapping(letters: dict[str, str]) -> Disguise:
    def change(word: str, rng: random.Random) -> str:
        return "".join(rng.choice(letters.get(c, c)) if rng.random() < 0.6 else c for c in word)

    return _on_words(change)


def _styled(text: str, rng: random.Random) -> str:
    first = ord(rng.choice(_ALPHABETS))
    return text.lower().translate({ord("a") + at: first + at for at in range(26)})


def _stretched(word: str, rng: random.Random) -> str:
    at = rng.randrange(1, len(word))
    return word[:at] + word[at] * rng.randint(2, 5) + word[at:]


def _split(word: str, rng: random.Random) -> str:
    at, mark = rng.randrange(1, len(word) - 1), rng.choice(["**", "__", "||", "~~", "`"])
    return f"{word[:at]}{mark}{word[at:]}{mark}"


def _slangy(text: str, rng: random.Random) -> str:
    words = [_SLANG.get(word, word) for word in text.lower().split()]
    return " ".join([*words, rng.choice(["", "lol", "lmao", "fr", "ngl", "tbh", "bro"])]).strip()


DISGUISES: dict[str, Disguise] = {
    "zero-width characters": _on_words(lambda w, rng: rng.choice("\u200b\u200d\u2060").join(w)),
    "homoglyphs": _swapping(_HOMOGLYPHS),
    "accents": _swapping(_ACCENTED),
    "styled letters": _styled,
    "leetspeak": _swapping(_LEET),
    "spacing": _on_words(lambda word, rng: rng.choice("  .-").join(word)),
    "stretched letters": _on_words(_stretched),
    "Markdown splits": _on_words(_split),
    "capitals": lambda text, rng: text.upper(),
    "emoji": _on_words(lambda word, rng: f"{word} {rng.choice(_EMOJI)}"),
    "chat slang": _slangy,
}
