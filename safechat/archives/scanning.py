"""Scans an archive in three passes: to learn its layout, to judge it, and to write it out.

Only the findings are kept between the passes, and on disk, so memory does not grow with the file.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from importlib.metadata import version
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from safechat.archives.journal import Journal
from safechat.archives.judging import FINDINGS, Case, Finding, Task, judge_batch
from safechat.archives.tally import Tally
from safechat.archives.writers import Layout, Row, batched, require_room, writer_for
from safechat.data.user_files import Message, UserFile
from safechat.errors import DataError
from safechat.runtime.storage import file_digest, replacing

BATCH_ROWS = 512

# Gives each batch's findings, in order.
Runner = Callable[[Task, Iterable[list[Case]]], Iterable[list[Finding]]]

_CONSOLE = Console(stderr=True, markup=False, highlight=False)


def on_this_machine(task: Task, batches: Iterable[list[Case]]) -> Iterator[list[Finding]]:
    return (judge_batch(task, batch) for batch in batches)


def scan(file: UserFile, output: Path, task: Task, runner: Runner = on_this_machine) -> Tally:
    lock = output.with_name(f"{output.name}.safechat-lock")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock, blocking=False):
            try:
                return _scan(file, output, task, runner)
            finally:
                lock.unlink(missing_ok=True)
    except Timeout:
        raise DataError(f"Another scan is writing {output}. Wait for it to end.") from None
    except OSError as error:
        raise DataError(f"Could not write {output}: {error}") from error


def _scan(file: UserFile, output: Path, task: Task, runner: Runner) -> Tally:
    write, digest, layout = writer_for(output), file_digest(file.path), Layout(file.path)
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=_CONSOLE) as bars:
        bar = bars.add_task("Reading", total=None)
        for message in file:
            layout.add(message.cells)
            require_room(output, layout.rows, message.place, message.cells)

        job = json.dumps([version("safechat"), digest, file.text_column, asdict(task)])
        journal = Journal(output.with_name(f"{output.name}.safechat-partial"), job)
        if journal.rows:
            _CONSOLE.print(f"Resuming after {journal.rows:,} of {layout.rows:,} messages.")
        bars.reset(bar, description="Judging", total=layout.rows, completed=journal.rows)
        cases = map(_case, islice(file, journal.rows, layout.rows))
        for findings in runner(task, batched(cases, BATCH_ROWS)):
            journal.add(findings)
            if not _CONSOLE.is_terminal and _tenth_passed(journal.rows, len(findings), layout.rows):
                _CONSOLE.print(f"Judged {journal.rows:,} of {layout.rows:,} messages.")
            bars.advance(bar, len(findings))

        bars.update(bar, description="Writing")
        names, tally = _added_columns(layout, task), Tally(file)

        def rows() -> Iterator[Row]:
            for message, finding in zip(file, journal, strict=False):
                if message.problem:
                    finding = {"error": f"{message.place}: {message.problem}"}
                elif not finding:
                    finding = {"flagged": False, "action": "allow"}
                tally.add(message, finding)
                yield {**message.cells, **{name: finding.get(key) for key, name in names.items()}}

        with replacing(output) as draft:
            write(draft, layout, rows())
            if file_digest(file.path) != digest:
                raise DataError(f"{file.path} changed during the scan. Scan a copy of it.")
    journal.path.unlink()
    return tally


def _case(message: Message) -> Case:
    return message.text, message.context, None if message.problem else message.role


def _tenth_passed(done: int, latest: int, total: int) -> bool:
    """Where there is no terminal to draw a bar on, progress is a line for each tenth."""
    return done < total and 10 * done // total > 10 * (done - latest) // total


def _added_columns(layout: Layout, task: Task) -> dict[str, str]:
    """Adds the findings' columns to `layout`, under names that the user's own do not have."""
    taken, names = {name.strip().casefold() for name in layout.types}, {}
    for key, kind in FINDINGS.items():
        if key != "rewrite" or task.rephrase:
            name = key
            while name in taken:
                name = f"safechat_{name}"
            names[key], layout.types[name] = name, {kind}
    return names
