"""Outside models that measure fluency and meaning."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel, AutoModelForCausalLM

from safechat.runtime.adapters import BaseModelRef
from safechat.runtime.batching import Floats
from safechat.runtime.scoring import Scorer

FLUENCY_MODEL = BaseModelRef(
    name="HuggingFaceTB/SmolLM2-360M-Instruct", revision="a10cc1512eabd3dde888204e902eca88bddb4951"
)
MEANING_MODEL = BaseModelRef(
    name="sentence-transformers/all-MiniLM-L6-v2",
    revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
)


class Perplexity(Scorer):
    gpu_precision = torch.bfloat16  # its activations come close to fp16's limit

    def __init__(self, device: str = "cpu") -> None:
        super().__init__(AutoModelForCausalLM, FLUENCY_MODEL, device)

    def overall(self, texts: Sequence[str], prompts: Sequence[str] | None = None) -> float:
        """Of the texts as their prompts' continuations.

        It is over all the tokens together, so that one odd, short text cannot swamp the rest.
        """
        losses, counts = self._losses(texts, prompts)
        return float(np.exp(losses.sum() / max(counts.sum(), 1)))

    def _losses(self, texts: Sequence[str], prompts: Sequence[str] | None) -> tuple[Floats, Floats]:
        new_document = self._tokenizer.convert_tokens_to_ids("<|endoftext|>")
        openings = [[new_document, *ids] for ids in self._tokens(prompts or [""] * len(texts))]
        endings = self._tokens(texts)

        def measure(ids: Tensor, mask: Tensor, rows: list[int]) -> Tensor:
            starts = ids.new_tensor([len(openings[row]) for row in rows])
            places = torch.arange(1, ids.shape[1], device=self.device)
            scored = mask[:, 1:].bool() & (places >= starts[:, None])
            states = self.model.base_model(ids, use_cache=False).last_hidden_state[:, :-1]
            logits = self.model.get_output_embeddings()(states[scored]).float()
            losses = functional.cross_entropy(logits, ids[:, 1:][scored], reduction="none")
            return losses.new_zeros(scored.shape).masked_scatter(scored, losses).sum(1)

        whole = [opening + ending for opening, ending in zip(openings, endings, strict=True)]
        return self._each(whole, measure), np.array(list(map(len, endings)), np.float32)


class Similarity(Scorer):
    def __init__(self, device: str = "cpu") -> None:
        super().__init__(AutoModel, MEANING_MODEL, device)

    def scores(self, texts: Sequence[str], others: Sequence[str]) -> Floats:
        """The cosine between each text and the one at the same place in `others`."""
        cosines: Floats = (self.vectors(texts) * self.vectors(others)).sum(-1)
        return cosines

    def vectors(self, texts: Sequence[str]) -> Floats:
        def measure(ids: Tensor, mask: Tensor, rows: list[int]) -> Tensor:
            states = self.model(ids, mask).last_hidden_state.float()
            return functional.normalize((states * mask[..., None]).sum(1), dim=-1)

        vectors = self._each(self._tokens(texts, max_length=256), measure)
        return vectors.reshape(len(texts), self.model.config.hidden_size)
