"""Errors as HTTP answers, in the shape that each API's clients expect."""

import logging
from collections.abc import Callable
from typing import Any

from aiohttp import web
from pydantic import BaseModel, ValidationError

from safechat.errors import BackboneError, InputError, TextTooLongError, describe, for_a_log

log = logging.getLogger(__name__)


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None = None
    code: str | None = None


class ErrorBody(BaseModel):
    """OpenAI's shape, which safechat's own endpoints use too."""

    error: ErrorDetail


class HttpError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        *,
        param: str | None = None,
        headers: dict[str, str] | None = None,
        details: dict[str, Any] | None = None,
    ) -> None:
        self.status, self.message, self.code, self.param = status, message, code, param
        self.details = details or {}
        self.headers = ({"Retry-After": "1"} if status in (429, 503) else {}) | (headers or {})

    def body(self) -> ErrorBody:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        detail = ErrorDetail(message=self.message, type=kind, param=self.param, code=self.code)
        return ErrorBody(error=detail)


Dialect = Callable[[HttpError], web.Response]


def plain(error: HttpError) -> web.Response:
    return web.json_response(error.body().model_dump(), status=error.status, headers=error.headers)


def as_http_error(error: Exception) -> HttpError:
    match error:
        case HttpError():
            return error
        case ValidationError():
            field = ".".join(map(str, error.errors()[0]["loc"]))
            return HttpError(422, describe(error)[:1000], "invalid_request", param=field or None)
        case TextTooLongError():
            return HttpError(413, str(error), "text_too_long")
        case InputError():
            return HttpError(422, str(error), "invalid_request")
        case BackboneError():
            return HttpError(502, str(error), "upstream_failed")
        case web.HTTPException():
            allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
            return HttpError(error.status, error.text or error.reason, headers=allowed)
        case web.RequestPayloadError():
            return HttpError(400, "The body does not match its Content-Encoding or its length.")
    log.error("Could not answer a request: %s", for_a_log(error))
    return HttpError(500, "The filter failed, and nothing was let through. See the server's log.")
