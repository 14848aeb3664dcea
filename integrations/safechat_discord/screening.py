"""Holds messages against a server's standard, on threads that nothing else may use."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from safechat import Policy, SafeChatPipeline, Verdict
from safechat_discord.reading import Reading
from safechat_discord.settings import Settings


@dataclass(frozen=True)
class Finding:
    category: str | None  # None for a message that may stay
    score: float
    quote: str
    support: bool
    rephrasable: bool = False
    in_title: bool = False


class Screener:
    def __init__(self, pipe: SafeChatPipeline) -> None:
        self._pipe = pipe
        self._judging, self._rewriting = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    async def screen(self, batch: Sequence[tuple[Reading, Settings]]) -> list[Finding]:
        return await asyncio.wrap_future(self._judging.submit(self._screen, batch))

    async def civil(
        self, reading: Reading, settings: Settings, role: Literal["user", "assistant"] = "user"
    ) -> str | None:
        def rewrite() -> str | None:
            text, unmask = settings.words.masked(reading.content)
            policy = settings.applied_to(self._pipe.policy)
            civil = self._pipe.rephrase(text, [reading.context], role, policy=policy).text
            return None if civil is None or settings.words.blocked_in(civil) else unmask(civil)

        return await asyncio.wrap_future(self._rewriting.submit(rewrite))

    def close(self) -> None:
        for threads in (self._judging, self._rewriting):
            threads.shutdown(wait=False, cancel_futures=True)

    def _screen(self, batch: Sequence[tuple[Reading, Settings]]) -> list[Finding]:
        by_server = defaultdict[int, list[int]](list)
        for index, (_, settings) in enumerate(batch):
            by_server[id(settings)].append(index)
        findings: dict[int, Finding] = {}
        for indices in by_server.values():
            found = self._one_server([batch[index][0] for index in indices], batch[indices[0]][1])
            findings.update(zip(indices, found, strict=True))
        return [findings[index] for index in range(len(batch))]

    def _one_server(self, readings: Sequence[Reading], settings: Settings) -> list[Finding]:
        policy = settings.applied_to(self._pipe.policy)
        texts, contexts = [], []
        for reading in readings:
            for piece in filter(None, reading.pieces):
                texts.append(settings.words.masked(piece)[0])
                # Only what someone typed takes a side.
                contexts.append([reading.context] if piece == reading.content else [])
        verdicts = iter(self._pipe.check_batch(texts, contexts, policy=policy))
        return [
            _finding(reading, {p: next(verdicts) for p in reading.pieces if p}, settings, policy)
            for reading in readings
        ]


def _finding(
    reading: Reading, verdicts: dict[str, Verdict], settings: Settings, policy: Policy
) -> Finding:
    own = verdicts.get(reading.content)
    support = bool(own and own.categories["self_harm"] >= policy.user["self_harm"].threshold)
    flagged = {piece: verdict for piece, verdict in verdicts.items() if verdict.flagged}
    in_title = reading.title in flagged or bool(settings.words.blocked_in(reading.title))
    if word := settings.words.blocked_in(reading.text):
        return Finding("blocked word", 1, word, support, in_title=in_title)
    if not flagged:
        return Finding(None, max((v.score for v in verdicts.values()), default=0), "", support)
    piece, span = max(
        ((piece, span) for piece, verdict in flagged.items() for span in verdict.spans),
        key=lambda pair: (policy.user[pair[1].label].action == "block", pair[1].score),
    )
    masked, unmask = settings.words.masked(piece)
    actions = {policy.user[name].action for each in flagged.values() for name in each.reasons}
    return Finding(
        span.label.replace("_", " "),
        span.score,
        unmask(masked[span.start : span.end]),
        support,
        rephrasable=actions == {"rephrase"} and list(flagged) == [reading.content] and not in_title,
        in_title=in_title,
    )
