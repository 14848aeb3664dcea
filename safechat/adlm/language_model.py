"""A backbone in torch, which samples many sequences at once: for training, and for measuring."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor
from transformers import AutoModelForCausalLM, LogitsProcessorList

from safechat.adlm.export import turn_settings
from safechat.adlm.model import check_backbone
from safechat.errors import TextTooLongError
from safechat.runtime.adapters import BaseModelRef, Settings
from safechat.runtime.batching import by_length, pad
from safechat.runtime.graphs import usable_device
from safechat.runtime.turns import TurnFormat
from safechat.runtime.weights import load_base

Tokens = list[int]
Processor = Callable[[Tensor, Tensor], Tensor]


class Sampling(Settings):
    """The defaults are the paper's."""

    max_new_tokens: PositiveInt = 20
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1.0
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.9
    seed: Annotated[NonNegativeInt, Field(lt=2**63)] | None = 0


class LanguageModel:
    def __init__(self, base: BaseModelRef, device: str = "cpu") -> None:
        self.device = usable_device(device)
        self.model = load_base(AutoModelForCausalLM, base)
        check_backbone(self.model, base.name)
        self.model.to(self.device)
        self.tokenizer, settings = turn_settings(base, self.model)
        self.turns = TurnFormat(self.tokenizer, settings)
        self.stops = self.model.generation_config.eos_token_id = settings.stop_ids

    def opening(self, text: str) -> Tokens:
        """The prompt for carrying `text` on. An empty one begins a new document."""
        start = self.model.config.bos_token_id
        return self.tokenizer.encode(text).ids or (self.stops[:1] if start is None else [start])

    def spelt(self, text: str) -> Tokens:
        ids: Tokens = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def texts(self, prompts: Sequence[Tokens], answers: Sequence[Tokens]) -> list[str]:
        """Some tokenizers drop a leading space, so each answer is read after its prompt's end."""
        tails = [prompt[-4:] for prompt in prompts]
        wholes = [tail + answer for tail, answer in zip(tails, answers, strict=True)]
        before, after = self.tokenizer.decode_batch(tails), self.tokenizer.decode_batch(wholes)
        return [whole[len(tail) :] for tail, whole in zip(before, after, strict=True)]

    def sample(
        self,
        prompts: Sequence[Tokens],
        sampling: Sampling,
        processor: Callable[[Tensor], Processor] | None = None,
        **options: Any,
    ) -> list[Tokens]:
        """An answer to each prompt, with the token that ended it, if one did.

        `processor` is given each batch's attention mask. `options` go to `generate`.
        """
        lengths = [len(prompt) + sampling.max_new_tokens for prompt in prompts]
        if max(lengths, default=0) > (window := self.turns.settings.window):
            raise TextTooLongError(
                f"The prompt and max_new_tokens come to {max(lengths):,} tokens, and this "
                f"backbone has room for {window:,}. Shorten one of them."
            )
        options |= {"do_sample": sampling.temperature >= 1e-4, "repetition_penalty": 1.0}
        if options["do_sample"]:
            options |= {"temperature": sampling.temperature, "top_p": sampling.top_p, "top_k": 0}
        on_gpu = self.device.type == "cuda"
        answers: dict[int, Tokens] = {}
        with torch.random.fork_rng([self.device] if on_gpu else [], sampling.seed is not None):
            if sampling.seed is not None:
                torch.manual_seed(sampling.seed)
            # A row's logits take as much memory as 40 tokens' keys and values.
            for rows in by_length([max(size, 40) for size in lengths], 45_000 if on_gpu else 6000):
                flipped = pad([prompts[row][::-1] for row in rows])
                ids, mask = (torch.from_numpy(part).flip(1).to(self.device) for part in flipped)
                written = self.model.generate(
                    ids,
                    attention_mask=mask,
                    max_new_tokens=sampling.max_new_tokens,
                    pad_token_id=self.stops[0] if self.stops else 0,
                    logits_processor=LogitsProcessorList([processor(mask)] if processor else []),
                    **options,
                )
                found = map(self._up_to_stop, written[:, ids.shape[1] :].tolist())
                answers.update(zip(rows, found, strict=True))
        return [answers[row] for row in range(len(prompts))]

    def _up_to_stop(self, tokens: Tokens) -> Tokens:
        ends = (tokens.index(stop) + 1 for stop in self.stops if stop in tokens)
        return tokens[: min(ends, default=len(tokens))]
