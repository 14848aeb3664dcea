"""Tells an author what happened: by DM or, failing that, in a note that quotes nothing."""

from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from typing import Any

import discord
from cachetools import TTLCache

from safechat_discord.failures import DISCORD_FAILED
from safechat_discord.posting import SILENT, literal, with_text
from safechat_discord.tables import Case

NOTE_SECONDS = 20.0
_SUPPORT_NOTE_SECONDS = 120
_NOTICES_A_MINUTE = 5  # for one author; /mydata has the rest
_REMEMBERED = 100_000


def _recent(seconds: float) -> MutableMapping[Any, Any]:
    return TTLCache(_REMEMBERED, seconds)


class Notices:
    def __init__(self) -> None:
        self._sent, self._supported = _recent(60), _recent(3600)
        # Refusals count towards a ban of the bot's address, so a closed door is tried rarely.
        self._closed, self._noted = _recent(600), _recent(NOTE_SECONDS)

    async def nudge(self, message: discord.Message, case: Case, civil: str | None) -> None:
        lead = f"Your message {message.jump_url} may come across badly ({case.category})."
        if civil:
            letter = with_text(f"{lead} You could edit it to say:", civil)
        else:
            letter = {"content": f"{lead} Please edit or delete it."}
        note = "that may come across badly. `/rephrase` can suggest other words, in private."
        await self._tell(message, letter, note)

    async def removed(
        self, message: discord.Message, case: Case, files: Sequence[discord.File]
    ) -> None:
        place = literal(message.guild.name, 200) if message.guild else ""
        lead = f"Your message in {place} was removed ({case.category}). This is what you wrote:"
        letter = with_text(lead, case.text)
        letter["files"] = [*letter.get("files", ()), *files][:10]
        await self._tell(message, letter, "your message was removed. `/mydata` shows it to you.")

    async def support(self, message: discord.Message, words: str) -> None:
        if message.author.bot or message.author.id in self._supported:
            return
        self._supported[message.author.id] = True
        if not await self._privately(message.author, {"content": words}):
            await message.channel.send(
                words,
                reference=message.to_reference(fail_if_not_exists=False),
                allowed_mentions=SILENT,
                delete_after=_SUPPORT_NOTE_SECONDS,
            )

    async def _tell(self, message: discord.Message, letter: dict[str, Any], note: str) -> None:
        author = message.author
        sent = self._sent.setdefault(author.id, [])
        if author.bot or len(sent) >= _NOTICES_A_MINUTE:
            return
        sent.append(message.id)
        if await self._privately(author, letter):
            return
        noted = self._noted.setdefault(message.channel.id, set())
        if author.id not in noted and len(noted) < _NOTICES_A_MINUTE:
            noted.add(author.id)
            await message.channel.send(
                f"{author.mention}, {note}",
                reference=message.to_reference(fail_if_not_exists=False),
                allowed_mentions=SILENT,
                delete_after=NOTE_SECONDS,
            )

    async def _privately(self, user: discord.User | discord.Member, letter: dict[str, Any]) -> bool:
        if user.id not in self._closed:
            with suppress(*DISCORD_FAILED):
                try:
                    await user.send(allowed_mentions=SILENT, **letter)
                except discord.Forbidden:
                    self._closed[user.id] = True
                else:
                    return True
        return False
