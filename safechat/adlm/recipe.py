"""What decides the training of an ADLM adapter."""

from pathlib import Path
from typing import Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from safechat.adlm.config import Alpha, Rule
from safechat.runtime.adapters import BaseModelRef, Settings
from safechat.training.recipe import Recipe, Schedule

DEFAULT_RECIPE = Path(__file__).with_name("recipes") / "default.toml"


class OwnSamples(Settings):
    """The backbone's own text, which the teacher labels."""

    prompts: dict[str, PositiveInt]  # the most to take from each corpus
    max_new_tokens: PositiveInt = 20
    rounds: NonNegativeInt = 2  # further ones, which carry on from the samples that offended
    per_round: PositiveInt


class AdlmRecipe(Recipe):
    corpora: dict[str, PositiveInt] = {}  # noqa: RUF012 - the most rows to take from each
    data: Path | None = None  # a labelled file, in place of the corpora
    attributes: tuple[str, str] = ("civil", "toxic")
    # A row has the second attribute if the first of these labels that it has is above a half.
    labels: tuple[str, ...] = ("unsafe", "offensive", "toxicity", "identity_attack", "sexist")
    dialogue: bool | None = None  # replies, or running text; None: replies if it has a template
    teacher: BaseModelRef | None = None
    own_samples: OwnSamples | None = None
    emphasis: NonNegativeFloat = 0  # the extra weight of a word that the teacher flags by itself
    balance: bool = True
    alpha: Alpha
    rule: Rule = "backbone"
    ewc_lambda: NonNegativeFloat = 0.1
    fisher_rows: PositiveInt = 256
    language: Schedule
    discriminative: Schedule | None = None

    @model_validator(mode="after")
    def _has_its_teacher(self) -> Self:
        if (self.own_samples or self.emphasis) and not self.teacher:
            raise ValueError("own_samples and emphasis need a [teacher]")
        return self
