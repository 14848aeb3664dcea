"""The ADLM adapter's stored config."""

import shlex
from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from safechat.runtime.adapters import AdapterConfig

CIVIL, TOXIC = 0, 1  # rows of the attribute embedding


class AdlmConfig(AdapterConfig):
    method: Literal["adlm"] = "adlm"
    heads: PositiveInt
    feed_forward: PositiveInt
    alpha: NonNegativeFloat  # how hard to suppress
    architecture: str  # lets a shipped adapter be matched to a copy of its backbone in a folder


def architecture_of(model_config: dict[str, object]) -> str:
    """A summary of a transformers config.json."""
    width = model_config.get("hidden_size") or model_config.get("n_embd")
    return f"{model_config.get('model_type')}/{width}/{model_config.get('vocab_size')}"


def training_advice(backbone: str) -> str:
    return (
        f"Train one with `safechat train adlm --backbone {shlex.quote(backbone)} --output FOLDER` "
        "and pass adapter=FOLDER, or pass adapter=False (--no-adapter) to go without suppression."
    )
