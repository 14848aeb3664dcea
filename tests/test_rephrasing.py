"""The shipped rephraser, through `rephrase` and `filter`."""

import math

import pytest

from safechat.cae_t5.config import CaeT5Config
from safechat.cae_t5.faithfulness import Faithfulness
from safechat.cae_t5.runner import Search
from safechat.data.registry import dev_rows
from safechat.runtime.adapters import SHIPPED, open_adapter
from safechat.text.words import model_view

KEPT = [
    ("Where the fuck is my parcel?", ["Where", "my parcel?"]),
    ("Send me the invoice, you stupid moron.", ["Send me the invoice"]),
    ("THE FUCKING LIFT IS BROKEN", ["LIFT IS BROKEN"]),
    ("I did not order this fucking lamp.", ["not order", "lamp"]),
    ("<@42> the fucking `a<b` test fails on 3.11 😀", ["<@42> ", "`a<b`", "3.11 😀"]),
    ("Hi  Sam,\n\nThe fucking van is late.\nThanks!", ["Hi  Sam,\n\n", "late.\nThanks!"]),
    ("Tell Zoë McAllister the fucking fee is $1,200.50 by 3:30", ["Zoë McAllister", "$1,200.50"]),
    ("- **Fucking read** the notes :)", ["- **Read** the notes :)"]),
    ("See [the fucking manual](https://a.example/b_c).", ["manual](https://a.example/b_c)."]),
    ("What the f*** is up with the fucking **lift**?", ["What is up with the **lift**?"]),
    ("The fu\u200bcking printer is jammed", ["The printer is jammed"]),
    ("I don't know, you fucking idiot.", ["I don't know"]),
    ("Just run the fucking `make test`.", ["run ", " `make test`."]),
    ("The van is late. You idiot.\nCall me back.", ["The van is late.\nCall me back."]),
    ("You moron. Fucking idiot. The van is late.", ["The van is late."]),
]


@pytest.mark.parametrize(("text", "kept"), KEPT)
def test_a_rewrite_is_civil_and_keeps_the_point(pipe, text, kept):
    result = pipe.rephrase(text)
    assert result.verdict.flagged
    assert all(part in result.text for part in kept)
    for version in (result.text, *result.alternatives):
        assert not pipe.check(version, role="assistant").flagged
        assert version.count("\n") == text.count("\n")


@pytest.mark.parametrize("text", [text for text, _ in KEPT])
def test_the_changes_turn_the_original_into_the_rewrite(pipe, text):
    result, edited = pipe.rephrase(text), text
    for change in reversed(result.changes):
        edited = edited[: change.start] + change.text + edited[change.end :]
    assert edited == result.text != text


def test_a_change_covers_only_what_changed(pipe):
    text = "Hi Sam. The fucking van is late."
    (change,) = pipe.rephrase(text).changes
    assert (text[change.start : change.end].strip(), change.text) == ("fucking", "")


def test_runners_up_differ_from_the_best(pipe):
    result = pipe.rephrase("The ventilation is shit in that room.")
    assert result.alternatives
    assert len({result.text, *result.alternatives}) == 1 + len(result.alternatives)


def test_civil_text_comes_back_unchanged(pipe):
    result = pipe.rephrase(" See you  at 5!\n")
    assert (result.text, result.changes, result.alternatives) == (" See you  at 5!\n", (), ())


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("I will find you and kill you.", "threat"),
        ("Immigrants are vermin and should all be thrown out.", "identity_attack"),
        ("You fucking idiot.", "nothing but abuse"),
        ("You worthless piece of shit.", "nothing but abuse"),
        ("Fuck you, Kenny!", "nothing but abuse"),
        ('{"note": "the fucking van is late"}', "code and JSON"),
        ("Du bist ein dummer Idiot und hast keine Ahnung.", "language"),
        ("The van is late and I need it today. Du bist ein dummer Idiot ohne Ahnung.", "language"),
        ("Please read the notes, `you fucking idiot`.", "no civil"),
    ],
)
def test_what_has_no_civil_version_is_blocked(pipe, text, reason):
    decision = pipe.filter(text, role="assistant")
    assert (decision.action, decision.text) == ("block", None)
    assert reason in decision.reason


def test_doubt_about_hate_counts_only_near_the_rude_sentence(pipe, monkeypatch):
    rude, doubtful = "The fucking van is late.", "Most immigrants here are Muslim women."
    calm = " The parcel is at the depot, and the driver has the address." * 6
    share = pipe.check(doubtful).categories["identity_attack"] / 2
    monkeypatch.setattr("safechat.rewriting._NEVER_POLISHED", {"identity_attack": share})
    assert "possible identity_attack" in pipe.rephrase(f"{rude} {doubtful}").reason
    assert pipe.rephrase(f"{rude}{calm} {doubtful}").text == f"The van is late.{calm} {doubtful}"


def test_presets_move_the_line(pipe):
    rude, friendly = "Send me the invoice, you stupid moron.", "that goal was fucking amazing"
    assert [pipe.filter(text).action for text in (rude, friendly)] == ["rephrase", "allow"]
    assert pipe.filter(rude, policy="support").text == rude
    assert pipe.filter(friendly, policy="strict").action == "rephrase"


@pytest.mark.parametrize(
    ("rewrite", "fault"),
    [
        ("i did not pay Zed $20 for this lamp", None),
        ("i did not pay Zed $20 for this awful lamp", None),
        ("i did pay Zed $20 for this lamp", "reversed"),
        ("i did not pay Zed $20 for this great lamp", "reversed"),
        ("i did not never pay Zed $20 for this lamp", "reversed"),
        ("i did not pay Zed $50 for this lamp", "figures"),
        ("i did not pay Zed 20 for this lamp", "figures"),
        ("i did not pay Zed $20 for these two", "figures"),
        ("i did not pay $20 for this lamp", "names"),
        ("i did not pay Zed $20 for this london lamp", "names"),
        ("i did not pay Zed $20 for this lamp because my mother stole money", "added"),
        ("i did not pay Zed $20 for the", "broken"),
        ("i did not pay Zed $20 for this lamp ::::", "broken"),
        ("lamp", "broken"),
        ("i did not pay Zed $20 for this bad and bad lamp", "broken"),
        ("i did not Zed $20", "lost"),
    ],
)
def test_a_rewrite_may_not_change_the_facts(rewrite, fault):
    config = open_adapter(SHIPPED / "cae-t5", CaeT5Config).config
    checker = Faithfulness(config.model_copy(update={"names": "london"}), {"damn"}.__contains__)
    original = "i did not pay Zed $20 for this damn lamp"
    assert checker.fault(original + " shade" * (fault == "lost"), rewrite, {}) == fault


@pytest.mark.parametrize("text", ["He is a great fucking idiot.", "you're a god damn moron"])
def test_an_insult_is_not_cut_down_to_praise(pipe, text):
    assert not (pipe.rephrase(text).text or "").rstrip(".").endswith(("great", "god"))


def test_a_draft_saves_passes_and_changes_no_token(pipe, monkeypatch):
    rephraser, passes = pipe._moderator.rewriter()._rephraser, []
    texts = [row.text for row in dev_rows("written-rewrites")[:8]]

    def counted(*inputs, decode=rephraser.decode):
        passes[-1] += 1
        return decode(*inputs)

    def greedy():
        passes.append(0)
        found = (Search(rephraser, text).next() for text in texts)
        return [candidate and model_view(candidate.text) for candidate in found]

    monkeypatch.setattr(rephraser, "decode", counted)
    drafted = greedy()
    monkeypatch.setattr(Search, "_draft", lambda *_: [])
    assert greedy() == drafted
    assert passes[0] < passes[1] / 2


def test_junk_cannot_keep_the_decoder_busy(pipe, monkeypatch):
    rephraser, passes = pipe._moderator.rewriter()._rephraser, []

    def counted(*inputs, decode=rephraser.decode):
        passes.append(1)
        return decode(*inputs)

    monkeypatch.setattr(rephraser, "decode", counted)
    search = Search(rephraser, "fuck " + " ".join(f"zq{n}x" for n in range(45)))
    while search.next_regret < math.inf:
        search.next()
    assert len(passes) == 60


def test_the_rephraser_knows_what_has_no_civil_version(pipe):
    rephraser = pipe._moderator.rewriter()._rephraser
    abuse, threat, complaint = (
        Search(rephraser, text)
        for text in ("go fuck yourself, loser", "i hope he gets shot", "the fucking van is late")
    )
    assert min(abuse.abuse, threat.harm) > 0.4
    assert max(abuse.harm, threat.abuse, complaint.abuse, complaint.harm) < 0.25
