"""`replace`, and every way it can go wrong. One copy of the message must always be left."""

import asyncio
import sys

import discord
import pytest
from processes import environment
from samples import CIVIL, FINE, RUDE
from sqlalchemy import text

from safechat_discord.testing import GENERAL, GUILD, MODS, TOKEN, Fault, now

REPOST = f"{CIVIL}\n-# Rephrased by safechat"
SEND, ONE_MESSAGE = r"^/webhooks/\d+/secret$", r"/messages/\d+$"


async def test_the_repost_keeps_name_files_and_reply_and_pings_nobody(start, fake):
    stage = await start("replace")
    earlier = await stage.say(FINE, author=6)
    link = {"message_id": earlier["id"], "channel_id": str(GENERAL), "guild_id": str(GUILD)}
    files = [fake.attachment("bill.pdf", b"pdf")]
    await stage.say(
        f"@everyone {RUDE}", nick="Sam", attachments=files, type=19, message_reference=link
    )
    _, repost = fake.posted(GENERAL)
    assert repost["content"].startswith(f"@everyone {REPOST}")
    assert repost["content"].endswith(earlier["id"])
    assert repost["author"]["username"] == "Sam"
    assert [(f["filename"], fake.files[f["id"]]) for f in repost["attachments"]] == [
        ("bill.pdf", b"pdf")
    ]
    assert repost["id"] in str(fake.posted(MODS))


async def test_only_its_author_can_withdraw_it(start, fake):
    stage = await start("replace")
    await stage.say(RUDE)
    (repost,) = fake.posted(GENERAL)
    assert "Only its author" in (await stage.press(repost, "Withdraw", who=6))["content"]
    assert stage.texts() == [REPOST]
    assert RUDE in (await stage.press(repost, "Withdraw"))["content"]
    assert not stage.texts()


@pytest.mark.parametrize("nick", ["DisCord fan", "here", "a@b"])
async def test_a_name_that_webhooks_refuse(start, fake, nick):
    stage = await start("replace")
    await stage.say(RUDE, nick=nick)
    assert [each["author"]["username"] for each in fake.posted(GENERAL)] == ["A member"]


async def test_4000_characters_fit(start):
    stage = await start("replace")
    padding = f"{FINE} " * 158
    await stage.say(padding + RUDE)
    assert "".join(each.rpartition("\n-# ")[0] for each in stage.texts()) == padding + CIVIL


@pytest.mark.parametrize(
    ("fault", "left"),
    [
        (Fault("POST", SEND, 429), REPOST),
        (Fault("DELETE", ONE_MESSAGE, 429), REPOST),
        (Fault("POST", SEND, 500), REPOST),
        (Fault("POST", SEND, 500, after=True), REPOST),
        (Fault("POST", SEND, 403, 50013), RUDE),
        (Fault("DELETE", ONE_MESSAGE, 503), RUDE),
        (Fault("DELETE", ONE_MESSAGE, 503, after=True), REPOST),
        (Fault("GET", ONE_MESSAGE, 503), RUDE),
    ],
    ids=lambda value: (
        f"{value.method} {value.status} {value.after}" if type(value) is Fault else ""
    ),
)
async def test_a_failure_leaves_exactly_one_copy(start, fake, fault, left):
    stage = await start("replace")
    fake.faults.append(fault)
    await stage.say(RUDE)
    assert fault.times == 0
    assert stage.texts() == [left]
    assert len(fake.posted(MODS)) == 1


@pytest.mark.parametrize("permission", ["manage_messages", "manage_webhooks"])
async def test_with_a_permission_lost_the_original_stays(start, fake, permission):
    stage = await start("replace")
    setattr(fake.granted, permission, False)
    await stage.say(RUDE)
    assert stage.texts() == [RUDE]
    assert "lacks a permission" in str(fake.posted(MODS))


async def test_a_deleted_webhook_is_made_again(start, fake):
    stage = await start("replace")
    await stage.say(RUDE)
    fake.webhooks.clear()
    await stage.say(RUDE, attachments=[fake.attachment("bill.pdf", b"pdf")])
    assert stage.texts() == [REPOST, REPOST]
    assert fake.files[fake.posted(GENERAL)[1]["attachments"][0]["id"]] == b"pdf"


async def test_an_attachment_that_cannot_be_carried_keeps_the_original(start, fake):
    stage = await start("replace")
    gone, huge = fake.attachment("a.png", b""), fake.attachment("b.mov", b"") | {"size": 2**25}
    del fake.files[gone["id"]]
    for attachment in (gone, huge):
        await stage.say(RUDE, attachments=[attachment])
    assert stage.texts() == [RUDE, RUDE]


async def test_an_edit_meanwhile_keeps_the_original(start, fake):
    stage = await start("replace")

    async def edit():
        await fake.edit(fake.posted(GENERAL)[0], content=FINE, edited_timestamp=now())

    fake.faults.append(Fault("POST", SEND, then=edit))
    await stage.say(RUDE)
    assert stage.texts() == [FINE]


async def test_without_a_record_the_original_stays(start, caplog):
    stage = await start("replace")
    await stage.settle()
    async with stage.store.engine.begin() as connection:
        await connection.execute(text("DROP TABLE safechat_cases"))
    await stage.say(RUDE)
    assert stage.texts() == [RUDE]
    assert "Could not record" in caplog.text
    assert "moron" not in caplog.text
    caplog.clear()


async def command_line(fake, database, token=TOKEN):
    script = (
        "import safechat_discord.testing as fake, safechat.cli.app as cli;"
        f"fake.point_client_at({fake.url!r}); cli.main()"
    )
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", script, "discord", "--database", database),
        env=environment({"DISCORD_TOKEN": token}),
        stderr=asyncio.subprocess.PIPE,
    )


@pytest.mark.parametrize(("method", "path"), [("POST", SEND), ("GET", ONE_MESSAGE)])
async def test_a_kill_between_repost_and_delete_is_finished_later(
    start, fake, tmp_path, method, path
):
    await (await start("replace")).bot.close()
    process = await command_line(fake, tmp_path / "bot.sqlite")
    invite, ready = [(await process.stderr.readline()).decode() for _ in range(2)]
    assert "discord.com/oauth2/authorize?client_id=1" in invite
    assert "Ready" in ready

    async def kill():
        process.kill()
        await process.wait()

    fake.faults.append(Fault(method, path, then=kill))
    await fake.say(RUDE)
    await process.wait()
    assert [each["content"] for each in fake.posted(GENERAL)] == [RUDE, REPOST]
    stage = await start()
    await stage.until(lambda: fake.posted(MODS))
    assert stage.texts() == [REPOST]


@pytest.mark.parametrize(
    ("token", "fix"), [("", "Set DISCORD_TOKEN"), ("stale", "Reset it"), (TOKEN, "Content Intent")]
)
async def test_a_failed_start_is_one_line_with_the_fix(fake, tmp_path, token, fix):
    fake.content_intent = False
    process = await command_line(fake, tmp_path / "bot.sqlite", token)
    lines = (await process.communicate())[1].decode().splitlines()
    (error,) = (line for line in lines if "Invite the bot" not in line)
    assert (process.returncode, fix in error) == (1, True)


async def test_undo_restores_once_and_only_for_moderators_even_after_a_restart(
    start, fake, database
):
    stage = await start("replace", database=database, strikes_to_timeout=1)
    await stage.say(RUDE, attachments=[fake.attachment("bill.pdf", b"pdf")])
    (report,), moderator = fake.posted(MODS), discord.Permissions(manage_messages=True)
    await stage.bot.close()
    stage = await start(database=database)
    assert "Manage Messages" in (await stage.press(report, "Undo"))["content"]
    assert fake.timeouts[5]
    assert "Undone" in str(await stage.press(report, "Undo", moderator))
    assert "Another moderator" in (await stage.press(report, "Undo", moderator))["content"]
    (restored,) = fake.posted(GENERAL)
    assert restored["content"].startswith(RUDE)
    assert (len(restored["attachments"]), fake.timeouts) == (1, {5: None})
