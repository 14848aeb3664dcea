"""Reads each format of file as a stream of records. Knows nothing of what a message is.

petl opens the files, compressed or not. pyarrow and ijson stream the two formats that it cannot.
"""

import codecs
import csv
import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import ijson
import petl

from safechat.data.columns import MAX_TITLE_ROWS, Cells, blank, find_header
from safechat.errors import DataError

MAX_COLUMNS = 256
MAX_CELL_CHARS = 1_000_000
MAX_NESTING = 64
UNPARSED = "unparsed"  # the column that keeps what could not be split into the others

_SAMPLE_ROWS = MAX_TITLE_ROWS + 30
_CHUNK_BYTES = 1 << 16


@dataclass(frozen=True)
class Record:
    place: str  # "line 12"
    value: Any  # a table's row is a dict
    problem: str | None = None


Reader = Callable[[], Iterator[Record]]


def format_of(path: Path) -> str:
    """The extension, not counting one for compression."""
    name = path.name.lower().removesuffix(".gz").removesuffix(".bz2")
    return Path(name).suffix


class Records:
    """A file's records, as often as asked. `column` tells a table's header from its title."""

    def __init__(self, path: Path, column: str | None = None) -> None:
        tables: dict[str, Callable[[Path, str | None], Reader]] = {
            ".csv": partial(_delimited, separators=",;\t|"),
            ".tsv": partial(_delimited, separators="\t,;|"),
            ".xlsx": _workbook,
        }
        others = {
            ".jsonl": _json_lines,
            ".ndjson": _json_lines,
            ".json": _json,
            ".parquet": _parquet,
            ".txt": _plain,
            ".log": _plain,
        }
        if not path.is_file():
            raise DataError(f"{path} is {'not a file' if path.exists() else 'missing'}.")
        self._path, kind = path, format_of(path)
        if kind in others:
            self._read: Reader = partial(others[kind], path)
        elif kind in tables:
            with self._explained():
                self._read = tables[kind](path, column)
        else:
            known = ", ".join([*tables, *others])
            raise DataError(f"{path} must end in one of {known}. Save it as one of those.")

    def __iter__(self) -> Iterator[Record]:
        with self._explained():
            yield from self._read()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DataError:
            raise
        except Exception as error:  # each library has errors of its own for a damaged file
            cause = str(error).partition("\n")[0] or type(error).__name__
            kind = format_of(self._path)
            raise DataError(f"Could not read {self._path} as {kind}: {cause}") from error


def _chunks(path: Path) -> Iterator[bytes]:
    with petl.io.sources.read_source_from_arg(str(path)).open("rb") as file:
        yield from iter(partial(file.read, _CHUNK_BYTES), b"")


def _encoding(path: Path) -> str:
    """UTF-8, 16 or 32. A guess at a legacy code page could garble a whole file unnoticed."""
    return json.detect_encoding(next(_chunks(path), b""))


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Bytes that do not decode become lone surrogates, so that they spoil only their own row."""
    table = petl.fromtext(str(path), _encoding(path), "surrogateescape", strip=False, header=None)
    return enumerate((line for (line,) in table), 1)


def _plain(path: Path) -> Iterator[Record]:
    for number, line in _lines(path):
        if not blank(line):
            yield Record(f"line {number}", {"text": line.rstrip("\r\n")})


def _delimited(path: Path, column: str | None, separators: str) -> Reader:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))
    samples = [list(islice(_split(path, each), _SAMPLE_ROWS)) for each in separators]
    which, top = find_header([[row.value for row in rows] for rows in samples], column)
    separator, names = separators[which], samples[which][top].value[1:] if samples[which] else []
    spaced = bool(names) and all(name.startswith(" ") for name in names)  # as in `id, text`
    return lambda: _table(path, islice(_split(path, separator, spaced), top, None), separator)


def _split(path: Path, separator: str, spaced: bool = False) -> Iterator[Record]:
    """A stray quote costs one line: the lines that it swallowed are read again."""
    lines, again, taken = _lines(path), deque[tuple[int, str]](), list[tuple[int, str]]()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, None):
            taken.append(line)
            yield line[1]

    start = partial(csv.reader, delimiter=separator, skipinitialspace=spaced, strict=True)
    reader = start(feed())
    while True:
        problem = None
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            again.extendleft(reversed(taken[1:]))
            reader = start(feed())
            cells = taken[0][1].rstrip("\r\n").split(separator)
            if separator != "\t":  # where many programs write quotes as they are
                problem = f"a quote is not closed or not doubled ({error})"
        if not all(map(blank, cells)):
            yield Record(f"line {taken[0][0]}", cells, problem)
        taken.clear()


def _workbook(path: Path, column: str | None) -> Reader:
    """The first sheet that has messages, and every other sheet with the same header."""
    with ZipFile(path) as archive:  # programs that write formulas store no results for them
        calculated = b'fullCalcOnLoad="1"' not in archive.read("xl/workbook.xml")

    def sheet_rows(sheet: int) -> Iterator[Record]:
        # The bounds are given because some programs record a sheet's size wrongly.
        bounds = {"max_row": 1 << 20, "max_col": MAX_COLUMNS + 1}
        table = petl.fromxlsx(str(path), sheet, read_only=True, data_only=calculated, **bounds)
        name = f"sheet {sheet + 1}, " if sheet else ""
        for number, padded in enumerate(table, 1):
            if cells := _trimmed(padded):
                yield Record(f"{name}row {number}", cells)

    samples = []
    with suppress(IndexError):
        for sheet in count():
            samples.append([row.value for row in islice(sheet_rows(sheet), _SAMPLE_ROWS)])
    first, top = find_header(samples, column)
    header = samples[first][top] if samples[first] else None
    tops = {sheet: rows.index(header) for sheet, rows in enumerate(samples) if header in rows}
    return lambda: chain.from_iterable(
        _table(path, islice(sheet_rows(sheet), top, None), None) for sheet, top in tops.items()
    )


def _table(path: Path, rows: Iterator[Record], separator: str | None) -> Iterator[Record]:
    header = next(rows, None)
    if header is None:
        return
    names = _names(_trimmed(header.value))
    if len(names) > MAX_COLUMNS:
        raise DataError(f"{path} has more than {MAX_COLUMNS} columns. Remove some.")
    for row in rows:
        if separator and len(header.value) == 1:  # nothing to separate, so commas are text
            yield Record(row.place, {names[0]: separator.join(row.value)})
            continue
        if row.value == header.value:  # files joined end to end
            continue
        cells, problem = _trimmed(row.value), row.problem
        value = dict(zip(names, row.value, strict=False))
        if not separator:  # a sheet's row cannot be cut short, only left empty
            value = dict.fromkeys(names) | value
        if len(cells) > len(names):
            value[UNPARSED] = (separator or ", ").join(map(str, cells[len(names) :]))
            problem = problem or f"it has {len(cells)} cells, and the header has {len(names)}"
        yield Record(row.place, value, problem)


def _trimmed(cells: Cells) -> Cells:
    end = len(cells)
    while end and blank(cells[end - 1]):
        end -= 1
    return cells[:end]


def _names(header: Cells) -> list[str]:
    names: list[str] = []
    for number, cell in enumerate(header, 1):
        name = f"column {number}" if blank(cell) else str(cell)
        while name in names:
            name += "_"
        names.append(name)
    return names


def _json_lines(path: Path) -> Iterator[Record]:
    for number, line in _lines(path):
        if blank(line):
            continue
        try:
            yield _nested(f"line {number}", json.loads(line))
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is too large or too deeply nested")
            yield Record(f"line {number}", {UNPARSED: line.rstrip("\r\n")}, f"not JSON ({cause})")


def _json(path: Path) -> Iterator[Record]:
    """The items of a list, which may be an object's `messages`. Or JSON Lines, by another name."""
    head = next(_chunks(path), b"").decode(_encoding(path), "replace").strip()
    if not head or re.match(r"\{.*\}\s*\n\s*\{", head):
        yield from _json_lines(path)
        return
    prefix = "item" if head.startswith("[") else f"{_list_key(_events(path))}.item"
    for number, item in enumerate(ijson.items(_events(path), prefix), 1):
        yield Record(f"item {number}", item)


def _events(path: Path) -> Iterator[tuple[str, str, Any]]:
    utf8 = map(str.encode, codecs.iterdecode(_chunks(path), _encoding(path)))
    depth = 0
    for event in ijson.parse(ijson.from_iter(utf8), use_float=True):
        depth += event[1].startswith("start") - event[1].startswith("end")
        if depth > MAX_NESTING:
            raise ValueError(f"it nests more than {MAX_NESTING} deep")
        yield event


def _list_key(events: Iterable[tuple[str, str, Any]]) -> str:
    keys = []
    for prefix, event, _ in events:
        if event == "start_array" and "." not in prefix:
            if prefix == "messages":
                return prefix
            keys.append(prefix)
    if len(keys) != 1:
        raise ValueError('it must be a list, or an object with a list of "messages"')
    return keys[0]


def _nested(place: str, value: Any) -> Record:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [
            inner
            for outer in level
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
        if not level:
            return Record(place, value)
    raise RecursionError


def _parquet(path: Path) -> Iterator[Record]:
    from pyarrow.parquet import ParquetFile  # slow to import

    with ParquetFile(path, buffer_size=_CHUNK_BYTES, pre_buffer=False) as file:
        batches = file.iter_batches(1024, use_threads=False)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield Record(f"row {number}", row)
