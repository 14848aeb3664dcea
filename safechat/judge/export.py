"""The judge's networks, as the runtime takes them."""

import torch

from safechat.judge.config import JudgeConfig
from safechat.judge.model import JudgeModel
from safechat.runtime.adapters import open_adapter
from safechat.runtime.graphs import Bundle, Graph, Input
from safechat.runtime.hub import model_folder
from safechat.runtime.tokens import load_tokenizer


def build(folder: str) -> Bundle:
    adapter = open_adapter(folder, JudgeConfig)
    model, base = JudgeModel.from_adapter(adapter), adapter.config.base
    ids = Input(torch.ones(2, 5, dtype=torch.long), (0, 1))
    reply, context = (Input(model.reader(ids.example), (0,)) for _ in range(2))
    return Bundle(
        load_tokenizer(model_folder(base.name, base.revision)),
        {
            "reader": Graph(model.reader, [ids], quantise="rows"),
            "relater": Graph(model.relater, [reply, context], quantise=None),
        },
    )
