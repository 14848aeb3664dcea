"""Trains CAE-T5: denoising and cycle consistency on unpaired text, and people's rewrites if any."""

import random
from collections.abc import Sequence

import torch

from safechat.cae_t5.config import CaeT5Config
from safechat.cae_t5.lessons import Lessons
from safechat.cae_t5.losses import Task, groups, reconstruction_losses, tagging_losses
from safechat.cae_t5.model import CaeT5Model
from safechat.cae_t5.recipe import CaeT5Recipe
from safechat.errors import TrainingError
from safechat.runtime.adapters import open_adapter
from safechat.runtime.weights import load_weights
from safechat.training.prefetch import Ahead
from safechat.training.run import Losses, Run

__all__ = ["CaeT5Recipe", "train"]

_TAGGER_WIDTH = 128
# Each gives the encoder about half as large a gradient as the pairs do. More would drown them out.
_TAG_WEIGHTS = {"draft": 0.4, "fluency": 1.5, "refusal": 0.25}
_CYCLE_HEAT = 0.9  # greedy rewrites would all use the same few words


def train(recipe: CaeT5Recipe, run: Run) -> None:
    lessons = Lessons(recipe, run)
    config = CaeT5Config(
        base=recipe.base,
        lora_rank=recipe.lora_rank,
        tagger_width=_TAGGER_WIDTH,
        vocabulary=lessons.vocabulary,
        names=lessons.names,
    )
    model = CaeT5Model(config).to(run.device)
    if recipe.start_from:
        start = open_adapter(recipe.start_from, CaeT5Config)
        base, rank = start.config.base, start.config.lora_rank
        if (base.fingerprint, rank) != (model.config.base.fingerprint, recipe.lora_rank):
            raise TrainingError(
                f"{start.folder} was trained on {base.name} at rank {rank}. "
                "To start from it, give the recipe that base and lora_rank."
            )
        load_weights(model, start.weights)
    weights = _TAG_WEIGHTS | {"denoising": recipe.denoising_weight, "cycle": recipe.cycle_weight}
    batches = Ahead(lessons.prepare, recipe.schedule.steps, run.device)

    def step(number: int, _: random.Random) -> Losses:
        tasks, tagged = batches(number)
        if "cycle" in tasks:
            tasks["cycle"] = _ways_back(model, tasks["cycle"], run)
        losses = reconstruction_losses(model.train(recipe.dropout), tasks, run)
        losses |= tagging_losses(model, tagged, run)
        return {name: weights.get(name, 1.0) * loss for name, loss in losses.items()}

    run.fit("cae-t5", model, recipe.schedule, step)
    run.save(model.config, model)


def _ways_back(model: CaeT5Model, tasks: Sequence[Task], run: Run) -> list[Task]:
    """The cycle: rewrites into the other attribute with no gradient, to learn the way back."""
    back: list[Task] = []
    for group in groups([task.source for task in tasks], run):
        some = [tasks[index] for index in group]
        ids, mask = run.pad([task.source for task in some])
        other = ids.new_tensor([1 - task.code for task in some])
        written = model.eval().generate(ids, mask, other, _CYCLE_HEAT)
        back += (task._replace(source=text) for task, text in zip(some, written, strict=True))
    torch.clear_autocast_cache()  # or the weights that it cast without gradients would be reused
    return back
