"""Fits users' text into Discord's messages, where it must ping nobody and pose as nothing."""

import io
from collections.abc import Iterator
from typing import Any

import discord

MESSAGE_CHARS = 2000
SILENT = discord.AllowedMentions.none()


def units(text: str) -> int:
    """Length in UTF-16, which is never less than Discord's own count."""
    return len(text.encode("utf-16-le")) // 2


def _head(text: str, room: int) -> str:
    return text.encode("utf-16-le")[: 2 * room].decode("utf-16-le", "ignore")


def shortened(text: str, room: int) -> str:
    return text if units(text) <= room else _head(text, room - 1) + "…"


def in_parts(text: str, room: int = MESSAGE_CHARS) -> Iterator[str]:
    while units(text) > room:
        head = _head(text, room)
        gaps = (head.rfind(gap) + 1 for gap in ("\n", ". ", " "))
        cut = next((at for at in gaps if at > len(head) // 2), len(head))
        yield text[:cut]
        text = text[cut:]
    yield text


def literal(text: str, room: int) -> str:
    """Shown as typed: a link cannot hide behind a label in the bot's own message."""
    return shortened(discord.utils.escape_markdown(text, ignore_links=False), room)


def with_text(lead: str, text: str) -> dict[str, Any]:
    """A message that hands someone a text to copy, whole: in a file if it does not fit."""
    content = f"{lead}\n```\n{text}\n```"
    if units(content) <= MESSAGE_CHARS and "```" not in text:
        return {"content": content}
    return {"content": lead, "files": [discord.File(io.BytesIO(text.encode()), "message.txt")]}


async def whisper(interaction: discord.Interaction, content: str = "", **more: Any) -> None:
    """An answer that only the caller sees."""
    deferred = interaction.response.is_done()
    send = interaction.followup.send if deferred else interaction.response.send_message
    await send(content, ephemeral=True, allowed_mentions=SILENT, **more)
