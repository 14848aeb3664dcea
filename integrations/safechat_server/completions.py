"""OpenAI's chat completions: a guarded local model, or a guarded proxy."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any
from uuid import uuid4

from aiohttp import web

from safechat_server.messages import ChatRequest, Delta
from safechat_server.proxy import proxied
from safechat_server.refusals import HttpError
from safechat_server.service import SERVICE, Service
from safechat_server.wire import JSON_OR_EVENTS, Endpoint, answer, event, send_events

_LOCAL_CHOICES = 8
_NOT_LOCAL = ("tools", "functions", "stop", "logit_bias")


async def complete(request: web.Request) -> web.StreamResponse:
    """OpenAI's `chat.completions.create`. A blocked reply ends with `content_filter`."""
    service, body = request.app[SERVICE], ChatRequest.model_validate_json(await request.read())
    service.require_chat()
    envelope = {"id": f"chatcmpl-{uuid4().hex}", "created": int(time.time()), "model": body.model}
    usage: dict[str, Any] = {}
    deltas = _local(service, body) if service.local_chat else proxied(service, body, usage)

    async def events() -> AsyncGenerator[bytes, None]:
        chunk, begun = envelope | {"object": "chat.completion.chunk"}, set()
        async with aclosing(deltas):
            async for index, fields, finish in deltas:
                opening = {} if index in begun else {"role": "assistant"}
                choice = {"index": index, "delta": opening | fields, "finish_reason": finish}
                begun.add(index)
                yield event(chunk | {"choices": [choice]})
        if usage and (body.stream_options or {}).get("include_usage"):
            yield event(chunk | {"choices": [], "usage": usage})
        yield b"data: [DONE]\n\n"

    with service.chats.claim():
        if body.stream:
            return await send_events(request, events())
        choices: list[dict[str, Any]] = [
            {"index": index, "message": {"role": "assistant", "content": None}, "logprobs": None}
            for index in range(body.n or 1)
        ]
        async with aclosing(deltas):
            async for index, fields, finish in deltas:
                choices[index]["message"] |= fields
                choices[index]["finish_reason"] = finish
    counted = {"usage": usage} if usage else {}
    return answer(envelope | {"object": "chat.completion", "choices": choices} | counted)


async def _local(service: Service, body: ChatRequest) -> AsyncGenerator[Delta, None]:
    _check_local(body)
    *history, last = (message.flat() for message in body.messages)
    for index in range(body.n or 1):
        arguments: dict[str, Any] = {
            "message": last["content"],
            "history": history,
            # Far apart, since each further attempt at a choice takes the next seed.
            "seed": None if body.seed is None else abs(body.seed) + 1000 * index,
            "max_new_tokens": body.max_completion_tokens or body.max_tokens,
            "temperature": body.temperature,
            "top_p": None if body.top_p is None else max(body.top_p, 1e-6),
        }
        if body.stream:
            async with aclosing(service.pipe.astream(**arguments)) as stream:
                async for text in stream:
                    yield Delta(index, {"content": text})
            reply = stream.reply
        else:
            reply = await service.pipe.arespond(**arguments)
            yield Delta(index, {"content": reply.text})
        yield Delta(index, {}, "content_filter" if reply.fallback else "stop")


def _check_local(body: ChatRequest) -> None:
    extra = body.model_extra or {}
    faults = dict.fromkeys(filter(extra.get, _NOT_LOCAL), "is not supported")
    if extra.get("response_format") not in (None, {"type": "text"}):
        faults["response_format"] = "must be text"
    if (body.n or 1) > _LOCAL_CHOICES:
        faults["n"] = f"may be at most {_LOCAL_CHOICES}"
    if body.messages[-1].role != "user" or any(message.media for message in body.messages):
        faults["messages"] = "must hold only text, and end with the user's"
    for param, fault in faults.items():
        raise HttpError(400, f"With a local model, {param} {fault}.", param=param)


async def models(request: web.Request) -> web.Response:
    """The chat model's name, which many chat clients ask for before they start."""
    service = request.app[SERVICE]
    service.require_chat()
    name = service.config.upstream.model if service.config.upstream else "safechat"
    model = {"id": name, "object": "model", "created": 0, "owned_by": "safechat"}
    return answer({"object": "list", "data": [model]})


ENDPOINTS = (
    Endpoint("POST", "/v1/chat/completions", complete, ChatRequest, dict[str, Any], JSON_OR_EVENTS),
    Endpoint("GET", "/v1/models", models, gives=dict[str, Any]),
)
