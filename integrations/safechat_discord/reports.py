"""Reports to the moderators' channel: one for each case, or one for all when they come thick."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import discord

from safechat_discord import buttons
from safechat_discord.deletions import Deletions
from safechat_discord.failures import surviving
from safechat_discord.permissions import may_quote
from safechat_discord.posting import SILENT, literal
from safechat_discord.store import Store
from safechat_discord.tables import Case

GATHER_SECONDS = 2.0
_SEPARATELY = 3
_LISTED = 10
_FIELD_CHARS = 1024
_OUTCOMES = {
    "observed": "Left in place",
    "nudged": "Its author was nudged",
    "replaced": "Rephrased",
    "removed": "Removed",
    "withdrawn": "Rephrased, and withdrawn by its author",
}


class Reports:
    def __init__(self, store: Store, deletions: Deletions) -> None:
        self._store, self._deletions = store, deletions
        self._waiting: dict[int, list[Case]] = {}

    async def file(self, guild: discord.Guild, case: Case) -> None:
        """The first caller stays to send, and later ones only add to its pile."""
        if guild.id in self._waiting:
            self._waiting[guild.id].append(case)
            return
        self._waiting[guild.id] = [case]
        try:
            while self._waiting[guild.id]:
                await asyncio.sleep(GATHER_SECONDS)
                await self._deletions.finished(guild.id)
                cases, self._waiting[guild.id] = self._waiting[guild.id], []
                with surviving("report to the moderators"):
                    await self._send(guild, cases)
        finally:
            del self._waiting[guild.id]

    async def _send(self, guild: discord.Guild, cases: Sequence[Case]) -> None:
        channel = guild.get_channel(self._store.settings(guild.id).report_channel or 0)
        if not isinstance(channel, discord.TextChannel):
            return
        few = len(cases) <= _SEPARATELY
        reports = [report(case, channel) for case in cases] if few else [_merged(cases)]
        for each in reports:
            await channel.send(allowed_mentions=SILENT, **each)


def report(case: Case, audience: Any) -> dict[str, Any]:
    outcome = _OUTCOMES.get(case.state, "Left in place")
    lines = [
        f"<@{case.author_id}> in <#{case.channel_id}> · [jump]({case.link})",
        f"{outcome}: {case.note}." if case.note else f"{outcome}.",
        "The author was timed out." if case.timed_out else "",
    ]
    embed = discord.Embed(title=f"{case.category} ({case.score:.2f})", description="\n".join(lines))
    quote = "Not quoted, because some readers here may not see that channel."
    if may_quote(audience.guild.get_channel_or_thread(case.channel_id), audience):
        quote = literal(case.quote, _FIELD_CHARS)
    embed.add_field(name="Text", value=quote)
    return {"embed": embed, "view": buttons.row(("confirm", case.id, 0), ("undo", case.id, 0))}


def tally(items: Iterable[str] | dict[str, int]) -> str:
    counts = Counter(items).most_common(_LISTED)
    return "\n".join(f"{name}: {count:,}" for name, count in counts) or "none"


def _merged(cases: Sequence[Case]) -> dict[str, Any]:
    links = " ".join(f"[{n}]({case.link})" for n, case in enumerate(cases[:_LISTED], 1))
    embed = discord.Embed(title=f"{len(cases):,} messages flagged", description=f"Jump to {links}")
    embed.add_field(name="Why", value=tally(case.category for case in cases))
    embed.add_field(name="Done", value=tally(case.state for case in cases))
    embed.add_field(name="Who", value=tally(f"<@{case.author_id}>" for case in cases))
    times = [case.created_at for case in cases]
    return {"embed": embed, "view": buttons.row(("next", int(min(times)), int(max(times)) + 1))}
