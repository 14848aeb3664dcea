import asyncio
import json
import threading
import time
from typing import get_args

import discord
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from discord.ext import commands
from samples import CIVIL, FINE, RUDE, SWORN, THREAT
from sqlalchemy import text

from safechat import Policy
from safechat_discord import SafeChatCog
from safechat_discord.admin import Category
from safechat_discord.settings import Settings
from safechat_discord.store import SetupError, Store
from safechat_discord.tables import Table
from safechat_discord.testing import (
    BOT,
    DM_OFFSET,
    ELSEWHERE,
    GENERAL,
    GUILD,
    MODS,
    OTHER_GUILD,
    TOKEN,
    TRUSTED_ROLE,
    user,
)

MANAGER = discord.Permissions(manage_guild=True)
EPHEMERAL = 64
RESOLVED = {
    "channels": {str(MODS): {"id": str(MODS), "type": 0, "name": "mods", "permissions": "0"}},
    "roles": {str(TRUSTED_ROLE): {"id": str(TRUSTED_ROLE), "name": "trusted"}},
    "users": {"6": user(6)},
}


async def test_a_manager_sets_everything_and_it_lasts(start, fake, database):
    stage = await start(database=database)
    for name, options in {
        "setup": {"reports": (7, str(MODS)), "retention_days": 7},
        "mode": {"mode": "remove"},
        "threshold": {"category": "profanity", "value": 0.5},
        "exempt": {"role": (8, str(TRUSTED_ROLE))},
        "words": {"action": "block", "words": "Kiwi, star fruit"},
    }.items():
        refusal = await stage.command(f"safechat {name}", resolved=RESOLVED, **options)
        assert "Manage Server" in refusal["content"]
        shown = await stage.command(f"safechat {name}", MANAGER, resolved=RESOLVED, **options)
    assert shown["content"] == "The bot has everything it needs."
    await stage.bot.close()
    stage = await start(database=database)
    for said in ("that goal was fucking amazing", "a kiwi\0", FINE):
        await stage.say(said)
    await stage.say(THREAT, roles=[TRUSTED_ROLE])
    assert stage.texts() == [FINE, THREAT]
    assert "removed: 2" in str(await stage.command("safechat stats", MANAGER))
    group = next(each for each in fake.commands if each["name"] == "safechat")
    assert group["default_member_permissions"] == MANAGER.value


def test_a_threshold_switches_a_rule_on_but_never_has_hate_or_cheering_rephrased():
    names = get_args(Category)
    lax = Policy(user={name: {"action": "allow"} for name in names})
    rules = Settings(thresholds=dict.fromkeys(names, 0.5)).applied_to(lax).user
    assert {name: rules[name].action for name in names} == {
        **dict.fromkeys(("offensive", "toxicity", "insult", "profanity"), "rephrase"),
        **dict.fromkeys(("threat", "identity_attack", "sexual", "toxicity_agreement"), "block"),
        "self_harm": "allow",
    }


async def test_status_names_what_is_missing(start, fake):
    fake.granted.update(manage_webhooks=False, moderate_members=False)
    stage = await start("replace", strikes_to_timeout=3)
    shown = (await stage.command("safechat status", MANAGER))["content"]
    assert f"Missing Manage Webhooks in <#{GENERAL}>" in shown
    assert "Moderate Members" in shown


async def test_servers_are_kept_apart_and_records_can_be_erased(start, fake, database):
    stage = await start("remove", database=database)
    for author in (5, 6, 7):
        await stage.say(THREAT, author=author)
    assert "Nothing" in (await stage.command("mydata", where=ELSEWHERE))["content"]
    assert (
        "expired"
        in (await stage.press(fake.posted(MODS)[0], "Undo", MANAGER, where=ELSEWHERE))["content"]
    )
    await stage.command("safechat forget", MANAGER, where=ELSEWHERE, everyone=True)
    await stage.command("safechat forget", resolved=RESOLVED, member=(6, "6"))
    await stage.command("safechat forget", everyone=True)
    assert len(await stage.store.cases(GUILD)) == 3
    await stage.command("safechat forget")
    await stage.command("mydata", who=6, erase=True)
    (last,) = await stage.store.cases(GUILD)
    assert (last.author_id, await stage.store.cases(OTHER_GUILD)) == (7, [])
    for days, kept in ((29, 1), (31, 0)):
        await stage.store.change(last, created_at=time.time() - days * 86_400)
        await stage.store.forget_expired()
        assert len(await stage.store.cases(GUILD)) == kept


async def test_decisions_export_as_labels(start, fake):
    stage = await start("observe")
    for said, button in ((THREAT, "Confirm"), (RUDE, "Undo")):
        await stage.say(said)
        await stage.press(fake.posted(MODS)[-1], button, MANAGER)
    (file,) = (await stage.command("safechat export", MANAGER))["attachments"]
    rows = map(json.loads, fake.files[file["id"]].splitlines())
    assert {row["text"]: row["label"] for row in rows} == {THREAT: 1, RUDE: 0}


async def test_anyone_can_rephrase_and_check_in_private(start, fake):
    stage = await start()
    offer = await stage.command("rephrase", text=RUDE)
    message = await stage.say(THREAT)
    menu = {"id": "2", "type": 3, "name": "Check message", "target_id": message["id"]}
    resolved = {"resolved": {"messages": {message["id"]: message}}}
    checked = await stage.answer(fake.interact(2, menu | resolved))
    assert CIVIL in offer["content"]
    assert checked["content"].startswith("Flagged: threat")
    assert offer["flags"] == checked["flags"] == EPHEMERAL


async def test_a_failed_command_is_answered_and_logged_without_its_text(
    start, fake, pipe, monkeypatch, caplog
):
    def broken(*_, **__):
        raise RuntimeError(RUDE)

    stage = await start("off")
    message = await stage.say(RUDE)
    for owner, name in ((pipe, "rephrase"), (pipe, "check_batch"), (stage.store, "counts")):
        monkeypatch.setattr(owner, name, broken)
    menu = {"id": "2", "type": 3, "name": "Check message", "target_id": message["id"]}
    answers = [
        await stage.command("rephrase", text=RUDE),
        await stage.command("safechat stats", MANAGER),
        await stage.answer(
            fake.interact(2, menu | {"resolved": {"messages": {message["id"]: message}}})
        ),
    ]
    assert all("did not work" in answer["content"] for answer in answers)
    assert caplog.text.count("Could not run a command: RuntimeError") == 3
    assert "moron" not in caplog.text
    caplog.clear()


async def test_chat_answers_when_addressed_and_never_delays_moderation(start, fake, guarded):
    go, seen = threading.Event(), []

    def backbone(messages):
        seen.append([message["content"] for message in messages])
        go.wait(30)
        return SWORN

    stage = await start("remove", guarded(backbone))
    await fake.say(f"<@{BOT}> Where is the van?", mentions=[user(BOT)])
    await stage.until(lambda: seen)
    await stage.say(f"<@{BOT}> Hello?", mentions=[user(BOT)])  # within the cooldown
    await stage.say(THREAT, author=6)
    assert len(stage.texts()) == 2
    go.set()
    await stage.until(lambda: stage.texts()[-1] == "The van is late.")
    assert (await stage.command("chat", who=7, message=RUDE))["content"] == "The van is late."
    await fake._create(8 + DM_OFFSET, {"author": user(8), "content": "Hi"})
    await stage.until(lambda: len(stage.texts(8 + DM_OFFSET)) == 2)
    assert seen[1:] == [["Where is the van?", "The van is late.", CIVIL], ["Hi"]]
    assert f"POST /channels/{GENERAL}/typing" in fake.requests


async def test_the_cog_joins_a_bot_that_would_ping_by_default(fake, pipe, tmp_path):
    intents = discord.Intents(guilds=True, messages=True, message_content=True)
    async with commands.Bot("!", intents=intents, guild_ready_timeout=0.02) as bot:
        await bot.add_cog(cog := SafeChatCog(bot, pipe, database=str(tmp_path / "bot.sqlite")))
        await cog.store.configure(GUILD, mode="replace")
        running = asyncio.create_task(bot.start(TOKEN))
        await bot.wait_until_ready()
        original = await fake.say(RUDE)
        async with asyncio.timeout(60):
            while original["id"] in fake.messages:
                await asyncio.sleep(0.01)
    await running
    assert fake.posted(GENERAL)[0]["content"].startswith(CIVIL)


async def test_migrations_make_the_tables_and_a_newer_database_is_refused(database):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"version_table": "safechat_version"})
        return compare_metadata(context, Table.metadata)

    await (store := Store(database)).open()
    async with store.engine.begin() as connection:
        assert await connection.run_sync(differences) == []
        await connection.execute(text("UPDATE safechat_version SET version_num = '999'"))
    await store.close()
    with pytest.raises(SetupError, match="Upgrade safechat"):
        await Store(database).open()


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
async def test_the_sslmode_of_a_url_is_honoured(database):
    await (store := Store(f"{database}?sslmode=prefer")).open()
    await store.close()
    with pytest.raises(SetupError, match="rejected SSL"):
        await Store(f"{database}?sslmode=require").open()
