"""Whether a rewrite still says what its author said. Civility is the judge's question."""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

import regex

from safechat.text.words import model_view, words

_FUNCTION_WORDS = 110  # about this many of a language's commonest words carry no content
_NEGATION = regex.compile(
    r"no|not|never|nobody|nothing|none|nor|neither|nowhere|without|cannot|\w+n't"
    r"|(?:do|does|did|is|are|was|were|ca|wo|could|would|should|has|have|had|ai)nt"
)
_BROKEN = regex.compile(
    r"\b(?:an?|the|your|my|such|and|or|but)(?:[.,!?]|$)|\b(\w+) \1\b|,\s*[,.!?]|^[,.!?;:]",
    regex.IGNORECASE,
)

# "You are a huge" and then a word: whatever comes next is what the person is being called.
_CALLING = regex.compile(r"(?:\b(?:is|are|was|were|ur|youre)|'re|'s) (?:such )?(an? \w+)(?= \w)")

# Given words, returns those of them that are rude by themselves.
RudeWords = Callable[[Sequence[str]], set[str]]


class Faithfulness:
    def __init__(self, vocabulary: Sequence[str], rude_words: RudeWords) -> None:
        self._known = frozenset(vocabulary)
        self._function_words = frozenset(vocabulary[:_FUNCTION_WORDS])
        self._rude_words = rude_words

    def substance(self, text: str) -> set[str]:
        """The words that say something, rudeness aside."""
        content = sorted(set(words(text)) - self._function_words)
        return set(content) - self._rude_words(content)

    def knows_language(self, text: str) -> bool:
        if len(regex.findall(r"[^\P{L}\p{Latin}]", text)) > len(regex.findall(r"\p{Latin}", text)):
            return False
        spelt = [word for word in words(text) if not word[0].isdigit()]
        known = [word for word in spelt if word in self._known]
        strange = [word for word in spelt if word not in self._known]
        if any(len(word) > 2 for word in self._function_words.intersection(known)):
            return 2 * len(known) >= len(set(strange) - self._rude_words(strange))
        return len(known) >= 2 * len(set(strange) - self._rude_words(strange)) and bool(known)

    def holds(self, original: str, rewrite: str) -> bool:
        before, after = words(original), words(rewrite)
        if not after or _numbers(before) != _numbers(after):
            return False
        if dangles(rewrite) > dangles(original):
            return False
        ending = " ".join(after[-2:])
        if ending in _CALLING.findall(model_view(original)):
            return False  # with only the noun cut off, an insult can turn into praise
        lost: set[str] = set()
        for action, *cut in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
            old, new = before[cut[0] : cut[1]], after[cut[2] : cut[3]]
            if action != "equal" and not self._fair_swap(old, new):
                return False
            lost.update(old if action != "equal" else ())
        substance = self.substance(original)
        lost = (lost & substance) - set(after)
        if substance and (len(lost) > 2 or lost == substance):
            return False
        return negations(after) >= negations(before)

    def _fair_swap(self, old: list[str], new: list[str]) -> bool:
        """New content may only stand in for old, in plain words and at about the same length."""
        content = [word for word in new if word not in self._function_words]
        replaced = [word for word in old if word not in self._function_words]
        if not self._known.issuperset(new) or len(content) > min(2 * len(replaced), 3):
            return False
        return bool(replaced) or negations(new) == negations(old)


def _numbers(text: Sequence[str]) -> list[str]:
    return [word for word in text if word[0].isdigit()]


def negations(text: Sequence[str]) -> int:
    return sum(bool(_NEGATION.fullmatch(word)) for word in text)


def dangles(text: str) -> int:
    return len(_BROKEN.findall(text))
