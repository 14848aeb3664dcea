"""The ADLM adapter's stored config."""

import shlex
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from safechat.runtime.adapters import AdapterConfig

CIVIL, TOXIC = 0, 1  # rows of the attribute embedding

# Whose logits take the penalty: the backbone's own, or as in the paper the wanted attribute's.
Rule = Literal["backbone", "paper"]
Alpha = Annotated[float, Field(ge=0, le=1000)]


class AdlmConfig(AdapterConfig):
    method: Literal["adlm"] = "adlm"
    heads: PositiveInt
    feed_forward: PositiveInt
    alpha: Alpha  # how hard to suppress
    rule: Rule = "backbone"
    attributes: tuple[str, str] = ("civil", "toxic")  # it steers towards the first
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
