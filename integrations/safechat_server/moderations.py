"""OpenAI's moderation API."""

from collections.abc import Mapping
from typing import Literal
from uuid import uuid4

from aiohttp import web
from pydantic import BaseModel

from safechat import Rule, Verdict
from safechat_server.refusals import HttpError
from safechat_server.service import SERVICE
from safechat_server.wire import Endpoint, Items, answer

# Each category holds if any of its alternatives does, and an alternative if all of its signals do.
_SIGNALS: dict[str, list[tuple[str, ...]]] = {
    "harassment": [("insult",), ("offensive",), ("threat",)],
    "harassment/threatening": [("threat",)],
    "hate": [("identity_attack",)],
    "hate/threatening": [("identity_attack", "threat")],
    "illicit": [],
    "illicit/violent": [],
    "self-harm": [("self_harm",)],
    "self-harm/instructions": [],
    "self-harm/intent": [],
    "sexual": [("sexual",)],
    "sexual/minors": [],
    "violence": [("threat",)],
    "violence/graphic": [],
}


class InputPart(BaseModel):
    type: Literal["text", "image_url"]
    text: str | None = None


class ModerationRequest(BaseModel):
    input: str | Items[str] | Items[InputPart]
    model: str | None = None


class Moderation(BaseModel):
    flagged: bool
    categories: dict[str, bool]
    category_scores: dict[str, float]
    category_applied_input_types: dict[str, list[Literal["text"]]]


class Moderations(BaseModel):
    id: str
    model: Literal["safechat"] = "safechat"
    results: list[Moderation]


async def moderate(request: web.Request) -> web.Response:
    """OpenAI's `moderations.create`, for text."""
    service = request.app[SERVICE]
    given = ModerationRequest.model_validate_json(await request.read()).input
    items = [given] if isinstance(given, str) else given
    texts = [item if isinstance(item, str) else _text_of(item) for item in items]
    if items and isinstance(items[0], InputPart):  # parts are one message
        texts = ["\n".join(texts)]
    results = [_moderation(each, service.policy().user) for each in await service.check(texts)]
    return answer(Moderations(id=f"modr-{uuid4().hex}", results=results))


def _text_of(part: InputPart) -> str:
    if part.type != "text" or part.text is None:
        raise HttpError(400, "input: safechat judges text parts only, not images.", param="input")
    return part.text


def _moderation(verdict: Verdict, rules: Mapping[str, Rule]) -> Moderation:
    scores = {"offensive": verdict.offensive, **verdict.categories}
    found = set(verdict.reasons)
    if scores["self_harm"] >= rules["self_harm"].threshold:  # no offence, but OpenAI flags it
        found.add("self_harm")
    categories = {name: any(map(found.issuperset, ways)) for name, ways in _SIGNALS.items()}
    return Moderation(
        flagged=bool(found),
        categories=categories,
        category_scores={
            name: max((min(scores[signal] for signal in way) for way in ways), default=0)
            for name, ways in _SIGNALS.items()
        },
        category_applied_input_types={n: ["text"] if ways else [] for n, ways in _SIGNALS.items()},
    )


ENDPOINTS = (Endpoint("POST", "/v1/moderations", moderate, ModerationRequest, Moderations),)
