"""The page that sums a scan up."""

from pathlib import Path

import numpy as np

from safechat.archives.tally import Tally
from safechat.errors import DataError
from safechat.labels import SIGNALS
from safechat.policy import Policy
from safechat.reports.page import Plot, Section, Table, write_page


def write_report(path: Path, source: Path, tally: Tally, policy: Policy) -> None:
    sections = [
        _by_category(tally),
        _over_time(tally),
        _worst(tally),
        _thresholds(tally, policy),
    ]
    if tally.unread:
        note = f"{tally.unread:,} in all. The output's `error` column names each."
        table = Table(["Row"], [[error] for error in tally.errors])
        sections.append(Section("Rows that could not be judged", note, table))
    try:
        write_page(path, f"Scan of {source.name}", sections)
    except OSError as error:
        raise DataError(f"Could not write {path}: {error}") from error


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / max(total, 1):.1%})"


def _by_category(tally: Tally) -> Section:
    rows = [(name, _share(count, tally.judged)) for name, count in tally.reasons.most_common()]
    note = f"{tally.summary()} A message can be flagged for several reasons."
    return Section("By category", note, Table(["Flagged for", "Messages"], rows))


def _over_time(tally: Tally) -> Section:
    if not tally.calendar.columns:
        return Section("Over time", "The file has no column named timestamp, date or time.")
    try:
        length, periods = tally.calendar.periods()
    except DataError as error:
        return Section("Over time", str(error))
    plot = Plot(f"Flagged, by {length}", "", "% of messages")
    rates = [100 * flagged / judged for judged, flagged in periods.values()]
    plot.axes.plot(np.array(list(periods), "datetime64[D]"), rates, marker=".")
    plot.axes.tick_params("x", labelrotation=45)
    plot.axes.set_ylim(bottom=0)
    rows = [(start, f"{all_:,}", _share(some, all_)) for start, (all_, some) in periods.items()]
    undated = tally.judged - sum(judged for judged, _ in periods.values())
    note = f"{undated:,} messages have no readable date." if undated else ""
    return Section("Over time", note, Table([length.title(), "Messages", "Flagged"], rows), [plot])


def _worst(tally: Tally) -> Section:
    rows = [
        (each.place, f"{each.score:.2f}", each.action, each.reasons, each.text)
        for each in sorted(tally.worst, reverse=True)
    ]
    table = Table(["Where", "Score", "Action", "Flagged for", "Message"], rows)
    return Section("The worst messages", table=table)


def _thresholds(tally: Tally, policy: Policy) -> Section:
    tenths = range(1, 10)
    rows = [
        (
            signal,
            f"{policy.user[signal].action} from {policy.user[signal].threshold:g}",
            *(_share(sum(tally.tenths[signal][tenth:]), tally.judged) for tenth in tenths),
        )
        for signal in SIGNALS
    ]
    table = Table(["Score", "For users now", *(f"0.{tenth}" for tenth in tenths)], rows)
    note = (
        "Messages that score at least this much. A policy would flag slightly fewer, because it "
        "excuses harsh words in a sentence of distress."
    )
    return Section("What each threshold would catch", note, table)
