"""The rephraser's stored config."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from safechat.runtime.adapters import AdapterConfig

CIVIL, TOXIC = 0, 1  # the control codes
# A token's tags: a rewrite will drop it; it is a wrong word, or words are missing before it.
# The end token's speak of the sentence: it is nothing but abuse; it is hate, a threat or sexual.
TAGS = DROPPED, BOTCHED, HARMFUL = range(3)
START, END = 0, 1  # T5's tokens. The control code takes the place of the first


class CaeT5Config(AdapterConfig):
    method: Literal["cae-t5"] = "cae-t5"
    lora_rank: PositiveInt
    tagger_width: NonNegativeInt = 0  # of the head that gives each token its tags; 0 for none
    # The commonest words of its civil training text, most frequent first, between spaces.
    # They tell which language it knows, and which words carry no content.
    vocabulary: str = ""
    names: str = ""  # the words that its training text mostly capitalises, in lower case
