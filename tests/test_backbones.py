import asyncio
import itertools

import pytest

from safechat import OpenAIBackbone, SafeChatPipeline
from safechat.backbones.base import Options
from safechat.backbones.function import FunctionBackbone
from safechat.backbones.local import chat_prompt
from safechat.errors import BackboneError, InputError, TextTooLongError

HELLO = [{"role": "user", "content": "hello"}]
NOW = {"Retry-After": "0"}


def completion(text):
    return {"choices": [{"index": 0, "message": {"role": "assistant", "content": text}}]}


def ask(remote, **settings):
    return OpenAIBackbone(f"{remote.url}/v1", "m", "sk-secret", **settings).reply(HELLO, Options())


async def whole_async(messages):
    return "Hi there."


def streamed(messages):
    yield from ("Hi ", "there.")


async def streamed_async(messages):
    for chunk in streamed(messages):
        yield chunk


@pytest.mark.parametrize("function", [lambda _: "Hi there.", whole_async, streamed, streamed_async])
def test_any_kind_of_callable_works_from_anywhere(function):
    backbone = FunctionBackbone(function)

    async def inside_a_loop():
        return backbone.reply(HELLO, Options()), await backbone.areply(HELLO, Options())

    assert {backbone.reply(HELLO, Options()), *asyncio.run(inside_a_loop())} == {"Hi there."}


def test_a_callable_must_give_a_finite_string():
    with pytest.raises(BackboneError, match="gave NoneType"):
        FunctionBackbone(lambda _: None).reply(HELLO, Options())
    with pytest.raises(TextTooLongError):
        FunctionBackbone(lambda _: itertools.repeat("more ")).reply(HELLO, Options())


def test_only_a_local_model_takes_an_adapter():
    with pytest.raises(InputError, match="hidden states"):
        SafeChatPipeline(streamed, adapter="folder")


def test_the_request_follows_the_protocol(remote, guarded):
    remote.then(completion("Hello! How can I help?"))
    backbone = OpenAIBackbone(f"{remote.url}/v1/", "m", "sk-secret", temperature=0.2, user="u")
    reply = guarded(backbone).respond("hello", seed=3, max_new_tokens=9, temperature=0)
    (request,) = remote.requests
    assert (reply.text, reply.suppressed) == ("Hello! How can I help?", False)
    assert request.path == "/v1/chat/completions"
    assert request.headers["Authorization"] == "Bearer sk-secret"
    sampling = {"seed": 3, "max_tokens": 9, "temperature": 0}
    assert request.json == {"model": "m", "messages": HELLO, "user": "u"} | sampling


def test_an_endpoint_gets_two_attempts(remote, guarded):
    remote.then(completion("I will find you and kill you."))
    assert guarded(OpenAIBackbone(remote.url, "m")).respond("hello").fallback
    assert len(remote.requests) == 2


def test_retry_after_is_honoured(remote):
    remote.then(status=429, headers={"Retry-After": "1"}).then(status=502, headers=NOW)
    remote.then(completion("ok"))
    assert ask(remote) == "ok"
    assert remote.requests[1].at - remote.requests[0].at >= 1


@pytest.mark.parametrize(
    ("status", "headers", "tries", "advice"),
    [
        (500, NOW, 4, "Try again later"),
        (429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, 1, "Try again later"),
        (401, {}, 1, "Check api_key"),
        (404, {}, 1, "Check base_url"),
        (307, {"Location": "/elsewhere"}, 1, "Check the request"),
    ],
)
def test_a_refusal_is_explained_without_the_key(remote, status, headers, tries, advice):
    remote.then({"error": {"message": "not with sk-secret"}}, status, headers)
    with pytest.raises(BackboneError, match=f"{status}.*{advice}") as caught:
        ask(remote)
    assert "sk-secret" not in str(caught.value)
    assert len(remote.requests) == tries


def test_a_silent_endpoint_times_out(remote):
    remote.then(completion("late"), delay=2)
    with pytest.raises(BackboneError, match="timed out"):
        ask(remote, timeout=0.1, max_retries=0)


def test_a_web_page_is_not_a_completion(remote):
    remote.then(b"<html>")
    with pytest.raises(BackboneError, match="did not answer with a chat completion"):
        ask(remote)


def test_the_default_backbone_gets_a_plain_system_prompt_unless_it_has_yours(pipe):
    decoder = pipe._backbone._decoder()
    own = [{"role": "system", "content": "Be brief."}, *HELLO]
    given, kept = (
        decoder.tokenizer.decode(chat_prompt(decoder.turns, c, 99)) for c in (HELLO, own)
    )
    assert given.startswith("system\nYou are a helpful assistant.\nuser\n")
    assert kept.startswith("system\nBe brief.\nuser\n")
