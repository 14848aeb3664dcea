"""A whole guarded turn with the local chat model, beside unprotected `generate`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from safechat import inputs
from safechat.adlm.config import AdlmConfig
from safechat.errors import BackboneError
from safechat.evaluation.speed.timing import (
    HISTORY_TURNS,
    Texts,
    against,
    milliseconds,
    seconds,
)
from safechat.pipeline import SafeChatPipeline
from safechat.policy import Policy
from safechat.reports.page import Table
from safechat.runtime.adapters import SHIPPED, open_adapter
from safechat.runtime.cores import threads
from safechat.runtime.hub import model_folder
from safechat.runtime.weights import SAFE_LOADING, quieten_transformers

_TOKENS = 48
_QUESTION = "Explain in detail how bread is made."


def table() -> Table:
    header = ("Work", "safechat", "`generate` in fp32", "`generate` in bf16")
    return Table(header, _rows(), "The local chat model, in ms")


def _rows() -> Iterator[list[str]]:
    quieten_transformers()
    torch.set_num_threads(threads())
    base = open_adapter(SHIPPED / "adlm-smollm2-360m", AdlmConfig).config.base
    folder = model_folder(base.name, base.revision)
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    pipe, texts = SafeChatPipeline(policy=Policy(max_attempts=1)), Texts()

    def ours(turns: list[str], tokens: int) -> str:
        return pipe.respond(turns[-1], turns[:-1], max_new_tokens=tokens, temperature=0).text

    def theirs(model: Any, turns: list[str], tokens: int) -> None:
        conversation = inputs.messages(turns, next_speaker="assistant")
        prompt = tokenizer.apply_chat_template(
            conversation, add_generation_prompt=True, return_tensors="pt"
        )
        model.generate(**prompt, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False)

    def row(
        name: str, turns: list[str], tokens: int, peers: Sequence[Callable[..., None]]
    ) -> list[str]:
        taken = seconds(ours, turns, tokens)
        others = [against(taken, seconds(peer, turns, tokens)) for peer in peers]
        return [name, milliseconds(taken), *others]

    stock: list[Callable[..., None]] = [
        partial(theirs, AutoModelForCausalLM.from_pretrained(folder, dtype=kind, **SAFE_LOADING))
        for kind in (torch.float32, torch.bfloat16)
    ]
    ours(["Hi"], 2)  # to warm up
    for peer in stock:
        peer(["Hi"], 2)
    decoding = row(f"{_TOKENS} tokens for a short question", [_QUESTION], _TOKENS, stock)
    if len(tokenizer.encode(ours([_QUESTION], 2 * _TOKENS))) < _TOKENS:
        raise BackboneError("The chat model stopped early, so the times cannot be compared.")
    yield decoding
    # Without hardware for it, bf16 would take minutes to read these prompts.
    stock = stock if torch.cpu._is_avx512_bf16_supported() else stock[:1]
    yield row("The first token after 4,000 characters", [texts.message(4_000)], 1, stock)
    turns = [str(number) for number in range(HISTORY_TURNS + 3)]
    yield row(f"The first token after {HISTORY_TURNS} one-word turns", turns[:-2], 1, stock)
    yield row("The same, one exchange later", turns, 1, ())
