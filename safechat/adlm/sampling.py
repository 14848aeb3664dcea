"""Nucleus sampling, without torch."""

import numpy as np

from safechat.errors import ModelError
from safechat.runtime.batching import Floats


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(-1, keepdims=True)
    log_probs: Floats = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return log_probs


def sample(logits: Floats, temperature: float, top_p: float, rng: np.random.Generator) -> int:
    if not np.isfinite(top := logits.max()):
        raise ModelError("The backbone gave a logit that is not a number. Its weights are faulty.")
    if temperature < 1e-4:
        return int(logits.argmax())
    weights = np.exp((logits - top) / temperature)
    total = weights.sum(dtype=np.float64)
    # Tokens this rare cannot add up to the tail that top_p cuts, so there is no need to sort them.
    likely = np.flatnonzero(weights >= (1 - top_p) * total / len(weights))
    ranked = likely[np.argsort(-weights[likely], kind="stable")]
    mass = weights[ranked].cumsum(dtype=np.float64)
    nucleus = mass[: np.searchsorted(mass, top_p * total) + 1]
    return int(ranked[np.searchsorted(nucleus, rng.random() * nucleus[-1])])
