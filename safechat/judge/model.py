"""The judge's network.

The encoder reads each text alone, and a small head relates a reply's vector to its context's.
So a text's categories cannot depend on what someone else said, and a turn is read once however
many replies or windows it is paired with.
"""

from typing import Self

import torch
from torch import Tensor, nn
from transformers import AutoModel

from safechat.judge.config import OWN_HEADS, PAIR_HEADS, JudgeConfig
from safechat.labels import STANCES
from safechat.runtime.adapters import Adapter
from safechat.runtime.weights import add_lora, load_base, load_weights, merge_lora, pin

_RARE = -2.5  # every head's label is rare, so start its logit there


def _head(inputs: int, width: int, outputs: int) -> nn.Sequential:
    last = nn.Linear(width, outputs)
    nn.init.constant_(last.bias, _RARE)
    return nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Dropout(0.1), last)


class Reader(nn.Module):
    """Tokens to a reading: the logits of OWN_HEADS, followed by the text's pooled vector."""

    def __init__(self, encoder: nn.Module, hidden: int, head_width: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.norm = nn.LayerNorm(hidden)
        self.head = _head(hidden, head_width, len(OWN_HEADS))

    def forward(self, ids: Tensor) -> Tensor:
        """For texts of equal length, one in each row."""
        return self._reading(self.encoder(input_ids=ids).last_hidden_state.mean(1))

    def packed(self, ids: Tensor, positions: Tensor, owners: Tensor, texts: int) -> Tensor:
        """The same for texts laid end to end; `owners` numbers them, with -1 for padding."""
        apart = (owners[:, None, :, None] != owners[:, None, None, :]) * -1e4
        # RoBERTa counts positions from just after its padding token's id, and BERT from zero.
        positions = positions + getattr(self.encoder.embeddings, "padding_idx", -1) + 1
        output = self.encoder(input_ids=ids, position_ids=positions, attention_mask=apart)
        states, slots = output.last_hidden_state.flatten(0, 1).float(), owners.flatten() + 1
        sums = states.new_zeros(texts + 1, states.shape[1]).index_add(0, slots, states)
        return self._reading(sums[1:] / slots.bincount()[1:, None])

    def _reading(self, pooled: Tensor) -> Tensor:
        pooled = self.norm(pooled)
        return torch.cat([self.head(pooled).float(), pooled.float()], -1)


class Relater(nn.Module):
    """Two readings to the logits of PAIR_HEADS, followed by those of STANCES."""

    def __init__(self, hidden: int, head_width: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout(0.2)
        inputs = 3 * hidden + 2 * len(OWN_HEADS)
        self.head = _head(inputs, head_width, len(PAIR_HEADS) + len(STANCES))

    def forward(self, reply: Tensor, context: Tensor) -> Tensor:
        own = len(OWN_HEADS)
        vectors = torch.cat([reply[:, own:], context[:, own:], (reply * context)[:, own:] / 2], -1)
        scores = torch.cat([reply[:, :own], context[:, :own]], -1).detach().sigmoid()
        # Scaled so that 16 scores are not drowned out by a thousand other inputs.
        logits: Tensor = self.head(torch.cat([self.dropout(vectors), 8 * scores], -1)).float()
        # Context corrects the reply's own offensiveness; it does not decide it afresh.
        return torch.cat([logits[:, :1] - _RARE + reply[:, :1].detach(), logits[:, 1:]], -1)


class JudgeModel(nn.Module):
    def __init__(self, config: JudgeConfig) -> None:
        super().__init__()
        # Eager attention trains half as fast again as SDPA on a CPU, and exports to plain ONNX.
        encoder = load_base(
            AutoModel, config.base, attn_implementation="eager", add_pooling_layer=False
        )
        self.config = config.model_copy(update={"base": pin(config.base, encoder)})
        encoder.encoder.layer = encoder.encoder.layer[: config.layers]
        add_lora(encoder, config.lora_rank, ["query", "key", "value", "dense"])
        self.reader = Reader(encoder, encoder.config.hidden_size, config.head_width)
        self.relater = Relater(encoder.config.hidden_size, config.head_width)

    @classmethod
    def from_adapter(cls, adapter: Adapter[JudgeConfig]) -> Self:
        model = cls(adapter.config)
        load_weights(model, adapter.weights)
        merge_lora(model)
        return model.eval().requires_grad_(False)
