import asyncio
import itertools
import json
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safechat import OpenAIBackbone
from safechat.backbones.local import whole_sentences
from safechat.errors import BackboneError, InputError, InputTypeError, TextTooLongError

CLEAN = "  Good morning!\n\nThe train leaves at 9.30, from platform two.  Have a nice trip 🙂\r\n"
MIXED = "Thanks for asking. The fucking printer is broken again. I will kill you. Goodbye."


def cut(text, places):
    return [text[a:b] for a, b in itertools.pairwise([0, *sorted(places), len(text)])]


@pytest.mark.parametrize("text", [CLEAN, MIXED, "and then we walked on " * 30, ""])
@settings(max_examples=15)
@given(places=st.sets(st.integers(0, 90)))
def test_chunking_changes_nothing(pipe, text, places):
    whole, chunked = pipe.filter_stream([text]), pipe.filter_stream(cut(text, places))
    assert "".join(whole) == "".join(chunked)
    assert whole.decision == chunked.decision


def test_a_clean_stream_joins_up_byte_for_byte(pipe):
    stream = pipe.filter_stream(CLEAN)
    assert "".join(stream) == stream.decision.text == CLEAN
    assert stream.decision.action == "allow"


def test_a_word_split_across_chunks_leaks_nothing(pipe):
    stream = pipe.filter_stream(["You are an id", "iot."])
    assert list(stream) == [pipe.policy.replies["fallback"]]
    assert stream.decision.action == "block"


def test_a_block_midway_stops_the_source_and_ends_with_the_fixed_reply(pipe):
    source = (word + " " for word in (MIXED + " more" * 50).split())
    stream = pipe.filter_stream(source)
    text = "".join(stream)
    assert text.startswith("Thanks for asking. The printer is broken again.")
    assert text.endswith(f". {pipe.policy.replies['fallback']}")
    assert next(source, None) is None
    blamed = [MIXED[span.start : span.end] for span in stream.decision.verdict.spans]
    assert blamed == ["The fucking printer is broken again.", "I will kill you."]


def test_code_in_a_stream_is_not_rewritten(pipe):
    stream = pipe.filter_stream("```\nthe fucking printer is broken\n```")
    assert "printer" not in "".join(stream)
    assert stream.decision.reason == "code and JSON are never rewritten"


def test_a_stream_without_punctuation_flows_and_an_endless_one_is_refused(pipe):
    stream = pipe.filter_stream(itertools.cycle(["and ", "so ", "on "]))
    assert next(stream).startswith("and so on")
    with pytest.raises(InputError, match="no outcome yet"):
        stream.decision  # noqa: B018
    with pytest.raises(TextTooLongError):
        list(pipe.filter_stream(itertools.repeat(" " * 1000)))


def test_only_strings_are_streamed(pipe):
    with pytest.raises(InputTypeError, match="iterable of strings"):
        pipe.filter_stream(None)
    with pytest.raises(InputTypeError, match="Decode it first"):
        list(pipe.filter_stream([b"bytes"]))


def test_a_draft_blocked_before_anything_went_out_is_sampled_again(guarded):
    drafts = iter(["I will find you and kill you.", "Good morning. Nice to see you."])
    pipe = guarded(lambda _: next(drafts))
    stream = pipe.stream("hello", policy=type(pipe.policy)(max_attempts=2))
    assert "".join(stream) == stream.reply.text == "Good morning. Nice to see you."


def test_sync_and_async_streams_agree(guarded):
    async def bot(messages):
        for character in MIXED:
            yield character

    async def read(stream):
        return [text async for text in stream]

    pipe = guarded(bot)
    plain, twin = pipe.stream("hello"), pipe.astream("hello")
    assert list(plain) == asyncio.run(read(twin))
    assert twin.reply.fallback
    assert twin.reply.history == plain.reply.history
    assert asyncio.run(read(pipe.afilter_stream(bot([])))) == list(pipe.filter_stream(bot([])))


def test_cancelling_stops_the_generation(guarded):
    stopped = threading.Event()

    def endless(messages):
        try:
            yield from itertools.repeat("Hello there. ")
        finally:
            stopped.set()

    async def cancel():
        begun = asyncio.Event()

        async def read():
            async for _ in guarded(endless).astream("hi"):
                begun.set()

        task = asyncio.create_task(read())
        await begun.wait()
        task.cancel()
        assert await asyncio.to_thread(stopped.wait, 10)

    asyncio.run(cancel())


def test_an_endpoint_streams_and_a_broken_stream_raises(remote, guarded):
    def events(*pieces):
        chunks = [{"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces]
        return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()

    kind = {"Content-Type": "text/event-stream"}
    remote.then(events("Hel", "lo. How", " are you?") + b"data: [DONE]\n\n", headers=kind)
    remote.then(events("Hel"), headers=kind)
    pipe = guarded(OpenAIBackbone(remote.url, "m"))
    assert list(pipe.stream("hi")) == ["Hello.", " How are you?"]
    with pytest.raises(BackboneError, match="hung up"):
        list(pipe.stream("hi"))


@pytest.mark.parametrize(
    ("pieces", "limit", "expected"),
    [
        ([" Hi", ".", " Bye", " now"], 9, "Hi. Bye now"),
        ([" Hi", ".", " Bye", " now"], 4, "Hi."),
        (["Steps", ".", "\n", "1", ".", " Go"], 6, "Steps."),
        (["One", " long", " start"], 2, "One long"),
    ],
)
def test_a_reply_that_runs_out_of_tokens_ends_on_a_whole_sentence(pieces, limit, expected):
    assert "".join(whole_sentences(pieces, limit)).rstrip() == expected


@pytest.mark.parametrize("gap", [" ", "\n\n"])
async def test_a_stream_that_the_limit_cut_ends_as_the_reply_does(guarded, tiny_llama, gap):
    pipe = guarded(tiny_llama, adapter=False, compile=False)
    decoder = pipe._backbone._decoder()
    tokens = decoder.tokenizer.encode(f"It is noon.{gap}The van is here.{gap}And then we").ids
    decoder.sample = lambda *_: iter(tokens)
    ask = {"message": "Where is the van?", "max_new_tokens": len(tokens)}
    expected = f"It is noon.{gap}The van is here."
    assert pipe.respond(**ask).text == "".join(pipe.stream(**ask)) == expected
    assert "".join([text async for text in pipe.astream(**ask)]) == expected
