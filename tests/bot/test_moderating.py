import discord
import pytest
from samples import ABUSE, CIVIL, DISTRESS, FINE, RUDE, THREAT

from safechat_discord import notices, reports
from safechat_discord.tables import Case
from safechat_discord.testing import (
    DM_OFFSET,
    FORUM,
    GENERAL,
    GUILD,
    MODS,
    OWNER,
    SECRET,
    THREAD,
    TRUSTED_ROLE,
    now,
    thread,
    user,
)

DM = 5 + DM_OFFSET


def reply_to(message):
    reference = {"message_id": message["id"], "channel_id": message["channel_id"]}
    return {"type": 19, "message_reference": reference, "referenced_message": message}


async def test_on_joining_it_touches_nothing_and_keeps_no_text(start, fake):
    stage = await start()
    await stage.say(THREAT)
    assert [each["content"] for each in fake.messages.values()] == [THREAT]
    assert [(case.category, case.text) for case in await stage.store.cases(GUILD)] == [
        ("threat", "")
    ]


async def test_observe_reports_the_span_with_a_link(start, fake):
    stage = await start("observe")
    await stage.say(FINE)
    message = await stage.say(f"{FINE} {THREAT}")
    ((embed,),) = (report["embeds"] for report in fake.posted(MODS))
    assert embed["title"].startswith("threat")
    assert f"/{GUILD}/{GENERAL}/{message['id']}" in embed["description"]
    assert embed["fields"][0]["value"] == THREAT
    assert (len(stage.texts()), stage.texts(DM)) == (2, [])


async def test_a_report_does_not_quote_what_its_readers_cannot_see(start, fake):
    stage = await start("observe")
    await fake.dispatch("THREAD_CREATE", thread(777, GENERAL, kind=12))
    for hidden in (SECRET, 777):
        await stage.say(THREAT, hidden)
    assert len(fake.posted(MODS)) == 2
    assert "kill" not in str(fake.posted(MODS))


async def test_nudge_offers_better_words_in_private(start, fake, monkeypatch):
    monkeypatch.setattr(notices, "NOTE_SECONDS", 1)
    stage = await start("nudge")
    await stage.say(RUDE)
    assert CIVIL in stage.texts(DM)[0]
    fake.closed_dms.add(6)
    await fake.say(RUDE, author=6)
    await stage.until(lambda: len(stage.texts()) == 3)
    assert "invoice" not in stage.texts()[-1]
    await stage.until(lambda: stage.texts() == [RUDE, RUDE])


@pytest.mark.parametrize("mode", ["remove", "replace"])
async def test_a_removed_message_goes_back_to_its_author(start, fake, mode):
    stage = await start(mode)
    long = f"{FINE} " * 155 + THREAT
    await stage.say(long, attachments=[fake.attachment("map.png", b"png")])
    ((text, picture),) = (letter["attachments"] for letter in fake.posted(DM))
    assert (fake.files[text["id"]].decode().startswith(long), fake.files[picture["id"]]) == (
        True,
        b"png",
    )
    fake.closed_dms.add(6)
    await stage.say(THREAT, author=6)
    assert stage.texts() == ["<@6>, your message was removed. `/mydata` shows it to you."]
    assert THREAT in (await stage.command("mydata", who=6))["content"]


async def test_cheering_is_caught_and_bystanders_are_not(start):
    stage = await start("remove", exempt_roles={TRUSTED_ROLE})
    abuse = await stage.say(ABUSE, roles=[TRUSTED_ROLE])
    for text in ("Exactly!", "what time is the raid?"):
        await stage.say(text, author=6, **reply_to(abuse))
    assert stage.texts() == [ABUSE, "what time is the raid?"]


async def test_an_edit_is_judged_but_a_pin_or_a_preview_is_not(start, fake):
    stage = await start("observe")
    uncached = fake._message(GENERAL, {"content": THREAT, "author": user(5)})
    await fake.edit(uncached, pinned=True)
    await stage.settle()
    assert not fake.posted(MODS)
    await fake.edit(uncached, edited_timestamp=now())
    await fake.edit(uncached, embeds=[{"type": "link", "title": ABUSE}])
    await stage.settle()
    assert len(fake.posted(MODS)) == 1


@pytest.mark.parametrize(
    "carrier",
    [
        {"embeds": [{"fields": [{"name": "News", "value": THREAT}]}], "author": user(8, bot=True)},
        {
            "poll": {
                "question": {"text": "Lunch?"},
                "answers": [{"answer_id": 1, "poll_media": {"text": THREAT}}],
                "expiry": now(),
            }
        },
        {
            "message_reference": {"type": 1, "channel_id": str(SECRET), "message_id": "1"},
            "message_snapshots": [
                {
                    "message": {"type": 0, "content": THREAT, "embeds": [], "attachments": []}
                    | {"timestamp": now(), "edited_timestamp": None}
                }
            ],
        },
    ],
    ids=["embed", "poll", "forward"],
)
async def test_text_is_found_wherever_it_is(start, fake, carrier):
    stage = await start("replace")
    await fake._create(GENERAL, {"author": user(5)} | carrier)
    await stage.settle()
    assert not fake.posted(GENERAL)
    assert THREAT in str(fake.posted(MODS))


async def test_threads_follow_their_channel_and_forum_titles_are_judged(start, fake):
    stage = await start("off", channel_modes={GENERAL: "replace", FORUM: "remove"})
    await stage.say(RUDE, THREAD)
    await stage.say(THREAT, SECRET)
    await fake.dispatch("THREAD_CREATE", thread(888, FORUM, THREAT))
    await stage.say(FINE, 888, id="888")
    assert [text.split("\n")[0] for text in stage.texts(THREAD)] == [CIVIL]
    assert (stage.texts(SECRET), fake.renamed) == ([THREAT], {888: "(title removed)"})


async def test_a_servers_own_words_count_for_more(start):
    stage = await start("remove", allowed_words={"moron"}, blocked_words={"pine apple"})
    kept = ["Send me the invoice, Moron.", "pine apples"]
    for text in (*kept, "I like PINE  app\u200ble", "You are a stupid, worthless moron."):
        await stage.say(text)
    assert stage.texts() == kept


async def test_distress_earns_support_and_no_strike(start, fake):
    stage = await start("remove", support_message="We are here.", strikes_to_timeout=1)
    await stage.say(DISTRESS)
    assert (stage.texts(), stage.texts(DM), fake.timeouts) == ([DISTRESS], ["We are here."], {})


async def test_strikes_lead_to_a_timeout_and_decay(start, fake):
    stage = await start("remove", strikes_to_timeout=2)
    await stage.say(THREAT)
    (old,) = await stage.store.cases(GUILD)
    await stage.store.change(old, created_at=old.created_at - 25 * 3600)
    await stage.say(THREAT)
    assert not fake.timeouts
    for author in (5, OWNER, OWNER):
        await stage.say(THREAT, author=author)
    assert list(fake.timeouts) == [5]
    assert "may not time its author out" in str(fake.posted(MODS)[-1])


async def test_a_resume_replays_events_and_each_is_acted_on_once(start, fake):
    stage = await start("nudge")
    first = await stage.say(RUDE)
    await fake.ask_to_reconnect()
    await fake.dispatch("MESSAGE_CREATE", first)
    await fake.say(THREAT)
    await stage.until(lambda: len(stage.texts(DM)) == 2)
    await stage.settle()
    await stage.bot.close()
    stage = await start()
    await fake.dispatch("MESSAGE_CREATE", first)
    await stage.settle()
    assert (len(stage.texts(DM)), len(await stage.store.cases(GUILD))) == (2, 2)


async def test_in_a_raid_deletions_go_first_and_reports_are_merged(start, fake, monkeypatch):
    monkeypatch.setattr(reports, "GATHER_SECONDS", 1)
    stage = await start("remove")
    for number in range(120):
        await fake.say(f"{THREAT} ({number})", author=1000 + number)
    await stage.settle()
    deletions = [line for line in fake.requests if "delete" in line.lower()]
    assert not stage.texts()
    assert len(deletions) < 10
    assert len(fake.posted(MODS)) < 10
    merged = next(each for each in fake.posted(MODS) if "flagged" in each["embeds"][0]["title"])
    moderator = discord.Permissions(manage_messages=True)
    await stage.press(await stage.press(merged, "one by one", moderator), "Confirm", moderator)
    assert len(await stage.store.cases(GUILD, Case.review == "confirmed")) == 1
