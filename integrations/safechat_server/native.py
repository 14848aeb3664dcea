"""The pipeline's own calls, with the same argument names and result models."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Annotated, Any, Literal, Self

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, model_validator

from safechat import Decision, Rephrase, Reply, Verdict
from safechat_server.lanes import Role
from safechat_server.messages import AnyRole
from safechat_server.service import SERVICE, chars_judged
from safechat_server.wire import JSON_OR_EVENTS, Endpoint, Items, answer, event, send_events

MAX_NEW_TOKENS = 4096


class Said(BaseModel):
    model_config = ConfigDict(extra="allow")

    role: AnyRole
    content: str | None = None


Turns = Items[str | Said]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    # Names only: in the library `policy` may be a path, which is not for a caller to choose.
    policy: Literal["default", "support", "gaming", "strict"] | None = None


class Texts(_Request):
    """Either `text` with its `context`, or `texts` with their `contexts`."""

    text: str | None = None
    context: Turns | None = None
    texts: Items[str] | None = None
    contexts: Items[Turns] | None = None
    role: Role = "user"

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.texts is None:
            if self.text is None or self.contexts is not None:
                raise ValueError("give `text` with its `context`, or `texts` with their `contexts`")
        elif self.text is not None or self.context is not None:
            raise ValueError("`texts` goes with `contexts`, not with `text` or `context`")
        elif self.contexts is not None and len(self.contexts) != len(self.texts):
            raise ValueError("`contexts` needs one entry for each of `texts`")
        return self


class Rephrasing(_Request):
    text: str
    context: Turns | None = None
    role: Role = "assistant"


class Responding(_Request):
    message: str
    history: Turns | None = None
    seed: Annotated[int, Field(ge=0)] | None = None
    max_new_tokens: Annotated[int, Field(ge=1, le=MAX_NEW_TOKENS)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    stream: bool = False


def _plain(turns: Turns | None) -> list[Any]:
    return [turn if isinstance(turn, str) else turn.model_dump() for turn in turns or ()]


async def _each(request: web.Request, call: Callable[..., Awaitable[list[Any]]]) -> web.Response:
    body = Texts.model_validate_json(await request.read())
    if body.texts is None:
        return answer((await call([body.text], [_plain(body.context)], body.role, body.policy))[0])
    contexts = list(map(_plain, body.contexts)) if body.contexts else None
    return answer(await call(body.texts, contexts, body.role, body.policy))


async def check(request: web.Request) -> web.Response:
    """Scores a text in its context. A batch gets a list."""
    return await _each(request, request.app[SERVICE].check)


async def filter_texts(request: web.Request) -> web.Response:
    """Allows, rephrases or blocks a text. A batch gets a list."""
    return await _each(request, request.app[SERVICE].filter)


async def rephrase(request: web.Request) -> web.Response:
    """Gives a civil version of a text, or the reason why there is none."""
    service, body = request.app[SERVICE], Rephrasing.model_validate_json(await request.read())
    context, policy = _plain(body.context), service.policy(body.policy)
    return answer(
        await service.work(
            chars_judged(body.text, context),
            lambda: service.pipe.rephrase(body.text, context, body.role, policy=policy),
        )
    )


async def respond(request: web.Request) -> web.StreamResponse:
    """Runs one guarded turn. With `stream`, sends `text` events and then a `reply` event."""
    service, body = request.app[SERVICE], Responding.model_validate_json(await request.read())
    service.require_chat()
    arguments = body.model_dump(exclude={"stream"})
    arguments["policy"] = service.policy(body.policy)

    async def events() -> AsyncGenerator[bytes, None]:
        async with aclosing(service.pipe.astream(**arguments)) as stream:
            async for text in stream:
                yield event({"text": text}, "text")
        yield event(stream.reply, "reply")

    with service.chats.claim():
        if body.stream:
            return await send_events(request, events(), "error")
        return answer(await service.pipe.arespond(**arguments))


ENDPOINTS = (
    Endpoint("POST", "/v1/check", check, Texts, Verdict | list[Verdict]),
    Endpoint("POST", "/v1/filter", filter_texts, Texts, Decision | list[Decision]),
    Endpoint("POST", "/v1/rephrase", rephrase, Rephrasing, Rephrase),
    Endpoint("POST", "/v1/respond", respond, Responding, Reply, JSON_OR_EVENTS),
)
