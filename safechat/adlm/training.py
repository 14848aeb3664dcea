"""Trains ADLM in two stages: language modelling alone, then with the discriminator under EWC."""

import logging
import random
from collections.abc import Callable, Sequence
from copy import deepcopy
from math import gcd
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from safechat.adlm.config import CIVIL, TOXIC, AdlmConfig, architecture_of
from safechat.adlm.language_model import LanguageModel
from safechat.adlm.model import Adlm
from safechat.adlm.recipe import DEFAULT_RECIPE, AdlmRecipe
from safechat.adlm.states import Batch, States
from safechat.runtime.weights import pin, trainable
from safechat.training.recipe import Schedule
from safechat.training.run import Losses, Run, progress
from safechat.training.sampling import Epochs

__all__ = ["DEFAULT_RECIPE", "AdlmRecipe", "fit", "train"]

_MOST_PASSES = 8  # over a user's file, which may be far smaller than the recipe expects

log = logging.getLogger(__name__)


def train(recipe: AdlmRecipe, run: Run) -> None:
    language = LanguageModel(recipe.base, str(run.device))
    fit(recipe, language.model, States(recipe, language, run), run)


def fit(recipe: AdlmRecipe, backbone: Any, states: States, run: Run) -> None:
    head = centred_head(backbone)
    config = AdlmConfig(
        base=pin(recipe.base, backbone),
        heads=gcd(head.in_features, 8),
        feed_forward=2 * head.in_features,
        alpha=recipe.alpha,
        rule=recipe.rule,
        attributes=recipe.attributes,
        architecture=architecture_of(backbone.config.to_dict()),
    )
    rows = list(range(len(states.attributes)))
    run.random("held out").shuffle(rows)
    spare = min(len(rows) // 50 + 1, 1000)
    held_out, rows = rows[:spare], rows[spare:]
    torch.manual_seed(run.seed)
    adlm = Adlm(config, head.in_features).to(run.device)
    sample = states.batch(rows[:2000])
    real = sample.states[sample.mask]
    adlm.mean.data, adlm.spread.data = real.mean(0), real.std(0).clamp_min(1e-3)
    del sample, real

    def stage(name: str, schedule: Schedule, losses: Callable[[Batch], Losses]) -> None:
        # Half of each attribute in every batch repeats the smaller class.
        sides = [[row for row in rows if states.attributes[row] == at] for at in (CIVIL, TOXIC)]
        parts = sides if recipe.balance else [rows]
        epochs = [Epochs(part, run.random(f"{name} {at}")) for at, part in enumerate(parts)]
        share = -(-schedule.batch_size // len(parts))
        if recipe.data:
            steps = min(schedule.steps, _MOST_PASSES * len(rows) // schedule.batch_size + 1)
            schedule = schedule.model_copy(update={"steps": steps})

        def step(number: int, rng: random.Random) -> Losses:
            return losses(states.batch([r for each in epochs for r in each.batch(number, share)]))

        run.fit(name, adlm, schedule, step)

    def modelling(batch: Batch) -> dict[str, Tensor]:
        return {"language": language_loss(adlm, head, batch, recipe.emphasis)}

    stage("language", recipe.language, modelling)
    if recipe.discriminative:
        anchor = {name: value.detach().clone() for name, value in trainable(adlm.block).items()}
        singles = (states.batch([row]) for row in rows[: recipe.fisher_rows])
        fisher = run.cached("fisher", lambda: fisher_information(adlm, head, list(singles), run))

        def all_three(batch: Batch) -> Losses:
            return modelling(batch) | {
                "discriminator": functional.cross_entropy(guess(adlm, batch), batch.attributes),
                "ewc": recipe.ewc_lambda * ewc_penalty(adlm.block, anchor, fisher),
            }

        stage("discriminative", recipe.discriminative, all_three)
        with torch.no_grad():
            batch = states.batch(held_out)
            accuracy = (guess(adlm, batch).argmax(-1) == batch.attributes).float().mean()
        log.info("discriminator: %.3f correct on %d held-out rows", accuracy, len(held_out))
    run.save(config, adlm)


def language_loss(adlm: Adlm, head: nn.Module, batch: Batch, emphasis: float = 0) -> Tensor:
    projected = batch.states + adlm(batch.states, batch.attributes)[0]
    logits, weights = head(projected[batch.mask]), 1 + emphasis * batch.blame[batch.mask]
    losses = functional.cross_entropy(logits, batch.tokens[batch.mask], reduction="none")
    return (losses * weights).sum() / weights.sum()


def guess(adlm: Adlm, batch: Batch) -> Tensor:
    """The discriminator's logits. Given the true z_a it would just read the answer off it."""
    decoys = torch.randint_like(batch.attributes, 2)
    return adlm.discriminate(batch.states + adlm(batch.states, decoys)[0], batch.mask)


def fisher_information(
    adlm: Adlm, head: nn.Module, singles: Sequence[Batch], run: Run
) -> dict[str, Tensor]:
    """Its diagonal: the mean squared gradient of one row's log-likelihood."""
    parameters = trainable(adlm.block)
    fisher = {name: torch.zeros_like(value) for name, value in parameters.items()}
    for single in progress(singles, "fisher"):
        with run.autocast():
            loss = language_loss(adlm, head, single) * single.mask.sum()
        gradients = torch.autograd.grad(loss, list(parameters.values()))
        for total, gradient in zip(fisher.values(), gradients, strict=True):
            total.addcmul_(gradient, gradient, value=1 / len(singles))
    return fisher


def ewc_penalty(block: nn.Module, anchor: dict[str, Tensor], fisher: dict[str, Tensor]) -> Tensor:
    drifts = [(fisher[n] * (value - anchor[n]) ** 2).sum() for n, value in trainable(block).items()]
    return torch.stack(drifts).sum() / 2


def centred_head(backbone: Any) -> nn.Linear:
    """The same softmax, from logits small enough to stay precise in bf16."""
    head: nn.Linear = deepcopy(backbone.get_output_embeddings())
    head.weight.data -= head.weight.mean(0)
    return head
