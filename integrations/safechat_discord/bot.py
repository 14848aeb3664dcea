"""The stand-alone bot: the cog, a login, and one line for each way that starting can fail."""

import asyncio
import logging
import os
import signal
from contextlib import suppress
from typing import Any

import aiohttp
import discord
from discord.ext import commands

from safechat import SafeChatPipeline
from safechat_discord.cog import SafeChatCog
from safechat_discord.permissions import WANTED
from safechat_discord.posting import SILENT
from safechat_discord.store import SetupError

_PORTAL = "https://discord.com/developers/applications"

log = logging.getLogger(__name__)


class Bot(commands.AutoShardedBot):
    def __init__(
        self, pipe: SafeChatPipeline, database: str | None, chat: bool, **options: Any
    ) -> None:
        intents = discord.Intents(guilds=True, messages=True, message_content=True)
        super().__init__((), help_command=None, intents=intents, allowed_mentions=SILENT, **options)
        self.safechat = SafeChatCog(self, pipe, database=database, chat=chat)

    async def setup_hook(self) -> None:
        assert self.application_id
        invite = discord.utils.oauth_url(self.application_id, permissions=WANTED)
        log.info("Invite the bot to a server: %s", invite)
        await self.add_cog(self.safechat)
        if 0 in (self.shard_ids or [0]):  # commands are global, so one process announces them
            await self.tree.sync()

    async def on_message(self, message: discord.Message) -> None:
        """There are no prefix commands to look for."""

    async def on_ready(self) -> None:
        log.info("Ready, in %d servers. Run /safechat setup in each.", len(self.guilds))


def run(pipe: SafeChatPipeline, database: str | None, *, chat: bool, **shards: Any) -> None:
    token = os.environ.get("DISCORD_TOKEN", "").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise SetupError(f"Set DISCORD_TOKEN to the token under Bot, at {_PORTAL}.")
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("safechat_discord").setLevel(logging.INFO)
    discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False  # it has no voice

    async def main() -> None:
        if task := asyncio.current_task():
            with suppress(NotImplementedError):  # Windows has no such signal
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        async with Bot(pipe, database, chat, **shards) as bot:
            await bot.start(token)

    try:
        with suppress(asyncio.CancelledError, KeyboardInterrupt):
            asyncio.run(main())
    except discord.LoginFailure:
        raise SetupError(f"DISCORD_TOKEN is wrong. Reset it under Bot, at {_PORTAL}.") from None
    except discord.PrivilegedIntentsRequired:
        raise SetupError(f"Turn on Message Content Intent under Bot, at {_PORTAL}.") from None
    except (aiohttp.ClientError, discord.HTTPException, discord.GatewayNotFound) as error:
        raise SetupError(f"Could not reach Discord ({error}). Check the network.") from None
