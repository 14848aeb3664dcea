"""Sends the bot 2,000 messages at once through the fake Discord, which shares its process."""

import asyncio
import itertools
import random
import tempfile
import time
from collections import Counter

from fake_discord import GUILD, MODS, TOKEN, FakeDiscord, point_client_at

from safechat import SafeChatPipeline
from safechat.data.registry import evaluation_rows
from safechat_discord.bot import Bot
from safechat_discord.permissions import WANTED
from safechat_discord.tables import Case


async def raid(texts, database):
    async with FakeDiscord(WANTED) as fake:
        point_client_at(fake.url)
        fake.heartbeat_ms = 1000
        async with Bot(SafeChatPipeline(), database, chat=False, guild_ready_timeout=0.05) as bot:
            await bot.login(TOKEN)
            connection = asyncio.create_task(bot.connect())
            await bot.wait_until_ready()
            store, moderation = bot.safechat.store, bot.safechat.moderation
            await store.configure(GUILD, mode="replace", report_channel=MODS)
            started = time.perf_counter()
            for number, text in enumerate(texts):
                await fake.say(text, author=1000 + number % 200)
            while moderation.judged < len(texts):
                await asyncio.sleep(0.01)
            judged = time.perf_counter() - started
            await moderation.settled()
            print(f"all dealt with after {time.perf_counter() - started:.1f} s")
            print(await store.counts(GUILD, Case.state), len(fake.posted(MODS)), "reports")
            print(Counter(line.split()[0] for line in fake.requests), fake.violations)
            gap = max(b - a for a, b in itertools.pairwise(fake.heartbeats))
            print(f"longest gap between heartbeats that are due each second: {gap:.2f} s")
            connection.cancel()
    return len(texts) / judged


def main():
    texts = [row.text for row in evaluation_rows("goemotions")[:1400]]
    texts += [row.text for row in evaluation_rows("jigsaw-sentences")[:600]]
    random.Random(0).shuffle(texts)
    pipe = SafeChatPipeline().load(backbone=False)
    started = time.perf_counter()
    pipe.check_batch(texts)
    library = len(texts) / (time.perf_counter() - started)
    with tempfile.TemporaryDirectory() as folder:
        bot = asyncio.run(raid(texts, f"{folder}/raid.sqlite"))
    print(f"judged {bot:.0f} messages/s, {bot / library:.0%} of check_batch's {library:.0f}")


if __name__ == "__main__":
    main()
