"""Finds the header of a user's table, and the columns in it, by the names that people give them."""

from collections.abc import Callable, Iterator, Sequence
from statistics import median_high, median_low

import regex

TEXT = (
    "text", "message", "content", "comment", "body", "msg", "utterance", "sentence", "post",
    "tweet", "review", "reply", "response", "prompt", "texte", "texto", "nachricht", "mensaje",
)  # fmt: skip
CONTEXT = ("context", "parent", "previous", "previous message", "parent text", "in reply to")
LABEL = (
    "label", "toxic", "toxicity", "offensive", "abusive", "flagged", "class", "sentiment",
    "attribute", "target", "verdict", "decision",
)  # fmt: skip
TIME = ("timestamp", "time", "date", "datetime", "created at", "created", "sent at", "ts")
CONVERSATION = ("conversation", "conversation id", "session id", "thread id", "chat id")

MAX_TITLE_ROWS = 20

Cells = Sequence[object]

_WORD = regex.compile(r"\p{Lu}?\p{Ll}+|[\p{L}\p{N}]+")
_PROSE = regex.compile(r"\p{L}\S* +\S*\p{L}")
_IDENTIFIER = regex.compile(r"\p{L}[\w.-]{0,30}")


def blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def words(name: object) -> str:
    """`Created_At`, `createdAt` and `CREATED AT` are one name."""
    return " ".join(_WORD.findall("" if name is None else str(name))).casefold()


def named(columns: Cells, names: Sequence[str], *, loosely: bool = False) -> list[int]:
    """The columns that have one of `names`. The first name outranks the others.

    Loosely, a name may follow one or two other words, as in `comment_text` and `is toxic`.
    """
    tests: list[Callable[[str], bool]] = [
        lambda name: name == names[0],
        lambda name: name in names or name.removesuffix("s") in names,
    ]
    if loosely:
        tests.append(lambda name: name.count(" ") <= 2 and name.rpartition(" ")[2] in names)
    spelt = [words(column) for column in columns]
    matches = ([index for index, name in enumerate(spelt) if test(name)] for test in tests)
    return next(filter(None, matches), [])


def text_columns(header: Cells, rows: Sequence[Cells], wanted: str | None) -> list[int]:
    """The columns that may hold the messages: by name, or else those that read like sentences."""
    if wanted is not None:
        exact = [index for index, name in enumerate(header) if name == wanted]
        return exact or named(header, [words(wanted)])
    return named(header, TEXT, loosely=True) or [
        index
        for index, name in enumerate(header)
        if _IDENTIFIER.fullmatch(str(name))  # or the "header" is the first message
        and 2 * sum(bool(_PROSE.search(str(cell))) for cell in _column(rows, index)) > len(rows)
    ]


def find_header(readings: Sequence[Sequence[Cells]], wanted: str | None) -> tuple[int, int]:
    """Which reading of a file's first rows is right, and which of its rows is the header.

    There is one reading for each separator, or for each sheet, without its empty rows.
    """
    names = TEXT if wanted is None else [words(wanted)]
    wide = [(which, row) for which, rows in enumerate(readings) for row in _wide_rows(rows)]
    lone = [
        (which, row)
        for which, rows in enumerate(readings)
        for row, cells in enumerate(rows[:MAX_TITLE_ROWS])
        if _filled(cells) == 1
    ]
    for places, loosely in ((wide, False), (lone, False), (wide, True), (lone, True)):
        for which, row in places:
            header = readings[which][row]
            others = [cells for cells in readings[which] if cells is not header]
            # A `type` column can say "message" too, but it says so on many rows.
            found = named(header, names, loosely=loosely)
            if any(_column(others, index).count(header[index]) < 3 for index in found):
                return which, row
    return wide[0] if wide else (0, 0)


def _wide_rows(rows: Sequence[Cells]) -> Iterator[int]:
    """Rows that could head the table below them: a title fills fewer of its cells."""
    for index, cells in enumerate(rows[:MAX_TITLE_ROWS]):
        below = rows[index + 1 :] or [cells]
        width = _filled(cells) + blank(cells[0])  # pandas leaves its index without a name
        if width >= max(2, median_low(map(_filled, below))) and median_high(map(len, below)) > 1:
            yield index


def _filled(cells: Cells) -> int:
    return sum(not blank(cell) for cell in cells)


def _column(rows: Sequence[Cells], index: int) -> list[object]:
    return [cells[index] for cells in rows if index < len(cells)]
