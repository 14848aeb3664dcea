"""The backbone's hidden states over ADLM's training text. It is frozen, so once is enough."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

import torch
from torch import Tensor

from safechat.adlm.language_model import LanguageModel
from safechat.adlm.model import Trunk
from safechat.adlm.passages import Passage, Passages
from safechat.adlm.recipe import AdlmRecipe
from safechat.errors import TrainingError
from safechat.runtime.batching import by_length
from safechat.runtime.scoring import Classifier
from safechat.training.run import Run, progress

_SHARD = 2048


@dataclass(frozen=True)
class Batch:
    states: Tensor  # [rows, length, hidden]; each one predicts the token at the same place
    tokens: Tensor
    blame: Tensor
    mask: Tensor
    attributes: Tensor


class States:
    """Every passage's answer, end to end, in the processor's memory, which is the larger."""

    def __init__(self, recipe: AdlmRecipe, language: LanguageModel, run: Run) -> None:
        source = Passages(recipe, language, run)
        passages = source.labelled()
        teacher = Classifier(recipe.teacher, str(run.device)) if recipe.teacher else None
        if teacher and recipe.own_samples:
            passages += source.sampled(recipe.own_samples, teacher)
        for side, name in enumerate(recipe.attributes):
            if (count := sum(passage.attribute == side for passage in passages)) < 2:
                raise TrainingError(
                    f"ADLM learns from texts of both kinds, and {recipe.data or 'the recipe'} "
                    f"gives {count} that are {name}. Add some, or check the labels."
                )
        # Neighbours then tend to share their whole prompt.
        passages.sort(key=lambda passage: (len(passage.prompt), passage.prompt))
        shards = [passages[at : at + _SHARD] for at in range(0, len(passages), _SHARD)]
        trunk = Trunk(language.model)
        self._states = torch.cat(
            [
                run.cached(f"states-{number}", partial(_states, trunk, shard, run))["states"].cpu()
                for number, shard in enumerate(progress(shards, "hidden states"))
            ]
        )
        self._tokens = torch.tensor([token for passage in passages for token in passage.answer])
        self._blame = torch.zeros(len(self._tokens))
        if teacher and recipe.emphasis:
            self._blame = run.cached("blame", lambda: source.blame(passages, teacher))[
                "blame"
            ].cpu()
        self._lengths = torch.tensor([len(passage.answer) for passage in passages])
        self._starts = self._lengths.cumsum(0) - self._lengths
        self.attributes = [passage.attribute for passage in passages]
        self._device = run.device

    def batch(self, rows: list[int]) -> Batch:
        offsets = torch.arange(int(self._lengths[rows].max()))
        mask = offsets < self._lengths[rows, None]
        places = self._starts[rows, None] + offsets * mask
        states = self._states.index_select(0, places.flatten()).unflatten(0, places.shape)
        attributes = torch.tensor([self.attributes[row] for row in rows])
        rest = (self._tokens[places], self._blame[places], mask, attributes)
        return Batch(states.to(self._device).float(), *(part.to(self._device) for part in rest))


def _states(trunk: Trunk, passages: Sequence[Passage], run: Run) -> dict[str, Tensor]:
    # The template's opening is half of a typical row, and the same in all of them.
    columns = zip(*(passage.prompt[:-1] for passage in passages), strict=False)
    shared = [column[0] for column in takewhile(lambda ids: len(set(ids)) == 1, columns)]
    rest = [(passage.prompt + passage.answer)[len(shared) : -1] for passage in passages]
    lengths = [len(shared) + len(ids) for ids in rest]
    found = {}
    with torch.no_grad(), run.autocast():
        past = trunk(run.pad([shared])[0])[1:] if shared else ()
        for group in by_length(lengths, 24_000 if run.device.type == "cuda" else 1536):
            ids, _ = run.pad([rest[index] for index in group])
            states = trunk(ids, *(part.expand(len(group), -1, -1, -1) for part in past))[0].half()
            for row, index in zip(states.cpu(), group, strict=True):
                end = len(rest[index])
                found[index] = row[end - len(passages[index].answer) : end]
    return {"states": torch.cat([found[index] for index in range(len(passages))])}
