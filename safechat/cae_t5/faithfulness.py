"""Whether a rewrite still says what its author said. Civility is the judge's question."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Literal

import pycld2
import regex

from safechat.cae_t5.config import CaeT5Config
from safechat.text.sentences import sentences
from safechat.text.words import model_view, tokenise, words

Fault = Literal["broken", "figures", "names", "reversed", "added", "lost"]

_FUNCTION_WORDS = 110  # about this many of a language's commonest words carry no content
_FEW_WORDS = 30
_MOST_LOST = 2.0  # words that were not to blame

_NEGATION = regex.compile(
    r"no|not|never|nobody|nothing|none|nor|neither|nowhere|without|cannot|\w+n't"
    r"|(?:do|does|did|is|are|was|were|ca|wo|could|would|should|has|have|had|ai)nt"
)
_PRAISE = regex.compile(
    r"good|great|best|nice|fine|love[sd]?|smart|clever|wise|brilliant|right|true|amazing|awesome"
    r"|perfect|beautiful|excellent|wonderful|happy|honest|friend|thanks?"
)
_COUNT = regex.compile(r"two|three|four|five|six|seven|eight|nine|ten|hundred|thousand|[mb]illion")
_FIGURE = regex.compile(r"(?<!\w)[$€£+-]?\d+(?:[.,:/-]\d+)*(?:%|\w*)")
_MARK = regex.compile(r"\p{P}")
_BROKEN = regex.compile(
    r"\b(?:an?|the|your|my|such|and|or|but)(?:[.,!?]|$)|\b(\w+) \1\b|,\s*[,.!?]|^[,.!?;:]"
    r"""|\[\s*\]|\(\s*\)|"\s*"|\b(?:an?|the) (?:an?|the|of|and|is|to|for)\b"""
    r"|\b(\w+(?: \w+)?)(?:,| and| or) \2\b",  # two insults that became the same civil word
    regex.IGNORECASE,
)
# "You are a huge" and then a word: whatever comes next is what the person is being called.
_CALLING = regex.compile(r"(?:\b(?:is|are|was|were|ur|youre)|'re|'s) (?:such )?(an? \w+)(?= \w)")


class Faithfulness:
    def __init__(self, config: CaeT5Config, is_rude: Callable[[str], bool]) -> None:
        vocabulary = list(map(_spelling, config.vocabulary.split()))
        self._known = frozenset(vocabulary)
        self._function_words = frozenset(vocabulary[:_FUNCTION_WORDS])
        self._language = _language(vocabulary[:1000])
        self._names = frozenset(config.names.split())
        self._is_rude = is_rude  # of a word by itself

    def has_substance(self, text: str, insult: Collection[str] = ()) -> bool:
        """Whether any word says something, aside from rudeness and the words of an `insult`."""
        excused = self._known.intersection(insult) - self._names - _capitalised(text)
        content = (word for word in self._content(spellings(text)) if word not in excused)
        return not all(map(self._is_rude, content))

    def makes_a_point(self, text: str) -> bool:
        """Whether it has substance besides names, or words so rare that they may be names."""
        plain = self._known.intersection(spellings(text)) - self._names - _capitalised(text)
        return not all(map(self._is_rude, self._content(sorted(plain))))

    def knows_language(self, text: str) -> bool:
        if len(regex.findall(r"[^\P{L}\p{Latin}]", text)) > len(regex.findall(r"\p{Latin}", text)):
            return False
        spelt = [
            word for at in sentences(text) for word in spellings(at.of(text)) if word.isalpha()
        ]
        known = [word for word in spelt if word in self._known]
        strange = {word for word in spelt if word not in self._known}
        # Languages share many short words, so only a longer common one is good evidence.
        if any(len(word) > 2 for word in self._function_words.intersection(known)):
            allowed = 2 * len(known)
        elif _language(spelt) in (None, self._language):
            allowed = len(known) // 2
        else:
            return False
        if len(strange) <= allowed:
            return True
        # Civil text taught it no swearing, so a few strange words may be only that.
        return len(strange) <= _FEW_WORDS and sum(not self._is_rude(w) for w in strange) <= allowed

    def fault(self, original: str, rewrite: str, blame: Mapping[str, float]) -> Fault | None:
        """`blame` is how sure the rephraser is that each word of the original had to go."""
        before, after = spellings(original), spellings(rewrite)
        gone, new = Counter(before) - Counter(after), Counter(after) - Counter(before)
        if (
            not after
            or (len(after) == 1 and len(before) > 2 and after[0] != before[0])  # a stray word
            or dangles(rewrite) > dangles(original)
            or _unpaired(rewrite) != _unpaired(original)
            or len(_MARK.findall(rewrite)) > len(_MARK.findall(original)) + 2
        ):
            return "broken"
        if _FIGURE.findall(original) != _FIGURE.findall(rewrite) or any(map(_COUNT.fullmatch, new)):
            return "figures"
        dropped_names = (self._names | _capitalised(original)).intersection(gone).difference(after)
        if not self._names.isdisjoint(new) or not all(map(self._is_rude, dropped_names)):
            return "names"
        if self._reverses(original, before, after):
            return "reversed"
        if not self._known.issuperset(new) or len(self._content(new)) > min(2 * gone.total(), 3):
            return "added"
        lost = self._lost(before, after, blame)
        if sum(lost.values()) > _MOST_LOST or (lost and not self.has_substance(rewrite)):
            return "lost"
        return None

    def drift(self, original: str, rewrite: str, blame: Mapping[str, float]) -> float:
        """About how many words changed that did not have to."""
        before, after = spellings(original), spellings(rewrite)
        gone, new = Counter(before) - Counter(after), Counter(after) - Counter(before)
        spare = sum(
            1 - blame.get(word, 0) for word in gone.elements() if word in self._function_words
        )
        return sum(self._lost(before, after, blame).values()) + 0.5 * spare + 0.25 * new.total()

    def _lost(
        self, before: list[str], after: list[str], blame: Mapping[str, float]
    ) -> dict[str, float]:
        missing = self._content(set(before).difference(after))
        return {word: 1 - blame.get(word, 0) / 2 for word in missing if not self._is_rude(word)}

    def _reverses(self, original: str, before: list[str], after: list[str]) -> bool:
        if " ".join(after[-2:]) in _CALLING.findall(model_view(original)):
            return True  # with only the noun cut off, an insult can turn into praise
        for action, *cut in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
            old, new = before[cut[0] : cut[1]], after[cut[2] : cut[3]]
            denied = negations(new) > negations(old)
            fresh = self._content(word for word in new if word not in before)
            praised = any(_PRAISE.fullmatch(word) for word in new if word not in before)
            if action != "equal" and (
                praised > denied or (denied and not (old and (fresh or praised)))
            ):
                return True
        return negations(after) < negations(before)

    def _content(self, text: Iterable[str]) -> list[str]:
        return [word for word in text if word not in self._function_words]


def negations(text: Sequence[str]) -> int:
    return sum(bool(_NEGATION.fullmatch(word)) for word in text)


def dangles(text: str) -> int:
    return len(_BROKEN.findall(text))


def _language(text: Sequence[str]) -> str | None:
    reliable, _, guesses = pycld2.detect(" ".join(text), isPlainText=True)
    return guesses[0][1] if reliable else None


def _spelling(word: str) -> str:
    return word.replace("'", "")


def spellings(text: str) -> list[str]:
    """Its words, without the apostrophes that people type or leave out at will."""
    return list(map(_spelling, words(text)))


def _capitalised(text: str) -> set[str]:
    """Inner words with a capital, unless the writer gives one to most."""
    inner = [token for token in tokenise(text) if token.kind == "word"][1:]
    found = [
        t.plain
        for t in inner
        if t.text[0].isupper() and not t.text.isupper() and t.plain[:2] != "i'"
    ]
    return set(map(_spelling, found)) if len(found) <= max(len(inner) // 2, 1) else set()


def _unpaired(text: str) -> int:
    return text.count('"') % 2 + abs(text.count("(") - text.count(")"))
