"""The rephraser's stored config."""

from typing import Literal

from pydantic import PositiveInt

from safechat.runtime.adapters import AdapterConfig

CIVIL, TOXIC = 0, 1  # the control codes
END = 1  # T5's end-of-sequence token


class CaeT5Config(AdapterConfig):
    method: Literal["cae-t5"] = "cae-t5"
    lora_rank: PositiveInt
    # The commonest words of its civil training text, most frequent first, between spaces.
    # They tell which language it knows, and which words carry no content.
    vocabulary: str = ""
