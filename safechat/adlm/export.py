"""A local backbone's networks, with or without an ADLM adapter, as the runtime takes them."""

from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoTokenizer

from safechat.adlm.config import AdlmConfig
from safechat.adlm.model import Adlm, Steering, Trunk, load_backbone, stop_ids
from safechat.runtime.adapters import Adapter, BaseModelRef, open_adapter
from safechat.runtime.graphs import Bundle, Graph, Input
from safechat.runtime.hub import model_folder
from safechat.runtime.quantise import Scheme
from safechat.runtime.tokens import plain_tokenizer
from safechat.runtime.turns import TurnSettings
from safechat.runtime.weights import load_weights


class _PlainHead(nn.Module):
    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head

    def forward(self, state: Tensor) -> tuple[Tensor]:
        return (self.head(state[:, 0]),)


def turn_settings(base: BaseModelRef, model: Any) -> tuple[Tokenizer, TurnSettings]:
    folder = model_folder(base.name, base.revision)
    tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    stops = {tokenizer.eos_token_id, *stop_ids(model)} - {None}
    settings = TurnSettings(
        template=tokenizer.get_chat_template() if tokenizer.chat_template else None,
        bos_token=tokenizer.bos_token or "",
        eos_token=tokenizer.eos_token or "\n",
        stop_ids=sorted(stops),
        window=getattr(model.config, "max_position_embeddings", 2048),
    )
    return plain_tokenizer(tokenizer.backend_tokenizer), settings


def load_adlm(adapter: Adapter[AdlmConfig], hidden: int) -> Adlm:
    with torch.random.fork_rng([]):  # its random start must not move the caller's seed
        adlm = Adlm(adapter.config, hidden)
    load_weights(adlm, adapter.weights)
    return adlm.requires_grad_(False)


def build(base: dict[str, Any], adapter: str | None) -> Bundle:
    reference = BaseModelRef(**base)
    model = load_backbone(reference)
    trunk = Trunk(model)
    states, *past = trunk(torch.arange(3)[None])
    tokenizer, settings = turn_settings(reference, model)
    head: nn.Module = _PlainHead(model.get_output_embeddings())
    head_inputs = [states[:, -1:].clone()]
    if adapter:
        stored = open_adapter(adapter, AdlmConfig)
        adlm = load_adlm(stored, states.shape[-1])
        head = Steering(model.get_output_embeddings(), adlm, stored.config.rule, settings.stop_ids)
        head_inputs.append(torch.ones(1))  # alpha
    head_past = [part.repeat(1, 1, 3, 1) for part in head(*head_inputs)[1:]]

    def caches(parts: list[Tensor]) -> list[Input]:
        return [Input(part.contiguous().clone(), (2,)) for part in parts]

    def when_empty(parts: list[Tensor]) -> list[list[int]]:
        return [[*part.shape[:2], 0, part.shape[3]] for part in parts]

    # GPT-2's last hidden state is so large that it would magnify the head's rounding error.
    head_scheme: Scheme | None = None if model.config.model_type == "gpt2" else "blocks"
    return Bundle(
        tokenizer,
        {
            "trunk": Graph(trunk, [Input(torch.arange(4)[None], (1,)), *caches(past)], "rotated"),
            "head": Graph(head, [*map(Input, head_inputs), *caches(head_past)], head_scheme),
        },
        {
            "turns": settings.model_dump(),
            "trunk_cache": when_empty(past),
            "head_cache": when_empty(head_past),
        },
    )
