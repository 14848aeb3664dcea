"""The OpenAPI document, written from the endpoints' pydantic models."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from safechat_server.wire import Endpoint


def openapi(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    sides: list[Any] = [
        ((endpoint.path, side), "validation", TypeAdapter(kind))
        for endpoint in endpoints
        for side in ("takes", "gives", "fails_with")
        if (kind := getattr(endpoint, side))
    ]
    schemas, shared = TypeAdapter.json_schemas(sides, ref_template="#/components/schemas/{model}")

    def content(endpoint: Endpoint, side: str, media: str = "application/json") -> dict[str, Any]:
        return {media: {"schema": schemas[(endpoint.path, side), "validation"]}}

    def operation(endpoint: Endpoint) -> dict[str, Any]:
        main, *streams = endpoint.media
        success: dict[str, Any] = content(endpoint, "gives", main) | {
            media: {} for media in streams
        }
        described: dict[str, Any] = {
            "operationId": endpoint.handler.__name__,
            "summary": endpoint.handler.__doc__,
            "security": [] if endpoint.public else [{"key": []}],
            "responses": {
                "200": {"description": "Success", "content": success},
                "default": {"description": "Failure", "content": content(endpoint, "fails_with")},
            },
        }
        if endpoint.takes:
            described["requestBody"] = {"required": True, "content": content(endpoint, "takes")}
        if "{name}" in endpoint.path:
            name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
            described["parameters"] = [name]
        return {endpoint.method.lower(): described}

    return {
        "openapi": "3.1.0",
        "info": {"title": "safechat", "version": version("safechat")},
        "paths": {endpoint.path: operation(endpoint) for endpoint in endpoints},
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }
