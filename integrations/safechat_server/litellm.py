"""LiteLLM's generic guardrail API."""

from typing import Any, Literal

from aiohttp import web
from pydantic import BaseModel

from safechat import Decision
from safechat_server.messages import ChatMessage
from safechat_server.service import SERVICE, Service, chars_in
from safechat_server.wire import Endpoint, Items, answer


class GuardrailRequest(BaseModel):
    input_type: Literal["request", "response"]
    texts: Items[str] | None = None
    structured_messages: Items[ChatMessage] | None = None


class GuardrailAnswer(BaseModel):
    action: Literal["NONE", "BLOCKED", "GUARDRAIL_INTERVENED"]
    blocked_reason: str | None = None
    texts: list[str] | None = None


async def guardrail(request: web.Request) -> web.Response:
    """LiteLLM's `generic_guardrail_api`."""
    service, body = request.app[SERVICE], GuardrailRequest.model_validate_json(await request.read())
    texts, conversation = body.texts or [], body.structured_messages or []
    if body.input_type == "request":
        blocked, civil = await _request(service, _with_roles(texts, conversation))
    else:
        asked = [message.flat() for message in conversation if message.role == "user"][-1:]
        decisions = await service.filter(texts, [asked] * len(texts), "assistant")
        blocked = next((each for each in decisions if each.action == "block"), None)
        civil = [each.text or "" for each in decisions]
    if blocked:
        result = GuardrailAnswer(action="BLOCKED", blocked_reason=f"safechat: {blocked.reason}")
    elif civil == texts:
        result = GuardrailAnswer(action="NONE")
    else:
        result = GuardrailAnswer(action="GUARDRAIL_INTERVENED", texts=civil)
    return answer(result, exclude_none=True)


async def _request(
    service: Service, turns: list[dict[str, Any]]
) -> tuple[Decision | None, list[str]]:
    def filtered() -> tuple[Decision | None, list[str]]:
        turn = service.pipe.turn(turns)
        blocked = None if turn.wants_draft else turn.reply().user
        return blocked, [message["content"] for message in turn.messages]

    return await service.work(chars_in(turns), filtered)


def _with_roles(texts: list[str], conversation: list[ChatMessage]) -> list[dict[str, Any]]:
    """`texts` has no roles. They are taken from the messages only if every text is found there."""
    pieces = ((message.role, text) for message in conversation for text in message.texts)
    roles = [next((role for role, piece in pieces if piece == text), None) for text in texts]
    known = None not in roles
    return [
        {"role": role if known else "user", "content": text}
        for role, text in zip(roles, texts, strict=True)
    ]


ENDPOINTS = (
    Endpoint(
        "POST", "/beta/litellm_basic_guardrail_api", guardrail, GuardrailRequest, GuardrailAnswer
    ),
)
