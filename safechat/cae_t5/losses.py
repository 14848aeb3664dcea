"""CAE-T5's losses: for the text that it writes, and for its tagger."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from safechat.cae_t5.config import BOTCHED, CIVIL, DROPPED, END
from safechat.cae_t5.model import CaeT5Model
from safechat.runtime.batching import by_length
from safechat.training.run import Run

_CPU_BATCH_TOKENS = 320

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
    losses, owners, guesses = [], [], []
    for group in groups([source for _, source, _, _ in tasks], run):
        kinds, sources, codes, targets = zip(*(tasks[index] for index in group), strict=True)
        (ids, mask), (wanted, real) = run.pad(sources), run.pad(targets)
        memory, code, real = model.encode(ids, mask), ids.new_tensor(codes), real.bool()
        logits = model.logits(model.decode(memory, mask, code, wanted.roll(1, 1))[real])
        losses.append(functional.cross_entropy(logits, wanted[real], reduction="none"))
        owners.append(ids.new_tensor(kinds)[:, None].expand_as(real)[real])
        dropped = (ids[:, :, None] != wanted[:, None]).all(-1)
        guess = _tag_losses(model.tags(memory)[..., DROPPED], dropped)
        guesses.append((guess * (code == CIVIL)[:, None])[mask.bool()])
    loss, owner = torch.cat(losses), torch.cat(owners)
    means = {name: loss[owner == kind].mean() for kind, name in enumerate(named)}
    return means | {"draft": torch.cat(guesses).mean()}


def tagging_losses(model: CaeT5Model, texts: Sequence[Tagged], run: Run) -> dict[str, Tensor]:
    """For finding the hole in a botched sentence, and for telling what has no civil version."""
    fluency, refusal = [], []
    for group in groups([text.tokens for text in texts], run):
        tokens, tags, places = zip(*(texts[index] for index in group), strict=True)
        ids, mask = run.pad(tokens)
        tag, at = ids.new_tensor(tags), ids.new_tensor([-1 if p is None else p for p in places])
        logits = model.tags(model.encode(ids, mask))[torch.arange(len(ids)), :, tag]
        losses = _tag_losses(logits, torch.arange(ids.shape[1], device=run.device) == at[:, None])
        fluency.append(losses[mask.bool() & (tag == BOTCHED)[:, None]])
        refusal.append(losses[(ids == END) & (tag == DROPPED)[:, None]])
    named = {"fluency": torch.cat(fluency), "refusal": torch.cat(refusal)}
    return {name: losses.mean() for name, losses in named.items() if len(losses)}


def _tag_losses(logits: Tensor, wanted: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, wanted.float(), reduction="none")


def groups(texts: Sequence[Tokens], run: Run) -> Iterable[Sequence[int]]:
    """Padding costs a CPU its time, and a second pass costs a GPU more."""
    if run.device.type == "cpu":
        return by_length(list(map(len, texts)), _CPU_BATCH_TOKENS)
    return [range(len(texts))]
