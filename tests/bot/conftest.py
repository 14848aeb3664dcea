import asyncio
import logging
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import AsyncExitStack

import discord
import pytest
from programs import free_port, installed, running, wait_until

from safechat_discord import reports
from safechat_discord.bot import Bot
from safechat_discord.permissions import WANTED
from safechat_discord.testing import (
    EVERYDAY,
    GENERAL,
    GUILD,
    MODS,
    TOKEN,
    FakeDiscord,
    point_client_at,
)

_OPTION_TYPES = {str: 3, int: 4, bool: 5, float: 10}


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


class Stage:
    """The real bot and the fake Discord, and what a test does between them."""

    until = staticmethod(until)

    def __init__(self, fake, bot):
        self.fake, self.bot, self.store = fake, bot, bot.safechat.store

    async def settle(self):
        """Until no event is on its way and no work is left, since work makes further events."""
        while True:
            sent = len(self.fake._sent)
            await until(lambda: self.bot.shards[0]._parent.ws.sequence == len(self.fake._sent))
            await asyncio.sleep(0.01)
            await self.bot.safechat.moderation.settled()
            if sent == len(self.fake._sent):
                return

    async def say(self, *arguments, **options):
        message = await self.fake.say(*arguments, **options)
        await self.settle()
        return message

    def texts(self, channel=GENERAL):
        return [message["content"] for message in self.fake.posted(channel)]

    async def command(self, name, rights=EVERYDAY, who=5, where=GENERAL, resolved=None, **options):
        """An option is a value, or Discord's number for its type and an id."""
        typed = {
            k: v if type(v) is tuple else (_OPTION_TYPES[type(v)], v) for k, v in options.items()
        }
        given = [{"name": k, "type": kind, "value": value} for k, (kind, value) in typed.items()]
        top, _, sub = name.partition(" ")
        if sub:
            given = [{"name": sub, "type": 1, "options": given}]
        data = {"id": "1", "type": 1, "name": top, "options": given, "resolved": resolved or {}}
        return await self.answer(self.fake.interact(2, data, who, rights, where))

    async def press(self, message, label, rights=EVERYDAY, who=5, where=None):
        (button,) = (b for b in message["components"][0]["components"] if label in b["label"])
        data = {"component_type": 2, "custom_id": button["custom_id"]}
        shown = self.fake._message(MODS, {"author": self.fake._application()["owner"]} | message)
        where = where or int(shown["channel_id"])
        return await self.answer(self.fake.interact(3, data, who, rights, where, message=shown))

    async def answer(self, interaction):
        answers = await interaction
        await until(lambda: answers)
        await self.settle()
        return answers[-1]


@pytest.fixture
async def fake(monkeypatch):
    async with FakeDiscord(discord.Permissions(WANTED.value)) as server:
        point_client_at(server.url, monkeypatch.setattr)
        yield server
    assert not server.violations


@pytest.fixture
async def start(fake, pipe, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(reports, "GATHER_SECONDS", 0.02)

    async def launch(mode=None, pipeline=None, database=None, **settings):
        database = database or str(tmp_path / "bot.sqlite")
        bot = Bot(pipeline or pipe, database, chat=bool(pipeline), guild_ready_timeout=0.02)
        await stack.enter_async_context(bot)
        await bot.login(TOKEN)
        connection = asyncio.create_task(bot.connect())
        stack.callback(connection.cancel)
        await bot.wait_until_ready()
        if mode:
            await bot.safechat.store.configure(GUILD, mode=mode, report_channel=MODS, **settings)
        return Stage(fake, bot)

    async with AsyncExitStack() as stack:
        yield launch
    records = caplog.get_records("call")
    assert not [record.getMessage() for record in records if record.levelno >= logging.ERROR]


@pytest.fixture(scope="session")
def postgres():
    initdb, server, ready = map(installed, ("initdb", "postgres", "pg_isready"))
    owner = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, **owner)
        options = {"cwd": folder, "stdout": subprocess.DEVNULL} | owner
        subprocess.run(
            [initdb, "-NA", "trust", "-E", "UTF8", "-U", "bot", folder], check=True, **options
        )
        arguments = ("-D", folder, "-k", folder, "-h", "127.0.0.1", "-p", port, "-F")
        with running(server, *arguments, port=port, **options) as process:
            wait_until(lambda: not subprocess.call([ready, "-qh", "127.0.0.1", "-p", str(port)]))
            yield f"postgresql://bot@127.0.0.1:{port}/postgres"
            process.send_signal(signal.SIGINT)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "bot.sqlite")
    url = request.getfixturevalue("postgres")
    wipe = "DROP SCHEMA public CASCADE; CREATE SCHEMA public"
    subprocess.run([installed("psql"), url, "-qc", wipe], check=True, capture_output=True)
    return url
