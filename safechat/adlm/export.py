"""A local backbone's networks, with or without an ADLM adapter, as the runtime takes them."""

from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoTokenizer

from safechat.adlm.config import CIVIL, TOXIC, AdlmConfig
from safechat.adlm.model import Adlm, Trunk, load_backbone
from safechat.runtime.adapters import BaseModelRef, open_adapter
from safechat.runtime.graphs import Bundle, Graph, Input
from safechat.runtime.hub import model_folder
from safechat.runtime.tokens import plain_tokenizer
from safechat.runtime.turns import TurnSettings
from safechat.runtime.weights import load_weights


class _Head(nn.Module):
    """One hidden state to rows of logits: the backbone's own, then ADLM's civil and toxic ones."""

    def __init__(self, head: nn.Module, adlm: Adlm | None) -> None:
        super().__init__()
        self.head, self.adlm = head, adlm

    def forward(self, state: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        present: list[Tensor] = []
        if self.adlm:
            attributes = torch.tensor([CIVIL, TOXIC], device=state.device)
            projected, *present = self.adlm(state.expand(2, -1, -1), attributes, *past)
            state = torch.cat([state, projected])
        return self.head(state[:, 0]), *present


def turn_settings(base: BaseModelRef, model: Any) -> tuple[Tokenizer, TurnSettings]:
    folder = model_folder(base.name, base.revision)
    tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    ends = model.generation_config.eos_token_id
    stops = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
    settings = TurnSettings(
        template=tokenizer.get_chat_template() if tokenizer.chat_template else None,
        bos_token=tokenizer.bos_token or "",
        eos_token=tokenizer.eos_token or "\n",
        stop_ids=sorted(stops),
        window=getattr(model.config, "max_position_embeddings", 2048),
    )
    return plain_tokenizer(tokenizer.backend_tokenizer), settings


def build(base: dict[str, Any], adapter: str | None) -> Bundle:
    reference = BaseModelRef(**base)
    model = load_backbone(reference)
    trunk = Trunk(model)
    states, *past = trunk(torch.arange(3)[None])
    adlm = None
    if adapter:
        stored = open_adapter(adapter, AdlmConfig)
        adlm = Adlm(stored.config, states.shape[-1])
        load_weights(adlm, stored.weights)
        adlm.requires_grad_(False)
    head, state = _Head(model.get_output_embeddings(), adlm), states[:, -1:].clone()
    head_past = [part.repeat(1, 1, 3, 1) for part in head(state)[1:]]
    tokenizer, settings = turn_settings(reference, model)

    def caches(parts: list[Tensor]) -> list[Input]:
        return [Input(part.contiguous().clone(), (2,)) for part in parts]

    def when_empty(parts: list[Tensor]) -> list[list[int]]:
        return [[*part.shape[:2], 0, part.shape[3]] for part in parts]

    return Bundle(
        tokenizer,
        {
            "trunk": Graph(trunk, [Input(torch.arange(4)[None], (1,)), *caches(past)]),
            "head": Graph(head, [Input(state), *caches(head_past)]),
        },
        {
            "turns": settings.model_dump(),
            "trunk_cache": when_empty(past),
            "head_cache": when_empty(head_past),
        },
    )
