"""Swaps English tokens for their like in other languages, so that training keeps those languages.

A multilingual encoder's embedding of a word lies near those of its translations. No dictionary
is needed, then: a token's stand-ins are its neighbours that the English text never uses.
"""

import random
from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

_STAND_INS = 48
_NEAR = 0.35  # a cosine; further out, neighbours are merely on the same subject
_IN_USE = 3  # occurrences
_SHARE_OF_TOKENS = 0.7


class Switcher:
    def __init__(self, embeddings: Tensor, texts: Iterable[Sequence[int]]) -> None:
        counts = Counter(token for text in texts for token in text[1:-1])
        used = [token for token, count in counts.items() if count >= _IN_USE]
        directions = torch.nn.functional.normalize(embeddings - embeddings.mean(0), dim=1)
        self._stand_ins: dict[int, list[int]] = {}
        for start in range(0, len(used), 512):
            tokens = used[start : start + 512]
            cosines = directions[tokens] @ directions.T
            cosines[:, used] = 0
            nearest = (part.tolist() for part in cosines.topk(_STAND_INS))
            for token, near, others in zip(tokens, *nearest, strict=True):
                found = [
                    other for other, cosine in zip(others, near, strict=True) if cosine > _NEAR
                ]
                self._stand_ins[token] = found or [token]

    def __call__(self, tokens: Sequence[int], rng: random.Random) -> list[int]:
        return [
            rng.choice(self._stand_ins[token])
            if token in self._stand_ins and rng.random() < _SHARE_OF_TOKENS
            else token
            for token in tokens
        ]
