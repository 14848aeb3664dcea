"""Splits a sentence into words, marks and protected tokens, and applies a rewrite to it.

The rephraser sees only the lower-cased words and marks. Its output is used as a list of edits to
the original, so protected tokens, spacing and capitals survive without its help.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

import regex

CODE = regex.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", regex.DOTALL)

STAND_IN = "x"  # what the rephraser sees of a protected token that serves as a noun

_GRAPHEME = r"\p{Regional_Indicator}+|\X"  # \X alone is quadratic on a run of flag letters
_TOKEN = regex.compile(
    r"(?P<gap>\s*+)(?:"
    r"(?P<symbol>"
    r"<a?:\w+:\d+>|:\w+:"  # named emoji
    r"|(?<!\S)(?:[:;=]['-]?[()DPp/|]+|</?3+|[xX]D+)(?!\w)"  # emoticons
    r"|\]\([^\s()]{1,2000}\)"  # what follows a link's label
    r"|(?:^[-+]|^-?#+)(?=\s)"  # a bullet or a heading
    r")"
    r"|(?P<noun>"
    rf"{CODE.pattern}"
    r"|(?:https?://|www\.)\S*[^\s.,!?;:)*_|]"
    r"|<[^<>\s]{1,100}>"  # Discord's mentions, channels and timestamps
    r"|[@#][\w-]+(?:\.\w+)*"
    r"|(?<!\S)(?:--?[a-z][\w-]*|[~.]{0,2}/\w[\w/-]*(?:\.\w+)*|[ru]/\w+)"  # flags and paths
    r"|[^\W_]+(?:[/.]\w+)*?[_@\\]+[^\W_]\w*(?:[@/.\\]\w+)*"  # identifiers and e-mail addresses
    r")"
    r"|(?P<word>[\p{Latin}0-9]+(?:(?:['’.-]|\*{1,5}|[\p{DI}\p{M}]+)[\p{Latin}0-9]+)*"
    r"(?:(?=\*\*)(?<!\*\S[^*]{0,300})\*{2,6})?)"  # stars that blank letters out, and close nothing
    r"""|(?P<mark>(?P<one>[.,!?;:()"'%$&/+=-])(?:(?P=one){3,})?)"""
    rf"|(?P<symbol>[*_~|]+|[\p{{L}}\p{{M}}]+|{_GRAPHEME})"  # Markdown, other scripts, and the rest
    r")",
    regex.DOTALL,
)
_EMPHASIS = regex.compile(r"[*_~|]+")
_NOT_IN_T5 = regex.compile(r"[^\x00-\x7fàáâäçèéêîóôöùûüßășțşţ]")
_UNIT = regex.compile(rf"\w+(?:['’]\w+)*|\s+|{_GRAPHEME}")


class Token(NamedTuple):
    gap: str  # the whitespace before it
    text: str
    kind: str  # "word" or "mark"; or, of the protected, "noun" or "symbol"

    @property
    def plain(self) -> str:
        """As the rephraser sees it."""
        if self.kind == "noun":
            return STAND_IN
        if self.kind == "mark":
            return self.text[0]  # T5 loses count in a long run of them
        lower = self.text.lower().replace("’", "'")
        return lower if lower.isascii() else _NOT_IN_T5.sub(_nearest_letter, lower)

    @property
    def protected(self) -> bool:
        return self.kind in ("noun", "symbol")


def tokenise(text: str) -> list[Token]:
    kinds = ("word", "mark", "noun", "symbol")
    matches = _TOKEN.finditer(text.rstrip())
    return [Token(m["gap"], m[kind], kind) for m in matches for kind in kinds if m[kind]]


def words(text: str) -> list[str]:
    return [token.plain for token in tokenise(text) if token.kind == "word"]


def model_view(text: str) -> str:
    padding = {"noun": f" {STAND_IN} ", "symbol": " "}
    shown = (token.gap + padding.get(token.kind, token.plain) for token in tokenise(text))
    return regex.sub(r" (?=[.,!?;:](?: |$))", "", " ".join("".join(shown).split()))


def apply_rewrite(original: str, rewrite: str) -> str:
    """`original`, edited as its `model_view` was to give `rewrite`."""
    source = tokenise(original)
    target = [token for token in tokenise(rewrite) if not token.protected]
    shown = [index for index, token in enumerate(source) if token.kind != "symbol"]
    matcher = SequenceMatcher(
        None, [source[index].plain for index in shown], [t.plain for t in target], autojunk=False
    )
    slots = [[token] for token in source]
    for action, start, end, new_start, new_end in matcher.get_opcodes():
        if action == "equal":
            continue
        new = [_cased(t, original) for t in target[new_start:new_end] if t.text != STAND_IN]
        replaced = [index for index in shown[start:end] if not source[index].protected]
        for index in replaced:
            slots[index] = [source[index]._replace(text="")]
        if replaced and new:
            old = source[replaced[0]]
            if new[0].kind == old.kind:
                new[0] = new[0]._replace(gap=old.gap)
            slots[replaced[0]] = new
        elif start:
            slots[shown[start - 1]] += new
        elif shown and new:  # after any bullet or emphasis that opens the sentence
            first = source[shown[0]]
            slots[shown[0]] = [new[0]._replace(gap=first.gap), *new[1:], _lowered(first)]
    return _join([token for slot in slots for token in slot], source)


def changes(original: str, rewrite: str) -> Iterator[tuple[int, int, str]]:
    """What takes the place of each `original[start:end]`, in whole words."""
    old, new = (_UNIT.findall(text) for text in (original, rewrite))
    offsets = [0, *accumulate(map(len, old))]
    matcher = SequenceMatcher(str.isspace, old, new, autojunk=False)
    for action, start, end, new_start, new_end in matcher.get_opcodes():
        if action != "equal":
            yield offsets[start], offsets[end], "".join(new[new_start:new_end])


def _nearest_letter(letter: regex.Match[str]) -> str:
    base = unicodedata.normalize("NFKD", letter[0]).encode("ascii", "ignore").decode()
    return base or "e" * letter[0].isalpha()


def _cased(token: Token, original: str) -> Token:
    if original.isupper():
        return token._replace(text=token.text.upper())
    if _is_i(token) and not original.islower():
        return token._replace(text=token.text.capitalize())
    return token


def _lowered(opener: Token) -> Token:
    """For a token that no longer opens the sentence."""
    plain = opener.kind == "word" and opener.text.istitle() and not _is_i(opener)
    return opener._replace(gap=" ", text=opener.text.lower() if plain else opener.text)


def _is_i(token: Token) -> bool:
    return token.plain.partition("'")[0] == "i"


def _join(tokens: Sequence[Token], source: Sequence[Token]) -> str:
    """A token with no text is one that was cut."""
    kept: list[Token] = []
    cut: Token | None = None
    for token in tokens:
        if not token.text:
            cut = cut or token
            continue
        if cut and cut.kind == "word" and token.kind in ("word", "noun"):
            token = token._replace(gap=cut.gap)  # none after an opening quote or emphasis
        if cut and kept and kept[-1].text == token.text and _EMPHASIS.fullmatch(token.text):
            kept.pop()  # the emphasised words are gone
        elif kept and {kept[-1].kind, token.kind} <= ({"word", "noun"} if cut else {"word"}):
            kept.append(token._replace(gap=token.gap or " "))
        else:
            kept.append(token)
        cut = None
    openers = [next((t for t in side if t.kind == "word"), None) for side in (source, kept)]
    if openers[0] and openers[1] and openers[0].text[0].isupper() and openers[1].text.islower():
        text = openers[1].text
        kept[kept.index(openers[1])] = openers[1]._replace(text=text[0].upper() + text[1:])
    return "".join(token.gap + token.text for token in kept).strip()
