"""Connects Discord's events and commands to moderation, reviews and chat."""

import discord
from discord import app_commands
from discord.ext import commands, tasks

from safechat import SafeChatPipeline
from safechat_discord.admin import Admin
from safechat_discord.chatting import Chat
from safechat_discord.failures import command_failed, surviving
from safechat_discord.members import member_commands
from safechat_discord.moderation import Moderation
from safechat_discord.reviews import Reviews
from safechat_discord.store import SetupError, Store


class SafeChatCog(commands.Cog, name="safechat"):
    """
    Args:
        pipe: None for the shipped models and the default policy.
        database: a SQLite file or a postgresql:// URL; None for a file in the user's data folder.
        chat: also answer mentions, DMs and /chat.
    """

    def __init__(
        self,
        bot: commands.Bot | commands.AutoShardedBot,
        pipe: SafeChatPipeline | None = None,
        *,
        database: str | None = None,
        chat: bool = False,
    ) -> None:
        self._bot, self._pipe = bot, pipe or SafeChatPipeline()
        self.store = Store(database)
        self.moderation = Moderation(bot, self._pipe, self.store)
        self._reviews = Reviews(self.store, self.moderation.reposts)
        self._chat = Chat(bot, self._pipe) if chat else None
        self._commands = [
            Admin(self.store),
            *member_commands(self.store, self.moderation.screener),
            *([self._chat.command()] if self._chat else []),
        ]

    async def cog_load(self) -> None:
        if not self._bot.intents.message_content:
            raise SetupError("safechat cannot read messages. Set `intents.message_content = True`.")
        await self._pipe.aload(backbone=bool(self._chat))
        await self.store.open()
        for command in self._commands:
            command.error(command_failed)
            self._bot.tree.add_command(command)
        self.moderation.start()
        self._housekeeping.start()

    async def cog_unload(self) -> None:
        for command in self._commands:
            is_menu = isinstance(command, app_commands.ContextMenu)
            kind = discord.AppCommandType.message if is_menu else discord.AppCommandType.chat_input
            self._bot.tree.remove_command(command.name, type=kind)
        self._housekeeping.cancel()
        await self.moderation.stop()
        await self.store.close()

    @tasks.loop(hours=1)
    async def _housekeeping(self) -> None:
        await self._bot.wait_until_ready()
        with surviving("tidy the database"):
            await self.moderation.recover()
            await self.store.forget_expired()

    @commands.Cog.listener()
    async def on_message(self, message: discord.Message) -> None:
        with surviving("read a message"):
            self.moderation.take(message)
        if self._chat:
            with surviving("answer a chat message"):
                await self._chat.hear(message)

    @commands.Cog.listener()
    async def on_raw_message_edit(self, payload: discord.RawMessageUpdateEvent) -> None:
        with surviving("read an edit"):
            self.moderation.take_edit(payload.message)

    @commands.Cog.listener()
    async def on_interaction(self, interaction: discord.Interaction) -> None:
        if interaction.type is discord.InteractionType.component:
            with surviving("act on a button"):
                await self._reviews.press(interaction)
