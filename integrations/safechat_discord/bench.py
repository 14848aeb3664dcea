"""The bot, as features for `safechat bench`: the real client, against the fake Discord."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from tempfile import TemporaryDirectory
from unittest.mock import patch

from safechat import SafeChatPipeline
from safechat.evaluation.speed.features import Feature
from safechat_discord import reports, testing
from safechat_discord.bot import Bot
from safechat_discord.permissions import WANTED
from safechat_discord.tables import Case
from safechat_discord.testing import BOT, GENERAL, GUILD, TOKEN, FakeDiscord

_LONGEST_CHARS = 4_000  # Discord's own limit


@asynccontextmanager
async def staged(
    pipe: SafeChatPipeline, *, chat: bool, heartbeat_ms: int = 41_250
) -> AsyncIterator[tuple[FakeDiscord, Bot]]:
    """A bot that is logged in and ready, with a database that is thrown away."""
    async with FakeDiscord(WANTED) as fake:
        fake.heartbeat_ms = heartbeat_ms
        with ExitStack() as stack:
            testing.point_client_at(
                fake.url, lambda *change: stack.enter_context(patch.object(*change))
            )
            database = f"{stack.enter_context(TemporaryDirectory())}/bench.sqlite"
            async with Bot(pipe, database, chat, guild_ready_timeout=0.05) as bot:
                await bot.login(TOKEN)
                stack.callback(asyncio.create_task(bot.connect()).cancel)
                await bot.wait_until_ready()
                yield fake, bot


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(300):
        while not condition():
            await asyncio.sleep(0.0005)


@asynccontextmanager
async def features(pipe: SafeChatPipeline) -> AsyncIterator[list[Feature]]:
    """Each message has a new author, so that no cooldown or timeout cuts the work short."""
    authors = itertools.count(1000)

    async def use(mode: str) -> None:
        if store.settings(GUILD).mode != mode:  # only while warming up
            await store.configure(GUILD, mode=mode)

    def moderating(mode: str, *, rude: bool) -> Feature:
        async def run(texts: list[str], history: list[str]) -> str:
            await use(mode)
            due = moderation.judged + len(texts)
            sent = [await fake.say(text, author=next(authors)) for text in texts]
            await until(lambda: moderation.judged >= due)
            await moderation.settled()
            cases = await store.cases(GUILD, Case.message_id == int(sent[0]["id"]))
            return cases[0].state if cases else "allow"

        return Feature(
            mode, run, rude, takes_history=False, takes_batches=True, longest=_LONGEST_CHARS
        )

    async def chat(texts: list[str], history: list[str]) -> str:
        await use("off")
        due = len(fake.messages) + 2
        await fake.say(texts[0], GENERAL, next(authors), mentions=[testing.user(BOT)])
        await until(lambda: len(fake.messages) >= due)
        return "answered"

    async with staged(pipe, chat=True) as (fake, bot):
        store, moderation = bot.safechat.store, bot.safechat.moderation
        with patch.object(reports, "GATHER_SECONDS", 0):  # a pause on purpose, and no work
            yield [
                moderating("observe", rude=False),
                moderating("replace", rude=True),
                Feature("chat", chat, takes_history=False, longest=_LONGEST_CHARS),
            ]
