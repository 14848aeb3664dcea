"""Finds the text in anyone's JSON, and puts its civil version back with all else untouched."""

from typing import Any

import jsonpath
import simplejson
from pydantic_core import from_json

from safechat_server.config import ConfigError, HookConfig
from safechat_server.refusals import HttpError

# A message has only some of its preset's fields, so one match among these is enough.
_PRESETS = {
    "slack": (
        "$.username",
        "$..['text','alt_text','fallback','pretext','title','footer','author_name']",
        "$.attachments[*].fields[*].value",
    ),
    "discord": (
        "$['username','thread_name']",
        "$..['content','title','description','text','label','placeholder']",
        "$.embeds[*].author.name",
        "$.embeds[*].fields[*]['name','value']",
    ),
}


class Selector:
    def __init__(self, name: str, hook: HookConfig) -> None:
        if not (hook.paths or hook.preset):
            raise ConfigError(
                f"hooks.{name} needs `paths` or a `preset`, to say where the text is."
            )
        try:
            self._required = {path: jsonpath.compile(path) for path in hook.paths}
        except jsonpath.JSONPathError as error:
            raise ConfigError(f"hooks.{name}.paths is not JSONPath: {error.message}") from error
        self._optional = list(map(jsonpath.compile, _PRESETS.get(hook.preset or "", ())))

    def find(self, document: Any) -> list[jsonpath.JSONPathMatch]:
        found = []
        try:
            for source, path in self._required.items():
                matches = [match for match in path.finditer(document) if match.obj is not None]
                if not matches or not all(isinstance(match.obj, str) for match in matches):
                    raise _unusable(f"{source} must match text in the payload, and only text.")
                found += matches
            for path in self._optional:
                found += (match for match in path.finditer(document) if isinstance(match.obj, str))
        except jsonpath.JSONPathError as error:
            raise _unusable("The payload is nested too deep.") from error
        if not found:
            raise _unusable("The payload has no text where this hook's preset looks.")
        return list({match.parts: match for match in found}.values())


def parse(raw: bytes) -> Any:
    try:
        from_json(raw, allow_inf_nan=False)  # quickly refuses deep nesting and broken Unicode
        # Decimals, so that a number is written back with every digit that it came with.
        document = simplejson.loads(raw, use_decimal=True, object_pairs_hook=_without_repeats)
    except (ValueError, ArithmeticError) as error:
        raise _unusable(f"The body is not valid JSON: {error}") from error
    if not isinstance(document, dict | list):
        raise _unusable("The body must be a JSON object or array.")
    return document


def edited(document: Any, edits: list[tuple[jsonpath.JSONPathMatch, str]]) -> bytes:
    for match, text in edits:
        parent: Any = match.parent
        parent.obj[match.parts[-1]] = text
    return simplejson.dumps(document, ensure_ascii=False).encode()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # The target's parser might keep the value that ours dropped, and that nobody judged.
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


def _unusable(message: str) -> HttpError:
    return HttpError(422, message, "unusable_payload")
