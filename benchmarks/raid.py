"""Sends the bot 2,000 messages at once through the fake Discord, which shares its process."""

import asyncio
import itertools
import random
import time
from collections import Counter

from safechat import SafeChatPipeline
from safechat.data.registry import evaluation_rows
from safechat_discord.bench import staged
from safechat_discord.tables import Case
from safechat_discord.testing import GUILD, MODS


async def raid(texts):
    async with staged(SafeChatPipeline(), chat=False, heartbeat_ms=1000) as (fake, bot):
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
    return len(texts) / judged


def main():
    texts = [row.text for row in evaluation_rows("goemotions")[:1400]]
    texts += [row.text for row in evaluation_rows("jigsaw-sentences")[:600]]
    random.Random(0).shuffle(texts)
    pipe = SafeChatPipeline().load(backbone=False)
    started = time.perf_counter()
    pipe.check_batch(texts)
    library = len(texts) / (time.perf_counter() - started)
    bot = asyncio.run(raid(texts))
    print(f"judged {bot:.0f} messages/s, {bot / library:.0%} of check_batch's {library:.0f}")


if __name__ == "__main__":
    main()
