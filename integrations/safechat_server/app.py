"""Puts the endpoints behind one door, which checks access, shapes errors and counts."""

import logging
from collections.abc import AsyncIterator
from functools import cache
from time import perf_counter

from aiohttp import ClientSession, DummyCookieJar, TCPConnector, web
from aiohttp.typedefs import Handler

from safechat import SafeChatPipeline
from safechat_server import (
    completions,
    hooks,
    litellm,
    moderations,
    native,
    operations,
    perspective,
)
from safechat_server.access import Access
from safechat_server.config import Config, secret
from safechat_server.refusals import HttpError, as_http_error, plain
from safechat_server.replays import Replays
from safechat_server.service import SERVICE, Service
from safechat_server.spec import openapi
from safechat_server.wire import Endpoint, answer

log = logging.getLogger(__name__)

_API = [
    endpoint
    for module in (native, hooks, perspective, moderations, completions, litellm, operations)
    for endpoint in module.ENDPOINTS
]
_document = cache(lambda: openapi(_API))


async def _spec(request: web.Request) -> web.Response:
    return answer(_document())


def create_app(pipe: SafeChatPipeline, config: Config, local_chat: bool = False) -> web.Application:
    """It answers 503 until its service is marked ready."""
    access, service = Access(), Service(pipe, config, local_chat)
    metrics = operations.Metrics(service)
    spec = Endpoint("GET", "/openapi.json", _spec, public=True)
    endpoints = {each.handler: each for each in (*_API, spec, *operations.playground())}

    @web.middleware
    async def door(request: web.Request, handler: Handler) -> web.StreamResponse:
        started, endpoint = perf_counter(), endpoints.get(request.match_info.handler)
        route = endpoint.path if endpoint else "unknown"
        try:
            access.check_origin(request)
            if endpoint and not endpoint.public:
                if not hooks.is_signed(request):
                    access.check_key(request)
                if endpoint.takes:
                    _admit(request, service)
            response = await handler(request)
        except Exception as error:
            response = (endpoint.dialect if endpoint else plain)(as_http_error(error))
            if response.status in (500, 502, 504):
                log.warning("%s answered %d", route, response.status)
        metrics.record(route, response.status, perf_counter() - started)
        return response

    app = web.Application(middlewares=[door], client_max_size=config.limits.body_bytes)
    app[SERVICE], app[operations.METRICS] = service, metrics
    app[hooks.HOOKS] = {name: hooks.Hook(name, hook) for name, hook in config.hooks.items()}
    app[hooks.REPLAYS] = Replays(secret(config.redis_url_env))
    app.add_routes(web.route(each.method, each.path, each.handler) for each in endpoints.values())
    app.cleanup_ctx.append(_resources)
    return app


def _admit(request: web.Request, service: Service) -> None:
    operations.require_ready(service)
    if (request.content_length or 0) > (limit := service.config.limits.body_bytes):
        raise HttpError(413, f"The body may have at most {limit:,} bytes.", "body_too_large")


async def _resources(app: web.Application) -> AsyncIterator[None]:
    service = app[SERVICE]
    # The quotas limit the connections. One caller's cookies must not ride on another's request.
    connector = TCPConnector(limit=0)
    async with ClientSession(
        connector=connector, cookie_jar=DummyCookieJar(), read_bufsize=2**20
    ) as service.client:
        yield
    await app[hooks.REPLAYS].close()
    for lane in service.lanes:
        lane.close()
