"""The dialogue models that the pipeline can speak through."""

from os import PathLike, fspath
from pathlib import Path
from typing import Literal

from safechat.backbones.base import Backbone
from safechat.backbones.function import FunctionBackbone, ReplyFunction
from safechat.backbones.local import LocalBackbone
from safechat.errors import InputError, InputTypeError
from safechat.runtime.engine import Placement

DEFAULT_BACKBONE = "HuggingFaceTB/SmolLM2-360M-Instruct"

BackboneSource = str | PathLike[str] | Backbone | ReplyFunction


def make_backbone(
    source: BackboneSource, adapter: str | Path | Literal[False] | None, placement: Placement
) -> Backbone:
    if not (adapter is None or adapter is False or isinstance(adapter, str | PathLike)):
        raise InputTypeError(f"adapter must be a folder, None or False, not {adapter!r}.")
    if isinstance(source, str | PathLike):
        return LocalBackbone(fspath(source), adapter, placement)
    if adapter:
        raise InputError("An adapter needs a local model's hidden states. Leave adapter= out.")
    if isinstance(source, Backbone):
        return source
    if callable(source):
        return FunctionBackbone(source)
    raise InputTypeError(
        "backbone must be a hub name, a folder, a callable or an OpenAIBackbone, "
        f"not {type(source).__name__}."
    )
