"""What decides the training of a CAE-T5 adapter."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveInt

from safechat.training.recipe import Recipe, Schedule

Share = Annotated[float, Field(ge=0, le=1)]


class CaeT5Recipe(Recipe):
    lora_rank: PositiveInt
    start_from: Path | None = None  # an adapter of the same base and rank, to carry on from
    dropout: bool = False  # it is slow on a CPU, and only a long run needs it
    unpaired: list[str] = Field(default_factory=list)  # corpora labelled with the attribute
    attribute: str = "toxicity"  # the label that tells their two sides apart
    data: Path | None = None  # a labelled file, to take their place
    classes: tuple[str, str] | None = None  # its labels: the one to write in, and the one to leave
    unpaired_batch_size: PositiveInt = 16
    marker_share: Share = 0.8  # of the unpaired sentences, whose telltale words are the noise
    denoising_weight: NonNegativeFloat = 1.0
    cycle_weight: NonNegativeFloat = 1.0
    cycle_every: PositiveInt = 1  # generating is slow, and less so for one large batch now and then
    cycle_batch_size: PositiveInt = 16
    paired: dict[str, PositiveInt] = Field(default_factory=dict)  # with how often to repeat each
    trimmed: list[str] = Field(default_factory=list)  # those that change more than they need to
    chat: list[str] = Field(default_factory=list)  # civil text to graft the pairs' rudeness on to
    graft_share: Share = 0.5  # of the pairs in a batch
    schedule: Schedule
