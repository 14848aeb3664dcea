"""Finds what an id stands for, asking Discord for whatever is not cached."""

from typing import Any

import discord


async def channel_of(guild: discord.Guild, channel_id: int) -> Any:
    return guild.get_channel_or_thread(channel_id) or await guild.fetch_channel(channel_id)


async def fetch(channel: Any, message_id: int) -> discord.Message | None:
    try:
        message: discord.Message = await channel.fetch_message(message_id)
    except discord.NotFound:
        return None
    return message
