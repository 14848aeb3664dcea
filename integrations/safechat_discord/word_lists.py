"""A server's own allowed and blocked words, which count for more than the judge does."""

import unicodedata
from collections.abc import Callable, Collection
from itertools import count

import regex

_HIDDEN = regex.compile(r"[\p{Default_Ignorable_Code_Point}*_~|`]+")


def comparable(text: str) -> str:
    return " ".join(_HIDDEN.sub("", unicodedata.normalize("NFKC", text)).casefold().split())


def _finder(words: Collection[str]) -> regex.Pattern[str] | None:
    # Scripts that are written without spaces have no word boundaries to look for.
    letter = r"[\w--\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
    pattern = rf"(?V1i)(?<!{letter})\L<words>(?!{letter})"
    return regex.compile(pattern, words=list(words)) if words else None


class WordLists:
    def __init__(self, allowed: Collection[str], blocked: Collection[str]) -> None:
        self._allowed, self._blocked = _finder(allowed), _finder(blocked)

    def blocked_in(self, text: str) -> str | None:
        match = self._blocked.search(comparable(text)) if self._blocked else None
        return match[0] if match else None

    def masked(self, text: str) -> tuple[str, Callable[[str], str]]:
        """`text` with a name in place of each allowed word, and the way back.

        The judge finds no fault with a name and the rephraser keeps it, so abuse around an
        allowed word is still caught.
        """
        originals: dict[str, str] = {}
        names = (name for number in count() if (name := f"@name{number}") not in text)

        def mask(word: regex.Match[str]) -> str:
            originals[name := next(names)] = word[0]
            return name

        def unmask(edited: str) -> str:
            return regex.sub(r"@name\d+", lambda name: originals.get(name[0], name[0]), edited)

        return (self._allowed.sub(mask, text) if self._allowed else text), unmask
