"""Deletes messages, in bulk when they pile up. Less urgent traffic waits until they are gone."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta
from typing import Any

import discord

_BULK = 100
_BULK_AGE = timedelta(days=13)  # Discord's limit is 14
_LONGEST_YIELD_SECONDS = 30


class Deletions:
    def __init__(self) -> None:
        self._waiting = defaultdict[int, dict[int, Any]](dict)
        self._busy: dict[int, asyncio.Task[None]] = {}
        self._guild_of: dict[int, int] = {}

    async def delete(self, message: discord.Message) -> None:
        """A message that is gone already counts as deleted."""
        assert message.guild
        if discord.utils.utcnow() - message.created_at > _BULK_AGE:
            with suppress(discord.NotFound):
                await message.delete()
            return
        channel = message.channel
        done = self._waiting[channel.id].setdefault(message.id, asyncio.Future[None]())
        if channel.id not in self._busy:
            self._guild_of[channel.id] = message.guild.id
            self._busy[channel.id] = asyncio.create_task(self._drain(channel))
        await asyncio.shield(done)

    async def finished(self, guild_id: int) -> None:
        busy = [task for at, task in self._busy.items() if self._guild_of[at] == guild_id]
        if busy:
            await asyncio.wait(busy, timeout=_LONGEST_YIELD_SECONDS)

    async def _drain(self, channel: Any) -> None:
        waiting = self._waiting[channel.id]
        while waiting:
            batch = {message_id: waiting.pop(message_id) for message_id in list(waiting)[:_BULK]}
            try:
                with suppress(discord.NotFound):
                    await channel.delete_messages(list(map(discord.Object, batch)))
            except Exception as error:
                for done in batch.values():
                    done.set_exception(error)
            else:
                for done in batch.values():
                    done.set_result(None)
        del self._busy[channel.id], self._waiting[channel.id], self._guild_of[channel.id]
