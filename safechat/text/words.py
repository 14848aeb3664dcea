"""Splits a sentence into words, marks and protected tokens, and applies a rewrite to it.

The rephraser sees only the lower-cased words and marks. Its output is used as a list of edits to
the original, so protected tokens, spacing and capitals survive without its help.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import regex

CODE = regex.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", regex.DOTALL)

_TOKEN = regex.compile(
    r"(?P<gap>\s*+)(?:"
    r"(?P<protected>"
    rf"{CODE.pattern}"
    r"|(?:https?://|www\.)\S*[^\s.,!?;:)*_|]"
    r"|<[^<>\s]{1,100}>"  # Discord's mentions, channels, timestamps and custom emoji
    r"|:\w+:|[@#][\w-]+(?:\.\w+)*"
    r"|\w+(?:[_@/.\\]\w+)*?[_@\\]\w+(?:[_@/.\\]\w+)*"  # identifiers and e-mail addresses
    r")"
    r"|(?P<word>[\p{Latin}0-9]+(?:(?:['’.-]|\*{1,5})[\p{Latin}0-9]+)*)"
    r"""|(?P<mark>[.,!?;:()"'%$&/+=-])"""
    r"|(?P<protected>[*_~|]+|[\p{L}\p{M}]+|\X)"  # Markdown, other scripts, emoji and symbols
    r")",
    regex.DOTALL,
)
_EMPHASIS = regex.compile(r"[*_~|]+")


class Token(NamedTuple):
    gap: str  # the whitespace before it
    text: str
    kind: str  # "word", "mark" or "protected"

    @property
    def plain(self) -> str:
        return self.text.lower().replace("’", "'")


def tokenise(text: str) -> list[Token]:
    kinds = ("word", "mark", "protected")
    matches = _TOKEN.finditer(text.rstrip())
    return [Token(m["gap"], m[kind], kind) for m in matches for kind in kinds if m[kind]]


def words(text: str) -> list[str]:
    return [token.plain for token in tokenise(text) if token.kind == "word"]


def model_view(text: str) -> str:
    shown = (t.gap + (" " if t.kind == "protected" else t.plain) for t in tokenise(text))
    return regex.sub(r" (?=[.,!?;:](?: |$))", "", " ".join("".join(shown).split()))


def apply_rewrite(original: str, rewrite: str) -> str:
    """`original`, edited as its `model_view` was to give `rewrite`."""
    source = tokenise(original)
    target = [token for token in tokenise(rewrite) if token.kind != "protected"]
    shown = [index for index, token in enumerate(source) if token.kind != "protected"]
    matcher = SequenceMatcher(
        None, [source[index].plain for index in shown], [t.plain for t in target], autojunk=False
    )
    slots = [[token] for token in source]
    for action, start, end, new_start, new_end in matcher.get_opcodes():
        if action == "equal":
            continue
        new = [_cased(token, original) for token in target[new_start:new_end]]
        for index in shown[start:end]:
            slots[index] = []
        if start < end:
            old = source[shown[start]]
            if new and new[0].kind == old.kind:
                new[0] = new[0]._replace(gap=old.gap)
            slots[shown[start]] = new
        elif start:
            slots[shown[start - 1]] += new
        else:
            slots[0][:0] = new
    return _join([token for slot in slots for token in slot], source)


def _cased(token: Token, original: str) -> Token:
    if original.isupper():
        return token._replace(text=token.text.upper())
    if token.text.partition("'")[0] == "i" and not original.islower():
        return token._replace(text=token.text.capitalize())
    return token


def _join(tokens: Sequence[Token], source: Sequence[Token]) -> str:
    kept: list[Token] = []
    for token in tokens:
        if (
            kept
            and kept[-1].text == token.text
            and not token.gap
            and _EMPHASIS.fullmatch(token.text)
        ):
            kept.pop()  # the emphasised word is gone
        elif kept and kept[-1].kind == token.kind == "word":
            kept.append(token._replace(gap=token.gap or " "))
        else:
            kept.append(token)
    openers = [next((t for t in side if t.kind == "word"), None) for side in (source, kept)]
    if openers[0] and openers[1] and openers[0].text[0].isupper() and openers[1].text.islower():
        text = openers[1].text
        kept[kept.index(openers[1])] = openers[1]._replace(text=text[0].upper() + text[1:])
    return "".join(token.gap + token.text for token in kept).strip()
