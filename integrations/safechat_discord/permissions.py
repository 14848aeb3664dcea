"""What the bot needs to be allowed, and who may read what."""

from collections import defaultdict

import discord

from safechat_discord.settings import Mode, Settings

_ALWAYS = discord.Permissions(view_channel=True)
_TO_SPEAK = _ALWAYS | discord.Permissions(
    send_messages=True, send_messages_in_threads=True, read_message_history=True
)
_TO_REMOVE = _TO_SPEAK | discord.Permissions(manage_messages=True, manage_threads=True)

FOR_MODE: dict[Mode, discord.Permissions] = {
    "off": discord.Permissions.none(),
    "observe": _ALWAYS,
    "nudge": _TO_SPEAK,
    "remove": _TO_REMOVE,
    "replace": _TO_REMOVE | discord.Permissions(manage_webhooks=True),
}
TO_REPORT = _ALWAYS | discord.Permissions(send_messages=True, embed_links=True)
WANTED = FOR_MODE["replace"] | TO_REPORT | discord.Permissions(moderate_members=True)


def problems(bot: discord.Client, guild: discord.Guild, settings: Settings) -> list[str]:
    """What keeps the bot from doing as `settings` say, in words for a server's manager."""
    found = []
    if not bot.intents.message_content:
        found.append("The Message Content intent is off, so messages cannot be read.")
    if not (reports := guild.get_channel(settings.report_channel or 0)):
        found.append("Reports go nowhere. Choose a channel with `/safechat setup reports:`.")
    if settings.strikes_to_timeout and not guild.me.guild_permissions.moderate_members:
        found.append("Timeouts need the Moderate Members permission.")
    places = defaultdict[str, list[str]](list)
    for channel in guild.channels:
        needed, held = FOR_MODE[settings.mode_in(channel)], channel.permissions_for(guild.me)
        lacking = (needed | TO_REPORT if channel == reports else needed) & ~held
        if lacking.value and not isinstance(channel, discord.CategoryChannel):
            names = [name for name, on in lacking if on] if held.view_channel else ["view_channel"]
            places[", ".join(names).replace("_", " ").title()].append(channel.mention)
    return found + [f"Missing {names} in {' '.join(where)}" for names, where in places.items()]


def may_read(user: discord.abc.User, channel: object) -> bool:
    if not isinstance(user, discord.Member):
        return False
    if not isinstance(channel, discord.Thread | discord.abc.GuildChannel):  # deleted, or archived
        return user.guild_permissions.administrator
    held = channel.permissions_for(user)
    private = isinstance(channel, discord.Thread) and channel.is_private()
    return held.view_channel and (held.manage_threads or not private)


def may_quote(source: object, audience: discord.abc.GuildChannel) -> bool:
    """Whether everyone who can read `audience` can surely read `source`.

    The bot does not know the members, so it reasons from roles, and says no when in doubt.
    """
    if isinstance(source, discord.Thread):
        return not source.is_private() and may_quote(source.parent, audience)
    if not isinstance(source, discord.abc.GuildChannel):
        return False
    if source == audience:
        return True
    guild = source.guild
    there, here = (
        {who.id: overwrite.view_channel for who, overwrite in channel.overwrites.items()}
        for channel in (source, audience)
    )
    if any(view is False for who, view in there.items() if who != guild.id):
        return False
    if _reads(guild.default_role, source):
        return True
    roles = [role for role in guild.roles if role != guild.self_role]
    members = [who for who, view in here.items() if view and not guild.get_role(who)]
    return all(_reads(role, source) for role in roles if _reads(role, audience)) and all(
        there.get(who) or who == guild.me.id for who in members
    )


def _reads(role: discord.Role, channel: discord.abc.GuildChannel) -> bool:
    return channel.permissions_for(role).view_channel
