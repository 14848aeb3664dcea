"""Tells code and JSON from prose. An edit that is harmless in a sentence can break a program."""

import regex

from safechat.text.sentences import Extent
from safechat.text.words import CODE

_JSON = regex.compile(r"""\s*(?:\{\s*["'].*\}|\[\s*(?:["'{\[]|\d+\s*,).*\])\s*""", regex.DOTALL)
_LINE_OF_CODE = regex.compile(
    r"""^\s*(?://|/\*|#!|--\s|\$\s|<[a-z!][^<>]*>.*</)"""  # a comment, a prompt or markup
    r"""|\w\((?:["']|\w*\)\s*[:;{]|\))"""  # a call or a definition
    r"""|^\s*(?:\w+\s+)?[\w.\[\]]+\s*[+:-]?=\s*\S"""  # an assignment
    r"""|"\w+"\s*:\s*["\[{\d]"""  # a JSON member
    r"""|\S\s{2,}#\s|[{}]\s*$|\);\s*$|^(?:\t| {4})\s*\w"""
)


def touches_code(text: str, sentence: Extent) -> bool:
    """Inline code that lies wholly inside `sentence` does not count: it is protected there."""
    if _JSON.fullmatch(text):
        return True
    for block in CODE.finditer(text):
        overlaps = block.start() < sentence.end and sentence.start < block.end()
        inside = sentence.start <= block.start() and block.end() <= sentence.end
        if overlaps and (not inside or block[0].startswith("```")):
            return True
    start, end = text.rfind("\n", 0, sentence.start) + 1, text.find("\n", sentence.end)
    line = text[start : end if end >= 0 else None]
    return bool(_LINE_OF_CODE.search(CODE.sub("code", line)))
