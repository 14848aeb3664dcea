import pytest
from hypothesis import given
from hypothesis import strategies as st

from safechat.text.code import touches_code
from safechat.text.normalise import normalise
from safechat.text.sentences import Extent, sentences, windows
from safechat.text.words import apply_rewrite, model_view

PROTECTED = ["<@123>", "https://a.example/x_Y?z=1", "`a{b}`", "😀", ":wave:", "@Sam", "日本"]


@pytest.mark.parametrize(
    "disguise",
    [
        "MORON",
        "mo\u200bro\u00adn",
        "m\u043er\u043en",
        "𝐦𝐨𝐫𝐨𝐧",
        "m0r0n",
        "m o r o n",
        "m.o.r.o.n",
        "mo**r**on",
        "m\u0336o\u0336r\u0336o\u0336n\u0336",
    ],
)
def test_disguises_are_undone(disguise):
    assert normalise(f"you {disguise}!") == "you moron!"


@pytest.mark.parametrize(
    "text", ["room 455", "привет, мир", "i paid $5 for a ps5", "café", "x = 1"]
)
def test_clean_text_is_left_alone(text):
    assert normalise(text) == text


@given(st.text())
def test_sentences_cover_all_but_whitespace_in_order(text):
    found = list(sentences(text))
    assert "".join("".join(extent.of(text) for extent in found).split()) == "".join(text.split())
    assert [extent for run in windows(text) for extent in run] == sorted(found)


def test_only_an_emoji_of_a_person_keeps_its_gender_and_skin_tone():
    assert normalise("oh 🤦🏾\u200d♀️ 👍🏿") == normalise("oh 🤦\u200d♂️ 👍")
    assert len({normalise(person) for person in ("👩🏿", "👩🏻", "👨🏿", "👩", "🧕🏽")}) == 5


def test_sentences_end_where_a_reader_would_end_them():
    text = 'Dr. Lee paid 3.50 at a.example. "Really?!" Yes\nno'
    found = [extent.of(text) for extent in sentences(text)]
    assert found == ["Dr. Lee paid 3.50 at a.example.", '"Really?!"', "Yes", "no"]


@pytest.mark.parametrize(
    ("original", "rewrite", "expected"),
    [
        ("Fix the damn API, Sam!", "fix the api, sam!", "Fix the API, Sam!"),
        ("Damn, that is slow.", "that is slow.", "That is slow."),
        ("THIS IS SHIT", "this is bad", "THIS IS BAD"),
        ("::::: this is shit!!!!!!", ": this is bad!", "::::: this is bad!!!!!!"),
        ("<@1> your **damn** `x<y` fails 😀", "your fails", "<@1> your `x<y` fails 😀"),
    ],
)
def test_a_rewrite_is_applied_as_edits(original, rewrite, expected):
    assert apply_rewrite(original, rewrite) == expected


@given(
    st.lists(st.sampled_from([*PROTECTED, "the", "Damn", "Build", "is", "42"]), min_size=1),
    st.lists(st.sampled_from(["the", "build", "bad", ",", "."])),
)
def test_protected_tokens_survive_any_rewrite(tokens, rewrite):
    original = " ".join(tokens)
    assert apply_rewrite(original, model_view(original)) == original
    edited = apply_rewrite(original, " ".join(rewrite))
    assert all(edited.count(token) == original.count(token) for token in PROTECTED)


@pytest.mark.parametrize(
    ("text", "is_code"),
    [
        ('{"note": "damn it"}', True),
        ("```\ndamn it\n```", True),
        ('print("damn it")', True),
        ("the damn `make` step fails", False),
        ("damn it (again)", False),
    ],
)
def test_code_is_told_from_prose(text, is_code):
    assert touches_code(text, Extent(0, len(text))) == is_code
