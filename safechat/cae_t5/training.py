"""Trains CAE-T5: denoising and cycle consistency on unpaired text, and people's rewrites if any."""

import random
from collections.abc import Sequence

import torch

from safechat.cae_t5.config import CaeT5Config
from safechat.cae_t5.lessons import Lessons
from safechat.cae_t5.losses import Task, groups, reconstruction_losses, tagging_losses
from safechat.cae_t5.model import CaeT5Model
from safechat.cae_t5.recipe import CaeT5Recipe
from safechat.training.prefetch import Ahead
from safechat.training.run import Losses, Run

__all__ = ["CaeT5Recipe", "train"]

_TAGGER_WIDTH = 128
_TAG_WEIGHTS = {"fluency": 3.0, "refusal": 0.3}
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
