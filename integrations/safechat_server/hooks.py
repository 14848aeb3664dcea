"""The webhook relay: verifies a delivery, filters its text, and forwards or returns it."""

import asyncio
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from aiohttp import ClientError, ClientResponseError, ClientSession, ClientTimeout, web
from standardwebhooks import Webhook, WebhookVerificationError
from tenacity import AsyncRetrying

from safechat.runtime.network import Failure, retry_rule
from safechat_server import payloads
from safechat_server.config import ConfigError, HookConfig, secret
from safechat_server.refusals import HttpError
from safechat_server.replays import Replays
from safechat_server.service import SERVICE
from safechat_server.wire import Endpoint

_TRIES = 4
_PATIENCE_SECONDS = 20


class Hook:
    def __init__(self, name: str, config: HookConfig) -> None:
        self.role, self.selector = config.role, payloads.Selector(name, config)
        self.target = secret(config.target_env) or (config.target and str(config.target))
        if self.target and not self.target.startswith(("http://", "https://")):
            raise ConfigError(f"hooks.{name}.target_env must name an http:// or https:// URL.")
        self.verifier, self._signer = map(_key, (config.verify_secret_env, config.sign_secret_env))

    def headers(self, delivery: str, body: bytes) -> dict[str, str]:
        headers = {"Content-Type": "application/json", "webhook-id": delivery}
        if self._signer:
            now = datetime.now(UTC)
            headers["webhook-timestamp"] = str(int(now.timestamp()))
            headers["webhook-signature"] = self._signer.sign(delivery, now, body)
        return headers


HOOKS = web.AppKey("hooks", dict[str, Hook])
REPLAYS = web.AppKey("replays", Replays)


def _key(variable: str | None) -> Webhook | None:
    if not (value := secret(variable)):
        return None
    try:
        return Webhook(value)
    except Exception as error:  # the library raises its own, binascii's and RuntimeError
        raise ConfigError(f"{variable} must hold whsec_ followed by base64.") from error


def is_signed(request: web.Request) -> bool:
    """Such a hook needs no API key: its signature says who is calling."""
    hook = request.app[HOOKS].get(request.match_info.get("name", ""))
    return bool(hook and hook.verifier)


async def relay(request: web.Request) -> web.Response:
    """Filters the text in a JSON payload, and forwards it to the hook's target or returns it."""
    service, name = request.app[SERVICE], request.match_info["name"]
    if not (hook := request.app[HOOKS].get(name)):
        raise HttpError(404, "The server's config has no hook of this name.", "unknown_hook")
    body = await request.read()
    delivery = request.headers.get("webhook-id") or f"msg_{uuid4().hex}"
    if not (delivery.isascii() and delivery.isprintable() and len(delivery) <= 256):
        raise HttpError(400, "webhook-id must be at most 256 printable ASCII characters.")
    if hook.verifier:
        try:
            hook.verifier.verify(body, dict(request.headers), json_parse=False)
        except (WebhookVerificationError, UnicodeError) as error:
            raise HttpError(401, f"webhook-signature: {error}", "bad_signature") from error
    once = request.app[REPLAYS].once(f"{name}:{delivery}") if hook.verifier else nullcontext()
    with service.forwards.claim():
        async with once:
            action, body = await _filtered(request, hook, body)
            told = {"X-SafeChat-Action": action}
            if not hook.target:
                return web.Response(body=body, headers=hook.headers(delivery, body) | told)
            await _forward(service.client, hook, delivery, body)
            return web.json_response({"action": action, "forwarded": True}, headers=told)


async def _filtered(request: web.Request, hook: Hook, body: bytes) -> tuple[str, bytes]:
    document = await asyncio.to_thread(payloads.parse, body)
    matches = await asyncio.to_thread(hook.selector.find, document)
    texts = [str(match.obj) for match in matches]
    edits = []
    decisions = await request.app[SERVICE].filter(texts, role=hook.role)
    for match, decision in zip(matches, decisions, strict=True):
        if decision.text is None:
            message = f"{match.path} was blocked: {decision.reason}."
            raise HttpError(403, message, "blocked", headers={"X-SafeChat-Action": "block"})
        if decision.action == "rephrase":
            edits.append((match, decision.text))
    if not edits:
        return "allow", body
    return "rephrase", await asyncio.to_thread(payloads.edited, document, edits)


async def _forward(client: ClientSession, hook: Hook, delivery: str, body: bytes) -> None:
    async def post() -> None:
        async with client.post(
            str(hook.target),
            data=body,
            headers=hook.headers(delivery, body),
            timeout=ClientTimeout(total=10),
            allow_redirects=False,
        ) as response:
            if not 200 <= response.status < 300:
                raise ClientResponseError(
                    response.request_info, (), status=response.status, headers=response.headers
                )

    try:
        await AsyncRetrying(**retry_rule(_failure, _TRIES, _PATIENCE_SECONDS))(post)
    except (ClientError, TimeoutError) as error:
        # The error's own text has the target's URL, which for Slack and Discord is a secret.
        what = f"answered {error.status}" if isinstance(error, ClientResponseError) else "is down"
        raise HttpError(502, f"Not delivered: the target {what}.", "target_failed") from None


def _failure(error: BaseException) -> Failure | None:
    if isinstance(error, ClientResponseError):
        return Failure(error.status, error.headers or {})
    return Failure() if isinstance(error, ClientError | TimeoutError) else None


_JSON = dict[str, Any] | list[Any]
ENDPOINTS = (Endpoint("POST", "/v1/hooks/{name}", relay, _JSON, _JSON),)
