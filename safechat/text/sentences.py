"""Splits text into sentences, and sentences into windows, as offsets into the original."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

WINDOW_CHARS = 300

_BOUNDARY = regex.compile(
    r"""(?<![.!?…])(?<!\b(?i:mr|mrs|ms|dr|st|vs|e\.g|i\.e))[.!?…]++["'”’)\]*_~|]*+(?=\s)"""
    r"|[。！？]++|\n"
)
# Invisible characters take no room, or padding a word with them would cut it in two.
_VISIBLE = r"(?:.[\p{Default_Ignorable_Code_Point}\p{M}]*+)"
_PIECE = regex.compile(
    rf"(?=\S)(?:{_VISIBLE}{{1,{WINDOW_CHARS}}}(?<=\S)(?!\S)|{_VISIBLE}{{1,{WINDOW_CHARS}}})",
    regex.DOTALL,
)


class Extent(NamedTuple):
    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]


def sentences(text: str) -> Iterator[Extent]:
    """Covers all of `text` but its whitespace. A sentence longer than a window is cut up."""
    start = 0
    for end in (*(boundary.end() for boundary in _BOUNDARY.finditer(text)), len(text)):
        for piece in _PIECE.finditer(text, start, end):
            yield Extent(*piece.span())
        start = end


def windows(text: str) -> list[list[Extent]]:
    """Runs of whole sentences, each short enough for the judge to read at once."""
    runs: list[list[Extent]] = []
    room = 0
    for sentence in sentences(text):
        size = sentence.end - sentence.start + 1
        if size > room:
            runs.append([])
            room = WINDOW_CHARS
        runs[-1].append(sentence)
        room -= size
    return runs
