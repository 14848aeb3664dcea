"""Posts text under a member's name through a channel webhook, always marked as the bot's doing."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import discord

from safechat_discord.posting import MESSAGE_CHARS, SILENT, in_parts, shortened, units

_REFUSED_NAME = re.compile(r"clyde|discord|```|^\s*(everyone|here)?\s*$", re.IGNORECASE)
_ANY_NAME = "A member"
_UNKNOWN_WEBHOOK, _INVALID_FORM = 10015, 50035


class Reposts:
    def __init__(self, bot: discord.Client) -> None:
        self._bot = bot
        self._webhooks: dict[int, discord.Webhook] = {}
        self._finding = defaultdict[int, asyncio.Lock](asyncio.Lock)

    def are_ours(self, message: discord.Message) -> bool:
        webhook = self._webhooks.get(_home(message.channel).id)
        known = webhook is not None and message.webhook_id == webhook.id
        return known or message.application_id == self._bot.application_id

    async def post(
        self,
        channel: Any,
        text: str,
        mark: str,
        *,
        name: str,
        files: Sequence[discord.File] = (),
        **options: Any,
    ) -> list[int]:
        """The ids of the messages that it took. If one fails, those before it are taken back."""
        footer, posted = f"\n-# {mark}", list[int]()
        parts = list(in_parts(text, MESSAGE_CHARS - units(footer)))
        name = _ANY_NAME if _REFUSED_NAME.search(name) else shortened(name, 80)
        try:
            for number, part in enumerate(parts, 1):
                attached = files if number == len(parts) else ()
                posted.append(await self._send(channel, part + footer, name, attached, options))
        except Exception:
            await self.take_back(channel, posted)
            raise
        return posted

    async def take_back(self, channel: Any, message_ids: Sequence[int]) -> None:
        for message_id in message_ids:
            with suppress(discord.NotFound):
                try:
                    await channel.get_partial_message(message_id).delete()
                except discord.Forbidden:  # a webhook needs no permission for its own messages
                    webhook = await self._webhook(channel)
                    await webhook.delete_message(message_id, **_thread(channel))

    async def _send(
        self,
        channel: Any,
        content: str,
        name: str,
        files: Sequence[discord.File],
        options: dict[str, Any],
        may_repair: bool = True,
    ) -> int:
        webhook = await self._webhook(channel)
        try:
            sent: discord.WebhookMessage = await webhook.send(
                content,
                username=name,
                files=files,
                allowed_mentions=SILENT,
                wait=True,
                **_thread(channel),
                **options,
            )
        except discord.HTTPException as error:
            # Both of these mean that nothing was posted, so sending again cannot double it.
            if error.code == _UNKNOWN_WEBHOOK and self._webhooks.get(_home(channel).id) is webhook:
                del self._webhooks[_home(channel).id]
            if not may_repair or error.code not in (_UNKNOWN_WEBHOOK, _INVALID_FORM):
                raise
            for file in files:
                file.reset()
            name = _ANY_NAME if error.code == _INVALID_FORM else name
            return await self._send(channel, content, name, files, options, may_repair=False)
        return sent.id

    async def _webhook(self, channel: Any) -> discord.Webhook:
        home = _home(channel)
        async with self._finding[home.id]:
            if home.id not in self._webhooks:
                ours = [w for w in await home.webhooks() if w.token and w.user == self._bot.user]
                webhook = ours[0] if ours else await home.create_webhook(name="safechat")
                self._webhooks[home.id] = webhook
            return self._webhooks[home.id]


def _home(channel: Any) -> Any:
    """A thread has no webhooks of its own."""
    return (channel.parent or channel) if isinstance(channel, discord.Thread) else channel


def _thread(channel: Any) -> dict[str, Any]:
    return {"thread": channel} if isinstance(channel, discord.Thread) else {}


async def copies(attachments: Sequence[discord.Attachment]) -> list[discord.File]:
    return [await each.to_file(spoiler=each.is_spoiler()) for each in attachments]
