"""Keeps a scan's findings on disk as they come, so that an interrupted scan can carry on."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from safechat.archives.judging import Finding


class Journal:
    """One line that names the job, and then one line for each finished batch."""

    def __init__(self, path: Path, job: str) -> None:
        self.path = path
        self.rows = 0
        heading = f"{job}\n".encode()
        with path.open("a+b") as file:
            file.seek(0)
            if file.readline() != heading:
                file.truncate(0)
                file.write(heading)
                return
            intact = len(heading)
            for line in file:
                try:
                    self.rows += len(json.loads(line[: line.rindex(b"\n")]))
                except ValueError:  # the scan was killed in the middle of this line
                    break
                intact += len(line)
            file.truncate(intact)

    def add(self, findings: Sequence[Finding]) -> None:
        with self.path.open("a", encoding="ascii", newline="") as file:
            file.write(json.dumps(findings, separators=(",", ":")) + "\n")
        self.rows += len(findings)

    def __iter__(self) -> Iterator[Finding]:
        with self.path.open("rb") as file:
            for line in islice(file, 1, None):
                yield from json.loads(line)
