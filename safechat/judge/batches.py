"""Rows as tensors, and the loss on them."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from safechat.judge.config import OWN_HEADS, PAIR_HEADS
from safechat.judge.model import JudgeModel
from safechat.judge.targets import Labelled, Row
from safechat.labels import STANCES
from safechat.runtime.adapters import BaseModelRef
from safechat.runtime.batching import pack
from safechat.runtime.hub import model_folder
from safechat.runtime.tokens import load_tokenizer
from safechat.text.normalise import normalise

_LONGEST_TOKENS = 128
_UNKNOWN = -1.0

Tokenise = Callable[[Sequence[str]], list[list[int]]]


class Batch(NamedTuple):
    grid: Tensor  # the texts of `texts_of`, packed
    answering: Tensor  # the rows that have a context
    own: Tensor  # targets for each text
    pair: Tensor  # and for each row that has a context
    stance: Tensor


def tokeniser(base: BaseModelRef) -> Tokenise:
    tokenizer = load_tokenizer(model_folder(base.name, base.revision))
    tokenizer.enable_truncation(_LONGEST_TOKENS)
    return lambda texts: [tokenizer.encode(normalise(text)).ids for text in texts]


def texts_of(rows: Sequence[Row]) -> list[Labelled]:
    return [row.reply for row in rows] + [row.context for row in rows if row.context]


def batch_of(rows: Sequence[Row], tokens: Sequence[Sequence[int]]) -> Batch:
    answering = [index for index, row in enumerate(rows) if row.context]
    return Batch(
        # Packed rows waste no time on padding, and their few shapes keep oneDNN's kernels cached.
        torch.from_numpy(pack(tokens, _LONGEST_TOKENS)).int(),
        torch.tensor(answering, dtype=torch.long),
        _targets([text.own for text in texts_of(rows)], OWN_HEADS),
        _targets([rows[index].pair for index in answering], PAIR_HEADS),
        _targets([rows[index].stance for index in answering], STANCES).clamp_min(0),
    )


def logits_of(model: JudgeModel, batch: Batch, device: torch.device) -> tuple[Tensor, Tensor]:
    """Those of each text's own heads, and the relater's for each row that has a context."""
    ids, positions, owners = batch.grid.to(device).long()
    readings = model.reader.packed(ids, positions, owners, len(batch.own))
    contexts = readings[len(readings) - len(batch.answering) :]
    related: Tensor = model.relater(readings[batch.answering.to(device)], contexts)
    return readings[:, : len(OWN_HEADS)], related


def losses_of(
    model: JudgeModel, batch: Batch, device: torch.device, stance_weights: Sequence[float]
) -> dict[str, Tensor]:
    own, related = logits_of(model, batch, device)
    stances = (batch.stance * torch.tensor(stance_weights)).to(device)
    sums = {
        "own": _masked_loss(own, batch.own.to(device)),
        "pair": _masked_loss(related[:, : len(PAIR_HEADS)], batch.pair.to(device)),
        "stance": -(stances * related[:, len(PAIR_HEADS) :].log_softmax(-1)).sum(),
    }
    return {name: loss / len(own) for name, loss in sums.items()}


def _targets(targets: Sequence[Mapping[str, float]], heads: Sequence[str]) -> Tensor:
    values = [[row.get(head, _UNKNOWN) for head in heads] for row in targets]
    return torch.tensor(values).reshape(-1, len(heads))


def _masked_loss(logits: Tensor, wanted: Tensor) -> Tensor:
    known = (wanted != _UNKNOWN).float()
    return functional.binary_cross_entropy_with_logits(
        logits, wanted * known, known, reduction="sum"
    )
