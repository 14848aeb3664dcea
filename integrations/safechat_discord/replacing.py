"""Swaps a message for its civil version, in an order in which no failure loses anything.

The case is on record first. Then comes the repost, then its record, and only then, if the
original is still what was judged, the deletion.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import discord

from safechat_discord import buttons
from safechat_discord.deletions import Deletions
from safechat_discord.failures import cause_of, surviving
from safechat_discord.lookups import fetch
from safechat_discord.reading import version_of
from safechat_discord.reposts import Reposts, copies
from safechat_discord.store import Store
from safechat_discord.tables import Case

_REQUEST_BYTES = 24 * 2**20  # Discord takes 25 MiB, with the rest of the request


def obstacle(message: discord.Message) -> str | None:
    """Why a repost could not carry all that the message holds."""
    assert message.guild
    sizes = [file.size for file in message.attachments]
    if max(sizes, default=0) > message.guild.filesize_limit or sum(sizes) > _REQUEST_BYTES:
        return "its attachments are too large to repost"
    if message.stickers or message.poll or message.message_snapshots or message.author.bot:
        return "a repost could not carry all of it"
    if message.id == message.channel.id or message.flags.has_thread or message.pinned:
        return "it is pinned, or starts a thread"
    return None


class Replacer:
    def __init__(self, store: Store, reposts: Reposts, deletions: Deletions) -> None:
        self._store, self._reposts, self._deletions = store, reposts, deletions
        self._under_way: dict[int, asyncio.Event] = {}

    async def replace(self, message: discord.Message, case: Case, civil: str) -> None:
        mark = "Rephrased by safechat"
        if message.reference and message.type is discord.MessageType.reply:
            mark += f" · in reply to {message.reference.jump_url}"
        channel: Any = message.channel
        posted: list[int] = []
        with self._working_on(case):
            try:
                posted = await self._reposts.post(
                    channel,
                    civil,
                    mark,
                    name=message.author.display_name,
                    files=await copies(message.attachments),
                    avatar_url=message.author.display_avatar.url,
                    # A webhook must not lend its rights to the author.
                    suppress_embeds=not channel.permissions_for(message.author).embed_links,
                    view=buttons.row(("withdraw", case.id, case.author_id)),
                )
                await self._store.change(case, state="reposted", repost_ids=posted)
            except Exception as error:
                await self._abandon(channel, case, posted, cause_of(error))
                raise
            await self.finish(channel, case, gone_means_done=False)

    async def finish(self, channel: Any, case: Case, *, gone_means_done: bool) -> None:
        """After a restart, a missing original is most likely one that the bot deleted."""
        try:
            original = await fetch(channel, case.message_id)
        except Exception as error:
            # Only before the first try at deleting is it certain that the original is there.
            if not gone_means_done:
                await self._abandon(channel, case, case.repost_ids, cause_of(error))
            raise
        if original is None and not gone_means_done:
            return await self._abandon(channel, case, case.repost_ids, "its author deleted it")
        if original and version_of(original) != case.version:
            return await self._abandon(channel, case, case.repost_ids, "it was edited meanwhile")
        try:
            if original:
                await self._deletions.delete(original)
        except Exception as error:
            # A 500 may still have deleted it, and then the repost is the only copy left.
            if await fetch(channel, case.message_id):
                return await self._abandon(channel, case, case.repost_ids, cause_of(error))
        await self._store.change(case, state="replaced")
        return None

    async def drop_if_stray(self, repost: discord.Message) -> None:
        """discord.py sends again after a 5xx, and Discord may have posted both."""
        assert repost.guild
        if not (case_id := buttons.case_reposted_by(repost)):
            return
        if finished := self._under_way.get(case_id):
            await finished.wait()
        case = await self._store.case(repost.guild.id, case_id)
        if case and repost.id not in case.repost_ids:
            await self._reposts.take_back(repost.channel, [repost.id])

    async def _abandon(self, channel: Any, case: Case, posted: list[int], why: str) -> None:
        with surviving("take a repost back"):
            await self._reposts.take_back(channel, posted)
        await self._store.change(case, state="kept", repost_ids=[], note=why)

    @contextmanager
    def _working_on(self, case: Case) -> Iterator[None]:
        self._under_way[case.id] = asyncio.Event()
        try:
            yield
        finally:
            self._under_way.pop(case.id).set()
