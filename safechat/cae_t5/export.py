"""The rephraser's networks, as the runtime takes them.

Keys and values travel stacked, as [layers, 2, 1, heads, tokens, width].
"""

import torch
from torch import Tensor, nn

from safechat.cae_t5.config import CaeT5Config
from safechat.cae_t5.model import CaeT5Model
from safechat.runtime.adapters import open_adapter
from safechat.runtime.graphs import Bundle, Graph, Input
from safechat.runtime.hub import model_folder
from safechat.runtime.tokens import load_tokenizer


class _Encoder(nn.Module):
    def __init__(self, model: CaeT5Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The probability of each token's tags, and the keys and values that the decoder reads."""
        memory = self.model.encode(ids)
        return self.model.tags(memory)[0].sigmoid(), self.model.keys_and_values(memory)


class _Decoder(nn.Module):
    def __init__(self, model: CaeT5Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, source: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        """Log-probabilities of the token after each of `tokens`, and the longer past."""
        states, present = self.model.carry_on(tokens, source, past)
        return self.model.logits(states[0]).log_softmax(-1), present


def build(folder: str) -> Bundle:
    adapter = open_adapter(folder, CaeT5Config)
    model, base = CaeT5Model.from_adapter(adapter), adapter.config.base
    ids, tokens = (Input(torch.arange(length)[None], (1,)) for length in (7, 5))
    source = Input(model.keys_and_values(model.encode(ids.example)), (4,))
    past = Input(source.example[..., :3, :].contiguous(), (4,))
    return Bundle(
        load_tokenizer(model_folder(base.name, base.revision)),
        {
            "encoder": Graph(_Encoder(model), [ids], "rows"),
            "decoder": Graph(_Decoder(model), [tokens, source, past], "rows"),
        },
    )
