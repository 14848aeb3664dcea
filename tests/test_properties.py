"""What holds for any text, tried on messages that are assembled from awkward parts."""

from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st
from samples import ABUSE, DISTRESS, FINE, RUDE, SWORN, THREAT

PROTECTED = ["<@123>", "https://a.example/x_Y?z=1", "`a{b}`", "🚚", "@Sam"]
NOISE = st.text("\0\u200b\u0301\ufe0f\U0001f600\ufdfaİß日.!*`&#1 \n", max_size=4)

sentences = st.sampled_from([FINE, RUDE, SWORN, THREAT, DISTRESS, "Thanks!", "you idiot"])
gaps = st.sampled_from([" ", "\n", "", "  "])
messages = st.lists(st.tuples(sentences | NOISE, gaps).map("".join), max_size=4).map("".join)
contexts = st.sampled_from([[], [FINE], [ABUSE]])
roles = st.sampled_from(["user", "assistant"])
few = settings(max_examples=20)


@given(messages, contexts, roles)
def test_spans_lie_inside_the_text_in_order_and_come_with_every_flag(pipe, text, context, role):
    verdict = pipe.check(text, context, role)
    edges = [0, *(edge for span in verdict.spans for edge in (span.start, span.end)), len(text)]
    assert edges == sorted(edges)
    assert all(text[span.start : span.end].strip() for span in verdict.spans)
    assert verdict.flagged == bool(verdict.spans)


@few
@given(messages, contexts, roles)
def test_nothing_that_filter_returns_is_flagged(pipe, text, context, role):
    decision = pipe.filter(text, context, role)
    assert (decision.text is None) == (decision.action == "block")
    assert decision.text is None or not pipe.check(decision.text, context, role).flagged


@few
@given(st.sampled_from([RUDE, SWORN]), st.sampled_from(PROTECTED), st.integers(0, 7))
def test_protected_tokens_survive_rephrasing(pipe, sentence, token, place):
    words = sentence.split()
    civil = pipe.rephrase(" ".join([*words[:place], token, *words[place:]])).text
    assert civil is None or civil.count(token) == 1


@few
@given(messages, contexts, st.sets(st.integers(0, 120)))
def test_a_stream_does_not_depend_on_its_chunks(pipe, text, context, places):
    chunks = [text[start:end] for start, end in pairwise([0, *sorted(places), None])]
    whole, chunked = pipe.filter_stream([text], context), pipe.filter_stream(chunks, context)
    assert "".join(whole) == "".join(chunked)
    assert whole.decision == chunked.decision
    assert all(0 <= span.start < span.end <= len(text) for span in whole.decision.verdict.spans)
