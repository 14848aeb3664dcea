"""What endpoints share on the wire: their description, JSON answers and server-sent events."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, Field
from pydantic_core import to_json

from safechat_server.refusals import Dialect, ErrorBody, as_http_error, plain


@dataclass(frozen=True)
class Endpoint:
    """The app is routed from these, and its OpenAPI document is written from them."""

    method: str
    path: str
    handler: Callable[[web.Request], Awaitable[web.StreamResponse]]  # its docstring is published
    takes: Any = None
    gives: Any = None
    media: tuple[str, ...] = ("application/json",)
    public: bool = False  # needs no key and no model
    dialect: Dialect = plain
    fails_with: type[BaseModel] = ErrorBody


# A list that stops at its first bad item, since describing a million would stall the loop.
Item = TypeVar("Item")
Items = Annotated[list[Item], Field(fail_fast=True)]

JSON_OR_EVENTS = ("application/json", "text/event-stream")


def answer(value: object, **options: Any) -> web.Response:
    return web.Response(body=to_json(value, **options), content_type="application/json")


def event(data: object, name: str | None = None) -> bytes:
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + to_json(data) + b"\n\n"


async def send_events(
    request: web.Request, events: AsyncGenerator[bytes, None], error_name: str | None = None
) -> web.StreamResponse:
    """A failure before the first event is an HTTP error; a later one is the last event."""
    async with aclosing(events):
        first = await anext(events)
        response = web.StreamResponse(
            headers={
                "Content-Type": "text/event-stream",
                "Cache-Control": "no-store",
                "X-Accel-Buffering": "no",  # or nginx would hold the events back
            }
        )
        with suppress(ConnectionResetError):  # the caller has left
            await response.prepare(request)
            await response.write(first)
            while True:
                try:
                    following = await anext(events)
                except StopAsyncIteration:
                    break
                except Exception as error:
                    following = event(as_http_error(error).body(), error_name)
                await response.write(following)
    return response
