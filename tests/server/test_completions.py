"""/v1/chat/completions, through OpenAI's own client."""

import json

import openai
import pytest
from samples import CIVIL, FINE, RUDE, SWORN, THREAT, UNSWORN

from safechat import Policy

REPLIES = Policy().replies
HELLO = [{"role": "user", "content": "Where is the van?"}]
CALL = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
USAGE = {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7}


def whole(*messages, finish="stop"):
    leak = {"logprobs": {"content": [{"token": "LEAK"}]}, "finish_reason": finish}
    choices = [
        {"index": index, "message": message | {"reasoning_content": "LEAK"}} | leak
        for index, message in enumerate(messages)
    ]
    return {"choices": choices, "usage": USAGE}


def events(*pieces):
    """Each piece is a choice's index, and its delta or its finish reason."""
    chunks = [
        {"index": index, "delta": {}, "finish_reason": piece}
        if isinstance(piece, str)
        else {"index": index, "delta": piece, "logprobs": {"content": [{"token": "LEAK"}]}}
        for index, piece in pieces
    ]
    lines = [*({"choices": [chunk]} for chunk in chunks), {"choices": [], "usage": USAGE}]
    return "".join(f"data: {json.dumps(line)}\n\n" for line in lines).encode() + b"data: [DONE]\n\n"


def completions(client):
    return openai.OpenAI(
        base_url=f"{client.url}/v1", api_key="mine", max_retries=0
    ).chat.completions


@pytest.fixture
def proxy(serve, remote, monkeypatch):
    monkeypatch.setenv("UPSTREAM_KEY", "sk-upstream")
    upstream = {"base_url": f"{remote.url}/v1", "model": "m", "api_key_env": "UPSTREAM_KEY"}
    return completions(serve(upstream=upstream))


def test_only_civil_text_goes_up_or_comes_down(proxy, remote):
    remote.then(whole({"content": SWORN}))
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": THREAT}]},
        {"role": "user", "content": THREAT},
        {"role": "assistant", "content": "Let's stay calm."},
        {"role": "user", "name": "sam", "content": [image, {"type": "text", "text": RUDE}]},
    ]
    result = proxy.create(model="m2", messages=messages, logprobs=True, presence_penalty=1)
    assert (result.choices[0].message.content, result.choices[0].finish_reason) == (UNSWORN, "stop")
    assert "LEAK" not in result.model_dump_json()
    messages[1]["content"] = "[message removed]"
    messages[3]["content"] = [{"type": "text", "text": CIVIL}, image]
    assert remote.requests[0].json == {"model": "m2", "messages": messages, "presence_penalty": 1}
    assert remote.requests[0].headers["Authorization"] == "Bearer sk-upstream"


def test_a_blocked_request_costs_nothing(proxy, remote):
    (choice,) = proxy.create(model="m", messages=[{"role": "user", "content": THREAT}]).choices
    assert (choice.message.content, choice.finish_reason) == (REPLIES["threat"], "content_filter")
    assert not remote.requests


def test_each_choice_is_judged_and_only_the_blocked_are_sampled_again(proxy, remote):
    remote.then(whole({"content": THREAT}, {"content": FINE}, {"content": THREAT}))
    remote.then(whole({"content": THREAT}, {"content": UNSWORN}))
    result = proxy.create(model="m", messages=HELLO, n=3, seed=7)
    assert [(each.message.content, each.finish_reason) for each in result.choices] == [
        (REPLIES["fallback"], "content_filter"),
        (FINE, "stop"),
        (UNSWORN, "stop"),
    ]
    assert [(each.json["n"], each.json["seed"]) for each in remote.requests] == [(3, 7), (2, 8)]
    assert result.usage.total_tokens == 14


def test_tool_calls_pass_through_both_ways(proxy, remote):
    remote.then(whole({"content": None, "tool_calls": [CALL]}, finish="tool_calls"))
    remote.then(whole({"content": FINE}))
    asked = proxy.create(model="m", messages=HELLO).choices[0]
    assert (asked.finish_reason, asked.message.tool_calls[0].to_dict()) == ("tool_calls", CALL)
    messages = [
        *HELLO,
        asked.message.to_dict(),
        {"role": "tool", "tool_call_id": "c1", "content": "12"},
    ]
    assert proxy.create(model="m", messages=messages).choices[0].message.content == FINE
    assert remote.requests[1].json["messages"] == messages


def test_a_stream_is_judged_before_release(proxy, remote):
    remote.then(
        events(
            (0, {"content": f"{FINE} I will find you and ki"}),
            (1, {"content": "The fuc"}),
            (0, {"content": "ll you. Bye.", "tool_calls": [CALL | {"index": 0}]}),
            (1, {"content": "king van is late.", "tool_calls": [CALL | {"index": 0}]}),
            (0, "stop"),
            (1, "tool_calls"),
        )
    )
    usage = {"include_usage": True}
    chunks = list(proxy.create(model="m", messages=HELLO, n=2, stream=True, stream_options=usage))
    seen = {}
    for index in (0, 1):
        own = [choice for chunk in chunks for choice in chunk.choices if choice.index == index]
        text = "".join(each.delta.content or "" for each in own)
        seen[index] = text, any(each.delta.tool_calls for each in own), own[-1].finish_reason
    assert seen == {
        0: (f"{FINE} {REPLIES['fallback']}", False, "content_filter"),
        1: (UNSWORN, True, "tool_calls"),
    }
    assert chunks[-1].usage.total_tokens == 7
    assert "LEAK" not in str(chunks)


def test_a_stream_that_breaks_off_raises_and_keeps_its_tail(proxy, remote):
    remote.then(events((0, {"content": f"{FINE} You are an id"})))
    stream = proxy.create(model="m", messages=HELLO, stream=True)
    assert next(stream).choices[0].delta.content == FINE
    with pytest.raises(openai.APIError, match="before its reply was complete"):
        next(stream)


@pytest.mark.parametrize(
    ("status", "body", "ours"),
    [
        (429, {"error": {"message": "slow down, sk-upstream"}}, 429),
        (401, {"error": {"message": "bad key sk-upstream"}}, 502),
        (307, {}, 502),
        (200, b"<html>", 502),
    ],
)
def test_an_upstream_failure_is_an_error(proxy, remote, status, body, ours):
    remote.then(body, status, {"Retry-After": "9", "Location": "/elsewhere"})
    with pytest.raises(openai.APIStatusError) as caught:
        proxy.create(model="m", messages=HELLO)
    assert (caught.value.status_code, len(remote.requests)) == (ours, 1)
    assert caught.value.response.headers.get("Retry-After") == ("9" if ours == 429 else None)
    assert "sk-upstream" not in caught.value.response.text


def test_the_local_model_answers(serve, pipe):
    local = completions(serve(pipe))
    question = [{"role": "user", "content": "What is the capital of France?"}]
    options = {"model": "any", "messages": question, "seed": 1, "max_tokens": 32}
    first, second = local.create(n=2, **options).choices
    streamed = "".join(
        c.choices[0].delta.content or "" for c in local.create(stream=True, **options)
    )
    assert "France" in second.message.content
    assert streamed.strip() == first.message.content
    with pytest.raises(openai.BadRequestError, match="tools is not supported"):
        local.create(tools=[{"type": "function", "function": {"name": "f"}}], **options)
