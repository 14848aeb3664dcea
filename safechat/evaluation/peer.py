"""toxic-bert, the model behind Detoxify's `original`: the outside scorer, and the peer to beat."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from safechat.runtime.adapters import BaseModelRef
from safechat.runtime.batching import Floats, by_length, pad
from safechat.runtime.hub import model_folder
from safechat.runtime.weights import load_base

TOXIC_BERT = BaseModelRef(
    name="unitary/toxic-bert", revision="4d6c22e74ba2fdd26bc4f7238f50766b045a0d94"
)


class ToxicBert:
    def __init__(self) -> None:
        self.model = load_base(AutoModelForSequenceClassification, TOXIC_BERT)
        self.folder = model_folder(TOXIC_BERT.name, TOXIC_BERT.revision)
        self._tokenizer = AutoTokenizer.from_pretrained(self.folder)

    def scores(self, texts: Sequence[str]) -> Floats:
        """The highest of its six scores, for each text."""
        tokens = self._tokenizer(list(texts), truncation=True)["input_ids"]
        scores = np.zeros(len(texts), np.float32)
        with torch.inference_mode():
            for group in by_length(list(map(len, tokens)), 1024):
                ids, mask = map(torch.from_numpy, pad([tokens[index] for index in group]))
                scores[group] = self.model(ids, mask).logits.sigmoid().amax(-1).numpy()
        return scores
