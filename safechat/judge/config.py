"""The judge's stored config, and the layout of its two outputs."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from safechat.labels import CATEGORIES, RISKS
from safechat.runtime.adapters import AdapterConfig

# What a text scores by itself, and what it scores as an answer to the turn before.
OWN_HEADS = ("offensive", *CATEGORIES)
PAIR_HEADS = ("offensive", *RISKS)


class JudgeConfig(AdapterConfig):
    method: Literal["judge"] = "judge"
    layers: PositiveInt | None = None  # how many of the base's first layers it keeps; all if None
    lora_rank: PositiveInt
    head_width: PositiveInt
    # What a head's logit is divided by, so that its score is a probability. Chosen on dev splits.
    temperatures: dict[str, PositiveFloat] = Field(default_factory=dict)
