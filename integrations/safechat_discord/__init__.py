"""A Discord moderator that offers better words, as a bot of its own or as a cog in yours."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from safechat_discord.cog import SafeChatCog
else:

    def __getattr__(name: str) -> Any:
        # On first use, so that the command line does not wait for discord.py.
        if name not in __all__:
            raise AttributeError(f"module 'safechat_discord' has no attribute {name!r}")
        from safechat_discord.cog import SafeChatCog

        return SafeChatCog


__all__ = ["SafeChatCog"]
