"""Takes in messages, judges them in batches, and opens one case for each that is flagged."""

import asyncio
import logging
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, MutableMapping
from datetime import UTC, datetime

import discord
from cachetools import LRUCache

from safechat import SafeChatPipeline
from safechat_discord.enforcing import Enforcer, Posted
from safechat_discord.failures import surviving
from safechat_discord.lookups import channel_of, fetch
from safechat_discord.reading import read, version_of
from safechat_discord.reposts import Reposts
from safechat_discord.screening import Finding, Screener
from safechat_discord.store import Store
from safechat_discord.tables import Case

_BATCH = 256
_RAID_MESSAGES = 100  # from one server, waiting at once
_MOST_WAITING = 50_000
_REMEMBERED = 100_000
_STALE_EDIT_SECONDS = 3600  # an older edit comes with a pin or a preview, and is not news

log = logging.getLogger(__name__)


class Moderation:
    def __init__(self, bot: discord.Client, pipe: SafeChatPipeline, store: Store) -> None:
        self._bot, self._pipe, self._store = bot, pipe, store
        self.screener, self.reposts = Screener(pipe), Reposts(bot)
        self._enforcer = Enforcer(store, self.screener, self.reposts)
        self._queue = asyncio.Queue[Posted](_MOST_WAITING)
        self._seen: MutableMapping[int, tuple[int, int]] = LRUCache(_REMEMBERED)
        self._tasks: set[asyncio.Task[None]] = set()
        self._started_at = time.time()
        self._worker: asyncio.Task[None] | None = None
        self.judged = 0

    def start(self) -> None:
        self._worker = asyncio.create_task(self._work())

    async def stop(self) -> None:
        tasks = [*self._tasks, *filter(None, [self._worker])]
        for task in tasks:
            task.cancel()  # the next start picks up any case that this cuts short
        await asyncio.gather(*tasks, return_exceptions=True)
        self.screener.close()

    async def settled(self) -> None:
        """Waits until everything that has arrived is dealt with."""
        await self._queue.join()
        while self._tasks:
            await asyncio.wait(self._tasks)

    def take_edit(self, message: discord.Message) -> None:
        if time.time() - version_of(message) / 1000 < _STALE_EDIT_SECONDS:
            self.take(message)

    def take(self, message: discord.Message) -> None:
        if not message.guild or message.author == self._bot.user:
            return
        if self.reposts.are_ours(message):
            self._spawn("drop a doubled repost", self._enforcer.replacer.drop_if_stray(message))
            return
        settings = self._store.settings(message.guild.id)
        mode = settings.mode_in(message.channel)
        if mode == "off" or settings.exempts(message.author):
            return
        if not (reading := read(message)).text.strip():
            return
        version, words = version_of(message), hash(reading.text)
        last_version, last_words = self._seen.get(message.id, (-1, None))
        # While a replacement is under way even an edit that changes no word cancels it, so
        # there the new version has to be judged again.
        if version <= last_version or (words == last_words and mode != "replace"):
            return
        self._seen[message.id] = version, words
        try:
            self._queue.put_nowait(Posted(message, message.guild, reading, settings, mode))
        except asyncio.QueueFull:
            log.warning("Skipped a message: %d are waiting to be judged", _MOST_WAITING)

    async def recover(self) -> None:
        """Finishes the cases that a stop or a crash cut short."""
        unfinished = (Case.state.in_(("pending", "reposted")), Case.created_at < self._started_at)
        guild_ids = await self._store.guilds_with_cases(*unfinished)
        for guild in filter(None, map(self._bot.get_guild, guild_ids)):
            for case in await self._store.cases(guild.id, *unfinished):
                with surviving("finish an interrupted case"):
                    await self._resume(guild, case)

    async def _resume(self, guild: discord.Guild, case: Case) -> None:
        channel = await channel_of(guild, case.channel_id)
        if case.state == "reposted":
            await self._enforcer.replacer.finish(channel, case, gone_means_done=True)
        elif original := await fetch(channel, case.message_id):
            opened = discord.utils.time_snowflake(datetime.fromtimestamp(case.created_at - 60, UTC))
            since = discord.Object(max(case.message_id, opened))
            async for later in channel.history(after=since, limit=200):
                if self.reposts.are_ours(later):
                    await self._enforcer.replacer.drop_if_stray(later)
            await self._store.forget(guild.id, Case.id == case.id)
            return self.take(original)
        else:
            await self._store.change(case, state="removed")
        return self._spawn("report", self._enforcer.reports.file(guild, case))

    async def _work(self) -> None:
        while True:
            batch = [await self._queue.get()]
            batch += [self._queue.get_nowait() for _ in range(min(self._queue.qsize(), _BATCH - 1))]
            with surviving(f"judge {len(batch)} messages"):
                findings = await self.screener.screen([(p.reading, p.settings) for p in batch])
                self.judged += len(batch)
                self._spawn("record cases", self._open(list(zip(batch, findings, strict=True))))
            for _ in batch:
                self._queue.task_done()

    async def _open(self, judged: list[tuple[Posted, Finding]]) -> None:
        for posted, finding in judged:
            if finding.support and posted.mode != "observe":
                words = posted.settings.support_message or self._pipe.policy.replies["support"]
                self._spawn("offer support", self._enforcer.notices.support(posted.message, words))
        flagged = [(*pair, _case(*pair)) for pair in judged if pair[1].category]
        new = await self._store.add_new([case for *_, case in flagged]) if flagged else set()
        waited = Counter(posted.guild.id for posted, _ in judged)
        for posted, finding, case in flagged:
            if case.id in new:
                raided = waited[posted.guild.id] >= _RAID_MESSAGES
                self._spawn("moderate", self._enforcer.enforce(posted, finding, case, raided))

    def _spawn(self, purpose: str, work: Awaitable[None]) -> None:
        async def run() -> None:
            with surviving(purpose):
                await work

        self._tasks.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._tasks.discard)


def _case(posted: Posted, finding: Finding) -> Case:
    message, guild, reading, settings, mode = posted
    acting = mode != "observe"
    texts = {"text": reading.text, "context": reading.context, "quote": finding.quote}
    kept = acting or settings.report_channel
    return Case(
        id=secrets.randbits(63),
        guild_id=guild.id,
        channel_id=message.channel.id,
        message_id=message.id,
        version=version_of(message),
        author_id=message.author.id,
        author_name=message.author.display_name,
        created_at=time.time(),
        category=finding.category,
        score=finding.score,
        state="pending" if acting else "observed",
        note="",
        repost_ids=[],
        strike=acting and not finding.support,
        timed_out=False,
        review=None,
        # PostgreSQL cannot store a NUL, and one failure would cost the whole batch.
        **{name: text.replace("\0", "\ufffd") if kept else "" for name, text in texts.items()},
    )
