"""What the buttons do: moderators confirm or undo a case, and an author withdraws a repost."""

from typing import Any

import discord

from safechat_discord import buttons
from safechat_discord.failures import DISCORD_FAILED, cause_of, surviving
from safechat_discord.lookups import channel_of, fetch
from safechat_discord.posting import whisper, with_text
from safechat_discord.reports import report
from safechat_discord.reposts import Reposts, copies
from safechat_discord.store import Store
from safechat_discord.tables import Case

_ERASED = "The record of this case has expired or was erased."


class Reviews:
    def __init__(self, store: Store, reposts: Reposts) -> None:
        self._store, self._reposts = store, reposts

    async def press(self, interaction: discord.Interaction) -> None:
        data: Any = interaction.data
        press = buttons.parse(data.get("custom_id"))
        if not press or not (guild := interaction.guild):
            return None
        action, first, second = press
        if action == "withdraw" and interaction.user.id != second:
            return await whisper(interaction, "Only its author can withdraw this.")
        held = interaction.permissions
        if action != "withdraw" and not (held.manage_messages or held.manage_guild):
            return await whisper(interaction, "This needs the Manage Messages permission.")
        await interaction.response.defer()
        try:
            if action == "next":
                await self._next(interaction, guild, first, second)
            elif action == "withdraw":
                await self._withdraw(interaction, await self._store.case(guild.id, first))
            elif case := await self._store.case(guild.id, first):
                await self._review(interaction, guild, case, undo=action == "undo")
            else:
                await whisper(interaction, _ERASED)
        except DISCORD_FAILED as error:
            await whisper(interaction, f"That did not work: {cause_of(error)}.")
        return None

    async def _next(
        self, interaction: discord.Interaction, guild: discord.Guild, since: int, until: int
    ) -> None:
        unreviewed = (Case.created_at.between(since, until), Case.review.is_(None))
        for case in await self._store.cases(guild.id, *unreviewed, limit=1):
            return await whisper(interaction, **report(case, interaction.channel))
        return await whisper(interaction, "All of these have been reviewed.")

    async def _withdraw(self, interaction: discord.Interaction, case: Case | None) -> None:
        assert interaction.message
        if case and case.state != "replaced":
            return await whisper(interaction, "This is not finished yet. Try again in a moment.")
        posted = case.repost_ids if case else [interaction.message.id]
        await self._reposts.take_back(interaction.channel, posted)
        if not case:
            return await whisper(interaction, "Withdrawn.")
        await self._store.change(case, state="withdrawn", repost_ids=[])
        return await whisper(interaction, **with_text("Withdrawn. You wrote:", case.text))

    async def _review(
        self, interaction: discord.Interaction, guild: discord.Guild, case: Case, undo: bool
    ) -> None:
        review, strike = "undone" if undo else "confirmed", case.strike
        first = Case.review.is_(None)  # two moderators may press at once
        if not await self._store.change(case, first, review=review, strike=strike and not undo):
            return await whisper(interaction, "Another moderator has dealt with this.")
        try:
            if undo and case.state in ("replaced", "removed"):
                await self._restore(guild, case)
        except Exception:
            await self._store.change(case, review=None, strike=strike)
            raise
        if undo and case.timed_out:
            with surviving("lift a timeout"):
                await (await guild.fetch_member(case.author_id)).timeout(None)
        assert interaction.message
        embed = interaction.message.embeds[0]
        embed.add_field(name=review.title(), value=interaction.user.mention, inline=False)
        await interaction.edit_original_response(embed=embed, view=None)
        return None

    async def _restore(self, guild: discord.Guild, case: Case) -> None:
        channel = await channel_of(guild, case.channel_id)
        last = await fetch(channel, case.repost_ids[-1]) if case.repost_ids else None
        await self._reposts.post(
            channel,
            case.text,
            "Restored by a moderator",
            name=case.author_name,
            files=await copies(last.attachments) if last else (),
        )
        with surviving("take a repost back"):
            await self._reposts.take_back(channel, case.repost_ids)
