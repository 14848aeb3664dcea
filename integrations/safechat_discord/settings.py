"""One server's choices. They are stored as JSON, so a new field needs only a default."""

from functools import cached_property
from typing import Literal

import discord
from pydantic import BaseModel, ConfigDict

from safechat import Policy
from safechat_discord.word_lists import WordLists

Mode = Literal["off", "observe", "nudge", "replace", "remove"]

DAY_SECONDS = 86_400

_NO_CIVIL_VERSION = {name for name, rule in Policy().user.items() if rule.action == "block"}


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True)

    mode: Mode = "observe"
    channel_modes: dict[int, Mode] = {}
    report_channel: int | None = None
    thresholds: dict[str, float] = {}
    exempt_roles: frozenset[int] = frozenset()
    allowed_words: frozenset[str] = frozenset()
    blocked_words: frozenset[str] = frozenset()
    strikes_to_timeout: int = 0  # never
    strike_hours: int = 24
    timeout_minutes: int = 10
    support_message: str | None = None  # the policy's
    retention_days: int = 30

    @cached_property
    def words(self) -> WordLists:
        return WordLists(self.allowed_words, self.blocked_words)

    def mode_in(self, channel: discord.abc.Snowflake) -> Mode:
        """A thread follows its channel, and a channel its category."""
        parent = channel.parent if isinstance(channel, discord.Thread) else channel
        places = (channel.id, getattr(parent, "id", 0), getattr(parent, "category_id", 0))
        return next(
            (self.channel_modes[at] for at in places if at in self.channel_modes), self.mode
        )

    def exempts(self, author: discord.abc.User) -> bool:
        return any(role.id in self.exempt_roles for role in getattr(author, "roles", ()))

    def applied_to(self, policy: Policy) -> Policy:
        """Setting a threshold on something that the policy allows switches it on."""
        rules = dict(policy.user)
        for name, threshold in self.thresholds.items():
            action = rules[name].action
            if action == "allow" and name != "self_harm":
                action = "block" if name in _NO_CIVIL_VERSION else "rephrase"
            rules[name] = rules[name].model_copy(update={"threshold": threshold, "action": action})
        return policy.model_copy(update={"user": rules})
