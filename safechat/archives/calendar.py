"""Counts messages by the day on which they were sent, however the archive spells it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from dateutil.parser import parse

from safechat.errors import DataError

_MOST_SPELLINGS = 20_000  # 54 years of days
_CLOCK = re.compile(
    r"T?(?<!\d)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[APap][Mm])?"
    r"(?: ?(?:Z|[+-]\d\d(?::?\d\d)?|[A-Z]{3,4}))?"
)
_UNIX_TIME = re.compile(r"(\d{9,10})(?:\d{3})*(?:\.\d*)?")  # in seconds, or thousandths of them
_SHEET_TIME = re.compile(r"([2-6]\d{4})(?:[.,]\d*)?")  # a spreadsheet's count of days
_ALL_DIGITS = re.compile(r"(\d\d?)([./-])(\d\d?)\2\d+")


class Calendar:
    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        self._counts = Counter[tuple[str, bool]]()

    def add(self, cells: Mapping[str, object], flagged: bool) -> None:
        day = next(filter(None, (_without_clock(cells.get(name)) for name in self.columns)), "")
        if day and (len(self._counts) < 2 * _MOST_SPELLINGS or (day, flagged) in self._counts):
            self._counts[day, flagged] += 1

    def periods(self) -> tuple[str, dict[date, tuple[int, int]]]:
        """The length of a period, and how many were judged and flagged in each, oldest first."""
        days = _dates({spelling for spelling, _ in self._counts})
        if not days:
            raise DataError(f"No date could be read in the column {self.columns[0]!r}.")
        span = (max(days.values()) - min(days.values())).days
        length = "day" if span <= 60 else "week" if span <= 420 else "month"
        judged, flagged = Counter[date](), Counter[date]()
        for (spelling, offends), count in self._counts.items():
            if day := days.get(spelling):
                elapsed = {"day": 0, "week": day.weekday(), "month": day.day - 1}[length]
                start = day - timedelta(elapsed)
                judged[start] += count
                flagged[start] += count * offends
        return length, {start: (judged[start], flagged[start]) for start in sorted(judged)}


def _without_clock(cell: object) -> str:
    text = "" if cell is None else str(cell).strip()[:60]
    if seconds := _UNIX_TIME.fullmatch(text):
        return str(datetime.fromtimestamp(int(seconds[1]), UTC).date())
    if days := _SHEET_TIME.fullmatch(text):
        return str(date(1899, 12, 30) + timedelta(int(days[1])))
    return _CLOCK.sub("", text).strip(" ,")


def _dates(spellings: set[str]) -> dict[str, date]:
    """Whether 01/02/2024 is in January is settled by the file's other dates, or not at all."""
    digits = [found for spelling in sorted(spellings) if (found := _ALL_DIGITS.fullmatch(spelling))]
    day_first = any(int(found[1]) > 12 or found[2] == "." for found in digits)
    month_first = any(int(found[3]) > 12 for found in digits)
    doubtful = [found[0] for found in digits if int(found[1]) != int(found[3])]
    if doubtful and day_first == month_first:
        raise DataError(
            f"In {doubtful[0]}, either the day or the month could come first. "
            "Write the dates as YYYY-MM-DD."
        )
    days = {}
    for spelling in spellings:
        with suppress(ValueError, OverflowError):
            order = day_first and not spelling[:4].isdecimal()
            day = parse(spelling, default=datetime.min, dayfirst=order, ignoretz=True).date()
            if day.year > datetime.min.year:
                days[spelling] = day
    return days
