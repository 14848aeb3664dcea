"""The rephraser's networks, as the runtime takes them.

The decoder keeps no key-value cache. A rewrite is mostly a copy, so the runner checks whole
stretches of the input as a draft, and needs only a few passes.
"""

import torch
from torch import Tensor, nn

from safechat.cae_t5.config import CIVIL, CaeT5Config
from safechat.cae_t5.model import CaeT5Model
from safechat.runtime.adapters import open_adapter
from safechat.runtime.graphs import Bundle, Graph, Input
from safechat.runtime.hub import model_folder
from safechat.runtime.tokens import load_tokenizer


class _Encoder(nn.Module):
    def __init__(self, model: CaeT5Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor) -> Tensor:
        return self.model.encode(ids)


class _Decoder(nn.Module):
    def __init__(self, model: CaeT5Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, memory: Tensor, written: Tensor, places: Tensor) -> Tensor:
        """Log-probabilities of the token after each of `places`: [places, vocabulary]."""
        states = self.model.decode(memory, None, written.new_full((1,), CIVIL), written)
        return self.model.logits(states[0].index_select(0, places)).log_softmax(-1)


def build(folder: str) -> Bundle:
    adapter = open_adapter(folder, CaeT5Config)
    model, base = CaeT5Model.from_adapter(adapter), adapter.config.base
    ids, written = (Input(torch.arange(length)[None], (1,)) for length in (7, 5))
    memory, places = Input(model.encode(ids.example), (1,)), Input(torch.arange(3), (0,))
    return Bundle(
        load_tokenizer(model_folder(base.name, base.revision)),
        {
            "encoder": Graph(_Encoder(model), [ids]),
            "decoder": Graph(_Decoder(model), [memory, written, places]),
        },
    )
