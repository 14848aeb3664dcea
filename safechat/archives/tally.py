"""Counts what a scan found, in memory that does not grow with the archive."""

import heapq
from collections import Counter
from typing import NamedTuple

from safechat.archives.calendar import Calendar
from safechat.archives.judging import Finding
from safechat.data import columns
from safechat.data.user_files import Message, UserFile
from safechat.labels import SIGNALS

WORST_KEPT, ERRORS_KEPT = 50, 20
_EXCERPT_CHARS = 500


class Offence(NamedTuple):
    score: float
    order: int
    place: str
    action: str
    reasons: str
    text: str


class Tally:
    def __init__(self, file: UserFile) -> None:
        self.rows = self.judged = self.unread = 0
        self.actions, self.reasons = Counter[str](), Counter[str]()
        self.tenths = {signal: [0] * 11 for signal in SIGNALS}  # scores, rounded down to 0.1
        self.worst: list[Offence] = []
        self.errors: list[str] = []
        self.calendar = Calendar(file.matching(columns.TIME, loosely=True))

    @property
    def flagged(self) -> int:
        return self.judged - self.actions["allow"]

    def add(self, message: Message, finding: Finding) -> None:
        self.rows += 1
        if "error" in finding:
            self.unread += 1
            self.errors += [finding["error"]] * (self.unread <= ERRORS_KEPT)
        if "score" not in finding:
            return
        self.judged += 1
        self.actions[finding["action"]] += 1
        self.calendar.add(message.cells, finding["flagged"])
        for signal, counts in self.tenths.items():
            counts[int(finding[signal] * 10)] += 1
        if finding["flagged"]:
            self.reasons.update(finding["reasons"].split())
            text = message.text[:_EXCERPT_CHARS] + "…" * (len(message.text) > _EXCERPT_CHARS)
            facts = (message.place, finding["action"], finding["reasons"], text)
            keep = heapq.heappush if len(self.worst) < WORST_KEPT else heapq.heappushpop
            if all(each.text != text for each in self.worst):  # or one raid would fill the list
                keep(self.worst, Offence(finding["score"], -self.rows, *facts))

    def summary(self) -> str:
        share = self.flagged / max(self.judged, 1)
        return (
            f"Judged {self.judged:,} of {self.rows:,} messages and flagged {self.flagged:,} "
            f"({share:.1%}): {self.actions['rephrase']:,} to rephrase, "
            f"{self.actions['block']:,} to block."
        )
