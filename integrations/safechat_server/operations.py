"""For whoever runs the server: health, metrics and the playground."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from safechat_server.refusals import HttpError
from safechat_server.service import SERVICE, Service
from safechat_server.wire import Endpoint, answer

_PLAYGROUND = Path(__file__).with_name("playground")
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


class Metrics:
    def __init__(self, service: Service) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "safechat_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "safechat_request_seconds", "Time to answer.", ["route"], registry=registry
        )
        waiting = Gauge("safechat_waiting", "Work waiting or running.", ["kind"], registry=registry)
        for quota in (*(lane.quota for lane in service.lanes), service.chats, service.forwards):
            waiting.labels(quota.name).set_function(partial(getattr, quota, "used"))

    def record(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)


METRICS = web.AppKey("metrics", Metrics)


def require_ready(service: Service) -> None:
    if not service.ready:
        raise HttpError(503, "The models are still loading. Try again shortly.", "not_ready")


async def healthy(request: web.Request) -> web.Response:
    """The process is up."""
    return answer({"status": "ok"})


async def ready(request: web.Request) -> web.Response:
    """The models are loaded."""
    require_ready(request.app[SERVICE])
    return answer({"status": "ready"})


async def metrics(request: web.Request) -> web.Response:
    """Prometheus metrics."""
    body = generate_latest(request.app[METRICS].registry)
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


def playground() -> Iterator[Endpoint]:
    for path in _PLAYGROUND.iterdir():

        async def page(request: web.Request, path: Path = path) -> web.FileResponse:
            return web.FileResponse(path, headers=_PAGE_HEADERS)

        yield Endpoint("GET", f"/{path.name}".removesuffix("index.html"), page, public=True)


ENDPOINTS = (
    Endpoint("GET", "/healthz", healthy, gives=dict[str, str], public=True),
    Endpoint("GET", "/readyz", ready, gives=dict[str, str], public=True),
    Endpoint("GET", "/metrics", metrics, gives=str, media=("text/plain",)),
)
