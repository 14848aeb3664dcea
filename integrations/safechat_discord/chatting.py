"""The chat bot: it answers mentions, DMs and /chat through the pipeline's `respond`."""

import asyncio
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any

import discord
from cachetools import LRUCache, TTLCache
from discord import app_commands

from safechat import SafeChatPipeline
from safechat.errors import TextTooLongError
from safechat_discord.failures import surviving
from safechat_discord.posting import SILENT, in_parts, whisper

COOLDOWN_SECONDS = 5.0
_KEPT_TURNS = 20
_CHANNELS = 1000
_MOST_WAITING = 8
_TRY_LATER = "One moment, please: ask me again in a few seconds."


class Chat:
    def __init__(self, bot: discord.Client, pipe: SafeChatPipeline) -> None:
        self._bot, self._pipe = bot, pipe
        self._histories: MutableMapping[int, list[dict[str, Any]]] = LRUCache(_CHANNELS)
        self._cooling: MutableMapping[int, bool] = TTLCache(100_000, COOLDOWN_SECONDS)
        self._answered: MutableMapping[int, bool] = LRUCache(10_000)
        self._one_at_a_time, self._waiting = asyncio.Lock(), 0  # leaves the judge room to work

    async def hear(self, message: discord.Message) -> None:
        me = self._bot.user
        addressed = me and (message.guild is None or me in message.mentions)
        if not (me and addressed) or message.author.bot or message.id in self._answered:
            return
        self._answered[message.id] = True
        text = message.content.replace(f"<@{me.id}>", "").replace(f"<@!{me.id}>", "").strip()
        if message.is_system() or not self._admits(message.author):
            return
        async with message.channel.typing():
            answer = await self._answer(message.channel.id, text or "Hello")
        reference = message.to_reference(fail_if_not_exists=False)  # it may have been replaced
        for part in in_parts(answer):
            await message.channel.send(part, reference=reference, allowed_mentions=SILENT)

    def command(self) -> app_commands.Command[Any, ..., None]:
        @app_commands.command()
        async def chat(interaction: discord.Interaction, message: str) -> None:
            """Talk to the bot.

            Args:
                message: What you want to say
            """
            if not self._admits(interaction.user):
                return await whisper(interaction, _TRY_LATER)
            await interaction.response.defer()
            for part in in_parts(await self._answer(interaction.channel_id or 0, message)):
                await interaction.followup.send(part, allowed_mentions=SILENT)
            return None

        return chat

    def _admits(self, user: discord.abc.User) -> bool:
        if user.id in self._cooling:
            return False
        self._cooling[user.id] = True
        return True

    async def _answer(self, channel_id: int, text: str) -> str:
        if self._waiting >= _MOST_WAITING:
            return _TRY_LATER
        self._waiting += 1
        try:
            async with self._one_at_a_time:
                with surviving("answer a chat message"):
                    with suppress(TextTooLongError):
                        reply = await self._pipe.arespond(text, self._histories.get(channel_id))
                        self._histories[channel_id] = reply.history[-_KEPT_TURNS:]
                        return reply.text
                    return "That is too long for me. Could you shorten it?"
            return self._pipe.policy.replies["fallback"]
        finally:
            self._waiting -= 1
