"""Writes rows in the format that a file's extension names, in constant memory."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import simplejson

from safechat.data.formats import MAX_COLUMNS, format_of
from safechat.errors import DataError

Item = TypeVar("Item")
Row = Mapping[str, Any]

_SHEET_ROWS, _SHEET_CELL_CHARS = 1_048_575, 32_767
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[+-]?[\d.,]*(?:\d[eE][+-]?\d+)?\s*")
# What XML cannot hold, and what Excel would take for its escape of such a character.
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class _Long:
    """Marks a column with integers that fit 64 bits, but that a float would round."""


@dataclass
class Layout:
    """What a writer has to know before its first row."""

    source: Path
    rows: int = 0
    types: dict[str, set[type]] = field(default_factory=lambda: defaultdict(set))

    def add(self, row: Row) -> None:
        self.rows += 1
        for name, cell in row.items():
            self.types[name].add(type(cell))
            if type(cell) is int and abs(cell) > 1 << 53:
                self.types[name].add(_Long if abs(cell) < 1 << 63 else object)
        if len(self.types) > MAX_COLUMNS:
            raise DataError(f"{self.source} has more than {MAX_COLUMNS} columns. Remove some.")


Writer = Callable[[Path, Layout, Iterable[Row]], None]


def writer_for(output: Path) -> Writer:
    writers: dict[str, Writer] = {
        ".csv": partial(_delimited, separator=","),
        ".tsv": partial(_delimited, separator="\t"),
        ".xlsx": _workbook,
        ".jsonl": _json_lines,
        ".ndjson": _json_lines,
        ".json": _json,
        ".parquet": _parquet,
    }
    if output.suffix.lower() not in writers:
        raise DataError(f"The output, {output}, must end in one of {', '.join(writers)}.")
    return writers[output.suffix.lower()]


def require_room(output: Path, number: int, place: str, row: Row) -> None:
    """Refuses, before anything is judged, what a worksheet would cut off."""
    if output.suffix.lower() != ".xlsx":
        return
    if number > _SHEET_ROWS:
        raise DataError(f"A worksheet holds {_SHEET_ROWS:,} rows. Choose another output format.")
    if any(len(_sheet_text(cell)) > _SHEET_CELL_CHARS for cell in row.values()):
        raise DataError(
            f"A worksheet's cell holds {_SHEET_CELL_CHARS:,} characters, and {place} has more. "
            "Choose another output format."
        )


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def _text(cell: object) -> str:
    if isinstance(cell, date | time):
        return cell.isoformat()
    text = _to_json(cell) if isinstance(cell, dict | list) else str(cell)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _to_json(value: object) -> str:
    return simplejson.dumps(
        value, ensure_ascii=False, ignore_nan=True, encoding=None, default=_text
    )


def _delimited(path: Path, layout: Layout, rows: Iterable[Row], separator: str) -> None:
    def inert(cell: object) -> object:
        if cell is None or isinstance(cell, int | float):
            return cell
        text = _text(cell)
        return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text

    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, delimiter=separator)
        table.writerow(map(inert, layout.types))
        table.writerows(map(inert, map(row.get, layout.types)) for row in rows)


def _json_lines(path: Path, _: Layout, rows: Iterable[Row]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(f"{_to_json(row)}\n" for row in rows)


def _json(path: Path, _: Layout, rows: Iterable[Row]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(f"{',' if at else '['}\n{_to_json(row)}" for at, row in enumerate(rows))
        file.write("\n]\n")


def _sheet_text(cell: object) -> str:
    return _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", _text(cell))


def _workbook(path: Path, layout: Layout, rows: Iterable[Row]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Messages")
    sheet.freeze_panes = "A2"

    def stored(cell: object) -> object:
        # A worksheet keeps 15 digits, fewer than a Discord id has, and knows no time zones.
        exact = isinstance(cell, int | float) and abs(cell) < 1e15
        local = isinstance(cell, date | time) and not getattr(cell, "tzinfo", None)
        if cell is None or exact or local:
            return cell
        text = WriteOnlyCell(sheet, _sheet_text(cell))
        text.data_type = "s"  # or a leading "=" would make it a formula
        return text

    sheet.append(list(map(stored, layout.types)))
    for row in rows:
        sheet.append([stored(row.get(name)) for name in layout.types])
    book.save(path)


def _parquet(path: Path, layout: Layout, rows: Iterable[Row]) -> None:
    import pyarrow
    from pyarrow import parquet

    plain = {bool: "bool", int: "int64", float: "double", datetime: "timestamp[us]", date: "date32"}
    schema, as_text = {}, set[str]()
    for name, types in layout.types.items():
        kinds = types - {type(None)} - (set() if float in types else {_Long})
        kind = float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else str
        schema[name] = pyarrow.type_for_alias(plain.get(kind, "string"))
        as_text |= set() if kind in plain else {name}
    if format_of(layout.source) == ".parquet":
        own = parquet.read_schema(layout.source)
        if own.names == list(schema)[: len(own)]:  # it held no conversations to unfold
            schema |= dict(zip(own.names, own.types, strict=True))
            as_text -= set(own.names)

    def column(name: str, batch: Iterable[Row]) -> list[object]:
        cells = [row.get(name) for row in batch]
        return [c if c is None else _text(c) for c in cells] if name in as_text else cells

    fields = pyarrow.schema({_text(name): kind for name, kind in schema.items()})
    with parquet.ParquetWriter(path, fields) as file:
        for batch in batched(rows, 8192):
            file.write_table(pyarrow.table([column(name, batch) for name in schema], schema=fields))
