"""Any endpoint that speaks OpenAI's chat completions."""

import json
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

import httpx
from httpx_sse import EventSource, SSEError

from safechat.backbones.base import Backbone, Options
from safechat.errors import BackboneError, InputError
from safechat.inputs import Message, checked_text
from safechat.runtime.iterators import on_own_thread
from safechat.runtime.network import retrying


class OpenAIBackbone(Backbone):
    """
    Args:
        base_url: up to and including the version, as in "https://api.openai.com/v1".
        timeout: seconds to wait for the endpoint, on each try.
        max_retries: further tries after a 429, a 5xx, a timeout or a lost connection.
        params: sent with every request, as in `temperature=0.2`.
    """

    default_attempts = 2  # each one is paid for

    def __init__(
        self,
        base_url: str,
        model: str,
        api_key: str | None = None,
        *,
        timeout: float = 60.0,
        max_retries: int = 3,
        **params: Any,
    ) -> None:
        if not str(base_url).startswith(("http://", "https://")):
            raise InputError("base_url must start with http:// or https://.")
        if params.get("stream"):
            raise InputError("Leave stream= out, and call the pipeline's stream() instead.")
        self._key = (api_key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("api_key has characters that a header cannot carry. Copy it again.")
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._client = httpx.Client(base_url=base_url, headers=headers, timeout=timeout)
        self._params = {"model": model, **params}
        self._tries = 1 + max_retries
        self._timeout = timeout

    def reply(self, messages: list[Message], options: Options) -> str:
        with self._answer(messages, options) as response:
            return _said(json.loads(response.read())["choices"][0]["message"])

    async def areply(self, messages: list[Message], options: Options) -> str:
        return await on_own_thread(lambda: self.reply(messages, options))

    def stream(self, messages: list[Message], options: Options) -> Generator[str, None, None]:
        finished = False
        with self._answer(messages, options, stream=True) as response:
            for event in EventSource(response).iter_sse():
                if event.data == "[DONE]":
                    return
                if "error" in (chunk := event.json()):
                    raise BackboneError(f"{self._host} failed in the middle of its reply.")
                for choice in chunk["choices"]:
                    if not choice.get("index"):
                        finished = finished or bool(choice.get("finish_reason"))
                        yield _said(choice.get("delta", {}))
        if not finished:
            raise BackboneError(f"{self._host} hung up in the middle of its reply. Try again.")

    @property
    def _host(self) -> str:
        return self._client.base_url.host

    def _body(self, messages: list[Message], options: Options) -> dict[str, Any]:
        given = options.model_dump(exclude_none=True)
        if limit := given.pop("max_new_tokens", None):
            # OpenAI's newer models refuse the old name, and some other servers ignore the new one.
            newer = "max_completion_tokens" in self._params or self._host == "api.openai.com"
            given["max_completion_tokens" if newer else "max_tokens"] = limit
        return self._params | given | {"messages": messages}

    @contextmanager
    def _answer(
        self, messages: list[Message], options: Options, **extra: bool
    ) -> Iterator[httpx.Response]:
        body = self._body(messages, options) | extra
        request = self._client.build_request("POST", "chat/completions", json=body)

        def post() -> httpx.Response:
            response = self._client.send(request, stream=bool(extra))
            if not response.is_success:
                response.read()
            return response.raise_for_status()

        try:
            with closing(retrying(self._tries)(post)) as response:
                yield response
        except (ValueError, LookupError, TypeError, AttributeError, SSEError) as error:
            raise BackboneError(
                f"{self._host} did not answer with a chat completion. "
                "Check base_url: it usually ends in /v1."
            ) from error
        except httpx.HTTPStatusError as error:
            raise BackboneError(self._refusal(error.response)) from None
        except httpx.TimeoutException as error:
            raise BackboneError(
                f"{self._host} timed out after {self._timeout:g} s. Try again, or raise timeout=."
            ) from error
        except httpx.HTTPError as error:
            raise BackboneError(
                f"Could not reach {self._host} ({error}). Check base_url."
            ) from error

    def _refusal(self, response: httpx.Response) -> str:
        try:
            detail = str(response.json()["error"]["message"])
        except (ValueError, LookupError, TypeError):
            detail = response.reason_phrase
        if self._key:
            detail = detail.replace(self._key, "[api_key]")
        advice = {401: "Check api_key.", 403: "Check api_key.", 404: "Check base_url and model."}
        busy = response.status_code == 429 or response.is_server_error
        fix = advice.get(response.status_code, "Try again later." if busy else "Check the request.")
        return f"{self._host} answered {response.status_code} ({detail[:300]}). {fix}"


def _said(message: dict[str, Any]) -> str:
    return checked_text(message.get("content") or message.get("refusal") or "")
