"""Carries out a channel's mode on a flagged message, from the record to the report."""

import time
from collections import Counter
from collections.abc import MutableMapping
from contextlib import suppress
from datetime import timedelta
from typing import Any, NamedTuple

import discord
from cachetools import TTLCache

from safechat_discord.deletions import Deletions
from safechat_discord.failures import DISCORD_FAILED, cause_of, surviving
from safechat_discord.lookups import channel_of
from safechat_discord.notices import Notices
from safechat_discord.reading import Reading
from safechat_discord.replacing import Replacer, obstacle
from safechat_discord.reports import Reports
from safechat_discord.reposts import Reposts, copies
from safechat_discord.screening import Finding, Screener
from safechat_discord.settings import Mode, Settings
from safechat_discord.store import Store
from safechat_discord.tables import Case

# Discord lets a webhook post only a few times a second, and a raid would stay on show meanwhile.
_REWRITES_AT_ONCE = 10
_NO_TITLE = "(title removed)"


class Posted(NamedTuple):
    message: discord.Message
    guild: discord.Guild
    reading: Reading
    settings: Settings
    mode: Mode


class Enforcer:
    def __init__(self, store: Store, screener: Screener, reposts: Reposts) -> None:
        self._store, self._screener, self._deletions = store, screener, Deletions()
        self.notices, self.reports = Notices(), Reports(store, self._deletions)
        self.replacer = Replacer(store, reposts, self._deletions)
        self._rewriting = Counter[int]()
        self._timed_out: MutableMapping[tuple[int, int], bool] = TTLCache(100_000, 60)

    async def enforce(self, posted: Posted, finding: Finding, case: Case, raided: bool) -> None:
        with surviving(f"{posted.mode} a message"):
            if posted.mode != "observe":
                await self._act(posted, finding, case, raided)
        if case.state == "pending":
            with surviving("record a failure"):
                await self._store.change(case, state="kept", note="the bot failed")
        if case.strike and posted.settings.strikes_to_timeout:
            with surviving("time a member out"):
                await self._strike(posted, case)
        await self.reports.file(posted.guild, case)

    async def _act(self, posted: Posted, finding: Finding, case: Case, raided: bool) -> None:
        message, guild, reading, settings, mode = posted
        civil, raided = None, raided or self._rewriting[guild.id] >= _REWRITES_AT_ONCE
        if finding.rephrasable and mode != "remove" and not raided:
            self._rewriting[guild.id] += 1
            try:
                civil = await self._screener.civil(reading, settings)
                if civil and mode == "replace" and not obstacle(message):
                    return await self.replacer.replace(message, case, civil)
            finally:
                self._rewriting[guild.id] -= 1
        if mode == "nudge" or civil:
            note = "" if mode == "nudge" else obstacle(message)
            await self._store.change(case, state="nudged", note=note)
            await self._deletions.finished(guild.id)
            return await self.notices.nudge(message, case, civil)
        return await self._remove(posted, finding, case)

    async def _remove(self, posted: Posted, finding: Finding, case: Case) -> None:
        message, files = posted.message, list[discord.File]()
        if sum(file.size for file in message.attachments) <= posted.guild.filesize_limit:
            with suppress(*DISCORD_FAILED):
                files = await copies(message.attachments)
        try:
            if finding.in_title:
                await _drop_title(message, posted.guild)
            if message.type.is_deletable():
                await self._deletions.delete(message)
        except DISCORD_FAILED as error:
            await self._store.change(case, state="kept", note=cause_of(error))
            raise
        await self._deletions.finished(posted.guild.id)
        await self._store.change(case, state="removed")
        await self.notices.removed(message, case, files)

    async def _strike(self, posted: Posted, case: Case) -> None:
        member, settings = posted.message.author, posted.settings
        who = case.guild_id, case.author_id
        if (
            not isinstance(member, discord.Member)
            or member.is_timed_out()
            or who in self._timed_out
        ):
            return
        since = time.time() - 3600 * settings.strike_hours
        live = (Case.author_id == member.id, Case.created_at > since)
        strikes = (await self._store.counts(case.guild_id, Case.strike, *live)).get(True, 0)
        if strikes < settings.strikes_to_timeout or who in self._timed_out:
            return
        self._timed_out[who] = True
        try:
            length = timedelta(minutes=settings.timeout_minutes)
            await member.timeout(length, reason=f"safechat: {strikes} strikes")
        except discord.Forbidden:
            await self._store.change(case, note="the bot may not time its author out")
        else:
            await self._store.change(case, timed_out=True)


async def _drop_title(message: discord.Message, guild: discord.Guild) -> None:
    thread: Any = message.channel
    if message.type is discord.MessageType.thread_created and message.reference:
        thread = await channel_of(guild, message.reference.channel_id)
    await thread.edit(name=_NO_TITLE)
