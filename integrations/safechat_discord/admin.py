"""/safechat: the commands for whoever manages a server."""

import io
import json
from typing import Any, Literal

import discord
from discord import app_commands
from discord.app_commands import Range

from safechat_discord import permissions
from safechat_discord.posting import MESSAGE_CHARS, shortened, whisper
from safechat_discord.reports import tally
from safechat_discord.settings import Mode, Settings
from safechat_discord.store import Store
from safechat_discord.tables import Case
from safechat_discord.word_lists import comparable

Category = Literal[
    "offensive",
    "toxicity",
    "insult",
    "profanity",
    "threat",
    "identity_attack",
    "sexual",
    "toxicity_agreement",
    "self_harm",
]
Place = discord.abc.GuildChannel | discord.Thread

_MOST_WORDS = 1000


def _guild(interaction: discord.Interaction) -> discord.Guild:
    assert interaction.guild
    return interaction.guild


@app_commands.guild_only()
@app_commands.default_permissions(manage_guild=True)
class Admin(app_commands.Group, name="safechat", description="Set up and review moderation"):
    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store

    async def interaction_check(self, interaction: discord.Interaction) -> bool:
        # A server can open a command to anyone, whatever its default permissions say.
        own_records = interaction.command is self.forget and (
            interaction.namespace.member in (None, interaction.user)
            and not interaction.namespace.everyone
        )
        if not interaction.guild or not (interaction.permissions.manage_guild or own_records):
            await whisper(interaction, "This needs the Manage Server permission.")
            return False
        await interaction.response.defer(ephemeral=True)
        return True

    @app_commands.command()
    async def setup(
        self,
        interaction: discord.Interaction,
        reports: discord.TextChannel | None = None,
        strikes_to_timeout: Range[int, 0, 100] | None = None,
        strike_hours: Range[int, 1, 720] | None = None,
        timeout_minutes: Range[int, 1, 40_000] | None = None,
        retention_days: Range[int, 1, 365] | None = None,
        support_message: Range[str, 1, 1000] | None = None,
    ) -> None:
        """Choose the moderators' channel, timeouts and more. What you leave out stays as it is.

        Args:
            reports: Where reports go. Choose a channel that only moderators can read
            strikes_to_timeout: Time a member out at this many strikes. 0 means never
            strike_hours: How long a strike counts
            timeout_minutes: How long a timeout lasts
            retention_days: How long flagged messages are kept
            support_message: What to send to someone who seems to be in distress
        """
        given = {
            "report_channel": reports.id if reports else None,
            "strikes_to_timeout": strikes_to_timeout,
            "strike_hours": strike_hours,
            "timeout_minutes": timeout_minutes,
            "retention_days": retention_days,
            "support_message": support_message,
        }
        await self._change(interaction, **{k: v for k, v in given.items() if v is not None})

    @app_commands.command()
    async def mode(
        self,
        interaction: discord.Interaction,
        mode: Mode | None = None,
        channel: Place | None = None,
    ) -> None:
        """Choose what happens to a flagged message.

        Args:
            mode: Leave it out to go back to the default
            channel: A channel, thread or category. Leave it out for the whole server
        """
        if channel:
            await self._change(interaction, channel_modes=_with(channel.id, mode))
        else:
            await self._change(interaction, mode=mode or "observe")

    @app_commands.command()
    async def threshold(
        self,
        interaction: discord.Interaction,
        category: Category,
        value: Range[float, 0.01, 1.0] | None = None,
    ) -> None:
        """Set the score at which a category is flagged.

        Args:
            category: What the judge scores
            value: Lower is stricter. Leave it out to go back to the default
        """
        await self._change(interaction, thresholds=_with(category, value))

    @app_commands.command()
    async def exempt(
        self, interaction: discord.Interaction, role: discord.Role, exempt: bool = True
    ) -> None:
        """Leave the members of a role alone.

        Args:
            role: Whose messages are not judged
            exempt: False takes the exemption away
        """
        await self._change(
            interaction, exempt_roles=lambda ids: ids | {role.id} if exempt else ids - {role.id}
        )

    @app_commands.command()
    async def words(
        self,
        interaction: discord.Interaction,
        action: Literal["allow", "block", "clear"],
        words: str,
    ) -> None:
        """Always allow, or always block, some words.

        Args:
            action: Clear leaves them to the judge again
            words: Words or phrases, with commas between
        """
        given = {comparable(word) for word in words.split(",")} - {""}
        now = self._store.settings(_guild(interaction).id)
        if action != "clear" and len(given | now.allowed_words | now.blocked_words) > _MOST_WORDS:
            return await whisper(interaction, f"The lists hold {_MOST_WORDS:,} words. Clear some.")
        return await self._change(
            interaction,
            allowed_words=lambda old: old | given if action == "allow" else old - given,
            blocked_words=lambda old: old | given if action == "block" else old - given,
        )

    @app_commands.command()
    async def status(self, interaction: discord.Interaction) -> None:
        """Show the settings, and any permission that the bot lacks."""
        await _show(interaction, self._store.settings(_guild(interaction).id))

    @app_commands.command()
    async def stats(self, interaction: discord.Interaction) -> None:
        """Count what was flagged, and what came of it."""
        guild_id = _guild(interaction).id
        embed = discord.Embed(
            title=f"The last {self._store.settings(guild_id).retention_days} days"
        )
        for name, column in {
            "Why": Case.category,
            "Done": Case.state,
            "Review": Case.review,
        }.items():
            counts = await self._store.counts(guild_id, column, column.is_not(None))
            embed.add_field(name=name, value=tally(counts))
        await whisper(interaction, embed=embed)

    @app_commands.command()
    async def export(self, interaction: discord.Interaction) -> None:
        """Download the moderators' decisions as a labelled file."""
        guild = _guild(interaction)
        lines = [
            json.dumps(
                {
                    "text": case.text,
                    "context": case.context,
                    "label": int(case.review == "confirmed"),
                }
            )
            for case in await self._store.cases(guild.id, Case.review.is_not(None))
            if permissions.may_read(interaction.user, guild.get_channel_or_thread(case.channel_id))
        ]
        file = discord.File(io.BytesIO("\n".join([*lines, ""]).encode()), "decisions.jsonl")
        await whisper(interaction, f"{len(lines):,} decisions.", file=file)

    @app_commands.command()
    async def forget(
        self,
        interaction: discord.Interaction,
        member: discord.User | None = None,
        everyone: bool = False,
    ) -> None:
        """Erase stored messages and strikes.

        Args:
            member: Whose records. Leave it out for your own
            everyone: Erase the records of the whole server
        """
        whose = [] if everyone else [Case.author_id == (member or interaction.user).id]
        erased = await self._store.forget(_guild(interaction).id, *whose)
        await whisper(interaction, f"Erased {erased:,} records.")

    async def _change(self, interaction: discord.Interaction, **changes: Any) -> None:
        await _show(interaction, await self._store.configure(_guild(interaction).id, **changes))


def _with(key: object, value: object) -> Any:
    return lambda old: {k: v for k, v in (old | {key: value}).items() if v is not None}


async def _show(interaction: discord.Interaction, settings: Settings) -> None:
    problems = permissions.problems(interaction.client, _guild(interaction), settings)
    timeouts = (
        f"{settings.timeout_minutes} minutes, at {settings.strikes_to_timeout} strikes "
        f"in {settings.strike_hours} hours"
    )
    rows = {
        "Mode": [settings.mode, *(f"<#{at}> {m}" for at, m in settings.channel_modes.items())],
        "Reports": [f"<#{settings.report_channel}>"] if settings.report_channel else [],
        "Thresholds": [f"{name} {value:g}" for name, value in settings.thresholds.items()],
        "Exempt": [f"<@&{role}>" for role in settings.exempt_roles],
        "Allowed words": sorted(settings.allowed_words),
        "Blocked words": sorted(settings.blocked_words),
        "Timeouts": [timeouts] if settings.strikes_to_timeout else [],
        "Flagged messages are kept for": [f"{settings.retention_days} days"],
    }
    embed = discord.Embed()
    for name, values in rows.items():
        embed.add_field(name=name, value=shortened(", ".join(values) or "none", 700))
    summary = "\n".join(problems) or "The bot has everything it needs."
    await whisper(interaction, shortened(summary, MESSAGE_CHARS), embed=embed)
