"""Finds every piece of text that a message puts in front of people."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import discord

_NAMES_A_THREAD = (discord.MessageType.thread_created, discord.MessageType.channel_name_change)


@dataclass(frozen=True)
class Reading:
    content: str  # the only piece that can be rephrased
    title: str = ""  # of the thread that it starts or renames
    extras: str = ""
    context: str = ""

    @property
    def pieces(self) -> tuple[str, str, str]:
        return self.content, self.title, self.extras

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (self.title, self.content, self.extras)))


def read(message: discord.Message) -> Reading:
    answered = message.reference.resolved if message.reference else None
    if message.type is discord.MessageType.reply and isinstance(answered, discord.Message):
        return replace(_own_text(message), context=_own_text(answered).text)
    return _own_text(message)


def version_of(message: discord.Message) -> int:
    """A pin or a link preview leaves this as it was."""
    return round(message.edited_at.timestamp() * 1000) if message.edited_at else 0


def _own_text(message: discord.Message) -> Reading:
    if message.type in _NAMES_A_THREAD:
        return Reading("", title=message.content)
    if message.is_system():
        return Reading("")
    # A person's embeds are Discord's previews of their links, not their words.
    extras = list(_attached(message, with_embeds=message.author.bot))
    for forward in message.message_snapshots:
        extras += (forward.content, *_attached(forward, with_embeds=True))
    if message.poll:
        extras += (message.poll.question, *(answer.text for answer in message.poll.answers))
    opens_post = isinstance(message.channel, discord.Thread) and message.id == message.channel.id
    title = getattr(message.channel, "name", "") if opens_post else ""
    return Reading(message.content, title, "\n".join(filter(None, extras)))


def _attached(
    message: discord.Message | discord.MessageSnapshot, with_embeds: bool
) -> Iterator[str | None]:
    for file in message.attachments:
        yield from (file.filename.rsplit(".", 1)[0].replace("_", " "), file.description)
    yield from (sticker.name for sticker in message.stickers)
    yield from _labels(getattr(message, "components", ()))  # unset if Discord sent none
    for embed in message.embeds if with_embeds else ():
        yield from (embed.author.name, embed.title, embed.description, embed.footer.text)
        yield from (text for field in embed.fields for text in (field.name, field.value))


def _labels(components: Iterable[Any]) -> Iterator[str | None]:
    for component in components:
        yield from (getattr(component, name, None) for name in ("content", "label", "placeholder"))
        for name in ("children", "options"):
            yield from _labels(getattr(component, name, ()))
