"""Splits text into sentences, and sentences into windows, as offsets into the original."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

WINDOW_CHARS = 300
_LONGEST_WAIT_CHARS = 240

_BOUNDARY = regex.compile(
    r"""(?<![.!?…])(?<!\b(?i:mr|mrs|ms|dr|st|vs|e\.g|i\.e))[.!?…]++["'”’)\]*_~|]*+(?=\s)"""
    r"|[。！？]++|\n"
)
_LAST_WORD_END = regex.compile(r"(?r)(?<=\S)\s")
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


def split_sentences(text: str) -> list[Extent]:
    """The (start, end) of each sentence, as the judge divides them."""
    return list(sentences(text))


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


def cover(run: Sequence[Extent]) -> Extent:
    return Extent(run[0].start, run[-1].end)


def settled_end(text: str, start: int) -> int | None:
    """Where the sentence at `start` ends, once no text that may still arrive can move that."""
    ahead = text[start : start + _LONGEST_WAIT_CHARS]
    if (boundary := _BOUNDARY.search(ahead)) and boundary.end() < len(ahead):
        return start + boundary.end()
    if len(ahead) < _LONGEST_WAIT_CHARS:
        return None
    gap = _LAST_WORD_END.search(ahead)
    return start + (gap.start() if gap else len(ahead))
