"""Calls the configured chat endpoint, and keeps only the fields that the proxy knows how to guard.

So `logprobs`, reasoning and audio, which could repeat filtered text, never get further than this.
"""

from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

from aiohttp import ClientError, ClientResponse, ClientSession, ClientTimeout
from aiohttp.http_exceptions import HttpProcessingError
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from safechat_server.config import Upstream, secret
from safechat_server.refusals import HttpError

_CALLERS_FAULT = (400, 404, 413, 422, 429)


class Draft(BaseModel):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    function_call: dict[str, Any] | None = None


class Choice(BaseModel):
    index: int = 0
    draft: Draft = Field(Draft(), validation_alias=AliasChoices("message", "delta"))
    finish_reason: str | None = None


class Completion(BaseModel):
    """A whole one, or a chunk."""

    choices: list[Choice]
    usage: dict[str, Any] | None = None


async def completions(
    client: ClientSession, upstream: Upstream, body: dict[str, Any]
) -> AsyncGenerator[Completion, None]:
    """No retries: the caller's own client has them, and is passed any Retry-After."""
    key = secret(upstream.api_key_env)
    try:
        async with client.post(
            f"{str(upstream.base_url).rstrip('/')}/chat/completions",
            json=body,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=ClientTimeout(connect=10, sock_read=upstream.timeout),
            allow_redirects=False,
        ) as response:
            if response.status != 200:
                raise await _refusal(response, key)
            if not body.get("stream"):
                yield Completion.model_validate_json(await response.read())
                return
            async for line in response.content:
                if line.startswith(b"data:"):
                    if (data := line[5:].strip()) == b"[DONE]":
                        return
                    yield Completion.model_validate_json(data)
    except TimeoutError as error:
        raise HttpError(504, "The upstream model timed out.", "upstream_failed") from error
    except (ClientError, HttpProcessingError) as error:
        raise failure("could not be reached, or hung up") from error
    except ValidationError as error:
        raise failure("did not answer with a chat completion") from error


def failure(what: str) -> HttpError:
    return HttpError(502, f"The upstream model {what}.", "upstream_failed")


async def _refusal(response: ClientResponse, key: str | None) -> HttpError:
    if response.status not in _CALLERS_FAULT:
        return failure(f"answered {response.status}")
    message, code = f"The upstream model answered {response.status}.", None
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        error = (await response.json(content_type=None))["error"]
        message, code = str(error["message"]), str(error.get("code") or "") or None
    wait = {name: response.headers[name] for name in ["Retry-After"] if name in response.headers}
    message = message.replace(key, "[api_key]") if key else message
    return HttpError(response.status, message, code, headers=wait)
