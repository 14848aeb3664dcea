"""CAE-T5's losses: for the text that it writes, and for its tagger."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from safechat.cae_t5.config import BOTCHED, CIVIL, DROPPED, END, HARMFUL, TAGS
from safechat.cae_t5.model import CaeT5Model
from safechat.runtime.batching import by_length
from safechat.training.run import Run

_CPU_BATCH_TOKENS = 320
_COMMON_TOKENS, _RARE_ONE_IN = 2000, 12  # T5 numbers its tokens from the commonest

Tokens = list[int]


class Task(NamedTuple):
    source: Tokens
    code: int
    target: Tokens


class Tagged(NamedTuple):
    tokens: Tokens
    tag: int
    at: int | None  # the token that has it, if any does


def reconstruction_losses(
    model: CaeT5Model, named: Mapping[str, Sequence[Task]], run: Run
) -> dict[str, Tensor]:
    """Each kind of task's loss, and the tagger's for guessing which tokens a rewrite drops."""
    tasks = [(kind, *task) for kind, some in enumerate(named.values()) for task in some]
    states, answers, owners, guesses = [], [], [], []
    for group in groups([source for _, source, _, _ in tasks], run):
        kinds, sources, codes, targets = zip(*(tasks[index] for index in group), strict=True)
        (ids, mask), (wanted, real) = run.pad(sources), run.pad(targets)
        memory, code, real = model.encode(ids, mask), ids.new_tensor(codes), real.bool()
        states.append(model.decode(memory, mask, code, wanted.roll(1, 1))[real])
        answers.append(wanted[real])
        owners.append(ids.new_tensor(kinds)[:, None].expand_as(real)[real])
        dropped = (ids[:, :, None] != wanted[:, None]).all(-1)
        guess = _tag_losses(model.tags(memory)[..., DROPPED], dropped)
        guesses.append((guess * (code == CIVIL)[:, None])[mask.bool()])
    copied = [token for _, source, _, _ in tasks for token in source]
    loss, owner = _surprise(model, torch.cat(states), torch.cat(answers), copied), torch.cat(owners)
    means = {name: loss[owner == kind].mean() for kind, name in enumerate(named)}
    return means | {"draft": torch.cat(guesses).mean()}


def tagging_losses(model: CaeT5Model, texts: Sequence[Tagged], run: Run) -> dict[str, Tensor]:
    """For finding the hole in a botched sentence, and for telling what has no civil version."""
    fluency, refusal = [], []
    for group in groups([text.tokens for text in texts], run):
        tokens, tags, places = zip(*(texts[index] for index in group), strict=True)
        ids, mask = run.pad(tokens)
        tag, at = ids.new_tensor(tags), ids.new_tensor([-1 if p is None else p for p in places])
        logits = model.tags(model.encode(ids, mask))
        there = torch.arange(ids.shape[1], device=run.device) == at[:, None]
        losses = _tag_losses(logits, there[..., None] * functional.one_hot(tag, len(TAGS))[:, None])
        fluency.append(losses[mask.bool() & (tag == BOTCHED)[:, None]][:, BOTCHED])
        refusal.append(losses[(ids == END) & (tag != BOTCHED)[:, None]][:, [DROPPED, HARMFUL]])
    named = {"fluency": torch.cat(fluency), "refusal": torch.cat(refusal)}
    return {name: losses.mean() for name, losses in named.items() if len(losses)}


def _surprise(model: CaeT5Model, states: Tensor, wanted: Tensor, copied: Tokens) -> Tensor:
    """Cross-entropy. A CPU samples the vocabulary, or that would be a fifth of its work."""
    if states.device.type != "cpu":
        return functional.cross_entropy(model.logits(states), wanted, reduction="none")
    certain = torch.arange(model.t5.config.vocab_size) < _COMMON_TOKENS
    certain[wanted] = certain[copied] = True
    chosen = certain | (torch.rand(len(certain)) < 1 / _RARE_ONE_IN)
    logits = model.logits(states, chosen) + math.log(_RARE_ONE_IN) * ~certain[chosen]
    return functional.cross_entropy(logits, chosen.cumsum(0)[wanted] - 1, reduction="none")


def _tag_losses(logits: Tensor, wanted: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, wanted.float(), reduction="none")


def groups(texts: Sequence[Tokens], run: Run) -> Iterable[Sequence[int]]:
    """Padding costs a CPU its time, and a second pass costs a GPU more."""
    if run.device.type == "cpu":
        return by_length(list(map(len, texts)), _CPU_BATCH_TOKENS)
    return [range(len(texts))]
