"""Runs a frozen transformers model over many texts, in batches of like length."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from safechat.runtime.adapters import BaseModelRef
from safechat.runtime.batching import Floats, by_length, pad
from safechat.runtime.graphs import usable_device
from safechat.runtime.hub import model_folder
from safechat.runtime.weights import load_base


class Scorer:
    gpu_precision = torch.float16

    def __init__(self, architecture: Any, base: BaseModelRef, device: str) -> None:
        self.device = usable_device(device)
        self.model = load_base(architecture, base).to(self.device)
        self.folder = model_folder(base.name, base.revision)
        self._tokenizer: Any = AutoTokenizer.from_pretrained(self.folder, split_special_tokens=True)

    def _tokens(self, texts: Sequence[str], **options: Any) -> list[list[int]]:
        return self._tokenizer(list(texts), truncation=True, **options).input_ids if texts else []

    def _each(
        self, tokens: Sequence[list[int]], measure: Callable[[Tensor, Tensor, list[int]], Tensor]
    ) -> Floats:
        """`measure(ids, mask, row numbers)`, batch by batch, put back in the order given."""
        on_gpu = self.device.type == "cuda"
        found: dict[int, Floats] = {}
        with torch.inference_mode(), torch.autocast(self.device.type, self.gpu_precision, on_gpu):
            for rows in by_length(list(map(len, tokens)), 8192 if on_gpu else 1024):
                padded = pad([tokens[row] for row in rows])
                ids, mask = (torch.from_numpy(part).to(self.device) for part in padded)
                found.update(zip(rows, measure(ids, mask, rows).float().cpu().numpy(), strict=True))
        return np.array([found[row] for row in range(len(tokens))], np.float32)


class Classifier(Scorer):
    """A model with one independent output for each kind of offence."""

    def __init__(self, base: BaseModelRef, device: str = "cpu") -> None:
        super().__init__(AutoModelForSequenceClassification, base, device)

    def scores(self, texts: Sequence[str]) -> Floats:
        """The highest of its outputs, for each text."""
        highest: Floats = self.outputs(texts).max(-1)
        return highest

    def outputs(self, texts: Sequence[str], **tokenising: Any) -> Floats:
        return self._each(
            self._tokens(texts, **tokenising),
            lambda ids, mask, _: self.model(ids, mask).logits.float().sigmoid(),
        ).reshape(-1, self.model.config.num_labels)
