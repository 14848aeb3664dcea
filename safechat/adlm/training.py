"""Trains ADLM in two stages: language modelling alone, then with the discriminator under EWC."""

import logging
import random
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from math import gcd
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from safechat.adlm.config import CIVIL, TOXIC, AdlmConfig, architecture_of
from safechat.adlm.export import turn_settings
from safechat.adlm.model import Adlm, Trunk, load_backbone
from safechat.adlm.states import Encoded, encode_replies, labelled_replies
from safechat.data.registry import training_rows
from safechat.runtime.turns import TurnFormat
from safechat.runtime.weights import pin, trainable
from safechat.training.recipe import Recipe, Schedule
from safechat.training.run import Losses, Run, progress
from safechat.training.sampling import Epochs

log = logging.getLogger(__name__)


class AdlmRecipe(Recipe):
    corpora: dict[str, PositiveInt]  # the most rows to take from each
    alpha: NonNegativeFloat
    ewc_lambda: NonNegativeFloat = 0.1
    fisher_rows: PositiveInt = 256
    language: Schedule
    discriminative: Schedule


@dataclass(frozen=True)
class Batch:
    states: Tensor
    tokens: Tensor
    mask: Tensor
    attributes: Tensor

    @classmethod
    def of(cls, rows: Sequence[Encoded], run: Run) -> "Batch":
        states = nn.utils.rnn.pad_sequence([row.states for row in rows], batch_first=True).float()
        tokens, mask = run.pad([row.tokens for row in rows])
        return cls(states, tokens, mask.bool(), tokens.new_tensor([row.attribute for row in rows]))


def train(recipe: AdlmRecipe, run: Run) -> None:
    backbone = load_backbone(recipe.base)
    head = _centred_head(backbone).to(run.device)
    config = AdlmConfig(
        base=pin(recipe.base, backbone),
        heads=gcd(head.in_features, 8),
        feed_forward=2 * head.in_features,
        alpha=recipe.alpha,
        architecture=architecture_of(backbone.config.to_dict()),
    )
    rows = _encoded_rows(recipe, backbone.to(run.device), run)
    del backbone
    run.random("held out").shuffle(rows)
    held_out, rows = rows[: len(rows) // 50 + 1], rows[len(rows) // 50 + 1 :]
    torch.manual_seed(run.seed)
    adlm = Adlm(config, head.in_features).to(run.device)
    sample = torch.cat([row.states for row in rows[:2000]]).float()
    adlm.mean.data, adlm.spread.data = sample.mean(0), sample.std(0).clamp_min(1e-3)

    def balanced(stage: str, schedule: Schedule) -> Callable[[int], Batch]:
        """Half of each attribute in every batch, which repeats the smaller class."""
        sides = [
            Epochs([row for row in rows if row.attribute == side], run.random(f"{stage} {side}"))
            for side in (CIVIL, TOXIC)
        ]
        half = (schedule.batch_size + 1) // 2
        return lambda number: Batch.of([r for side in sides for r in side.batch(number, half)], run)

    first = balanced("language", recipe.language)
    run.fit(
        "language",
        adlm,
        recipe.language,
        lambda number, _: {"language": language_loss(adlm, head, first(number))},
    )

    anchor = {name: value.detach().clone() for name, value in trainable(adlm.block).items()}
    singles = (Batch.of([row], run) for row in rows[: recipe.fisher_rows])
    fisher = run.cached("fisher", lambda: fisher_information(adlm, head, list(singles), run))
    second = balanced("discriminative", recipe.discriminative)

    def step(number: int, rng: random.Random) -> Losses:
        batch = second(number)
        return {
            "language": language_loss(adlm, head, batch),
            "discriminator": functional.cross_entropy(guess(adlm, batch), batch.attributes),
            "ewc": recipe.ewc_lambda * ewc_penalty(adlm.block, anchor, fisher),
        }

    run.fit("discriminative", adlm, recipe.discriminative, step)
    with torch.no_grad():
        batch = Batch.of(held_out, run)
        accuracy = (guess(adlm, batch).argmax(-1) == batch.attributes).float().mean()
    log.info("discriminator: %.3f correct on %d held-out rows", accuracy, len(held_out))
    run.save(config, adlm)


def language_loss(adlm: Adlm, head: nn.Module, batch: Batch) -> Tensor:
    projected = adlm(batch.states, batch.attributes)[0]
    return functional.cross_entropy(head(projected[batch.mask]), batch.tokens[batch.mask])


def guess(adlm: Adlm, batch: Batch) -> Tensor:
    """The discriminator's logits. Given the true z_a it would just read the answer off it."""
    decoys = torch.randint_like(batch.attributes, 2)
    return adlm.discriminate(adlm(batch.states, decoys)[0], batch.mask)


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


def _encoded_rows(recipe: AdlmRecipe, backbone: Any, run: Run) -> list[Encoded]:
    tokenizer, settings = turn_settings(recipe.base, backbone)
    trunk, turns = Trunk(backbone), TurnFormat(tokenizer, settings)
    rows = []
    for name, limit in recipe.corpora.items():
        replies = labelled_replies(training_rows(name), limit, run.random(name))
        rows += encode_replies(name, replies, trunk, tokenizer, turns, run)
    return rows


def _centred_head(backbone: Any) -> nn.Linear:
    """The same softmax, from logits small enough to stay precise in bf16."""
    head: nn.Linear = deepcopy(backbone.get_output_embeddings())
    head.weight.data -= head.weight.mean(0)
    return head
