"""The commands that anyone may use. Only the caller sees their answers."""

from datetime import UTC, datetime

import discord
from discord import app_commands

from safechat_discord.posting import literal, whisper, with_text
from safechat_discord.reading import Reading, read
from safechat_discord.screening import Screener
from safechat_discord.store import Store
from safechat_discord.tables import Case

_SHOWN = 500

Command = app_commands.Command | app_commands.ContextMenu  # type: ignore[type-arg]


def member_commands(store: Store, screener: Screener) -> list[Command]:
    @app_commands.command()
    async def rephrase(interaction: discord.Interaction, text: str) -> None:
        """Get a civil version of what you want to say. Only you see it.

        Args:
            text: What you want to say
        """
        await interaction.response.defer(ephemeral=True)
        settings = store.settings(interaction.guild_id or 0)
        civil = await screener.civil(Reading(text), settings, "assistant")
        if civil is None:
            await whisper(interaction, "I found no civil way to say that.")
        elif civil == text:
            await whisper(interaction, "That reads fine as it is.")
        else:
            await whisper(interaction, **with_text("You could say:", civil))

    @app_commands.command()
    @app_commands.guild_only()
    async def mydata(interaction: discord.Interaction, erase: bool = False) -> None:
        """See your removed and flagged messages in this server, or erase them.

        Args:
            erase: Erase them for good
        """
        await interaction.response.defer(ephemeral=True)
        guild_id, own = interaction.guild_id or 0, Case.author_id == interaction.user.id
        if erase:
            await whisper(interaction, f"Erased {await store.forget(guild_id, own):,} records.")
        elif cases := await store.cases(guild_id, own, limit=_SHOWN):
            await whisper(
                interaction, **with_text("Newest first:", "\n\n".join(map(_entry, cases)))
            )
        else:
            await whisper(interaction, "Nothing of yours is stored.")

    @app_commands.context_menu(name="Check message")
    async def check(interaction: discord.Interaction, message: discord.Message) -> None:
        await interaction.response.defer(ephemeral=True)
        settings = store.settings(interaction.guild_id or 0)
        (finding,) = await screener.screen([(read(message), settings)])
        if finding.category:
            quote = literal(finding.quote, 1500)
            await whisper(
                interaction, f"Flagged: {finding.category} ({finding.score:.2f})\n>>> {quote}"
            )
        else:
            await whisper(interaction, f"Not flagged (highest score {finding.score:.2f}).")

    return [rephrase, mydata, check]


def _entry(case: Case) -> str:
    when = datetime.fromtimestamp(case.created_at, UTC)
    return f"{when:%Y-%m-%d %H:%M} UTC, {case.state} ({case.category}):\n{case.text}"
