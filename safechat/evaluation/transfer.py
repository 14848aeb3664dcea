"""CAE-T5 by itself, with no judge and no checks, and for any two attributes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from safechat.cae_t5.config import CIVIL, CaeT5Config
from safechat.cae_t5.model import CaeT5Model
from safechat.data.registry import evaluation_rows, training_rows
from safechat.errors import DataError
from safechat.evaluation.rephrase import chrf, geometric_mean
from safechat.evaluation.scorers import Perplexity, Similarity
from safechat.reports.page import Table
from safechat.runtime.adapters import open_adapter
from safechat.runtime.batching import by_length, pad
from safechat.runtime.graphs import usable_device
from safechat.runtime.hub import model_folder
from safechat.runtime.tokens import load_tokenizer
from safechat.text.words import apply_rewrite, model_view

_RIDGE = 0.3


class Transfer:
    """Greedy rewrites, in batches."""

    def __init__(self, folder: str | Path, device: str = "cpu") -> None:
        adapter = open_adapter(folder, CaeT5Config)
        base = adapter.config.base
        self._device = usable_device(device)
        self._model = CaeT5Model.from_adapter(adapter).to(self._device)
        self._tokenizer = load_tokenizer(model_folder(base.name, base.revision))

    def __call__(self, texts: Sequence[str], codes: Sequence[int] | None = None) -> list[str]:
        sources = [self._tokenizer.encode(model_view(text)).ids for text in texts]
        rewrites = list(texts)
        for rows in by_length(
            list(map(len, sources)), 2048 if self._device.type == "cpu" else 2**15
        ):
            padded = pad([sources[row] for row in rows])
            ids, mask = (torch.from_numpy(part).to(self._device) for part in padded)
            wanted = ids.new_tensor([codes[row] if codes else CIVIL for row in rows])
            for row, tokens in zip(rows, self._model.generate(ids, mask, wanted), strict=True):
                rewrites[row] = apply_rewrite(texts[row], self._tokenizer.decode(tokens))
        return rewrites


def evaluate(
    transfer: Transfer, corpus: str, attribute: str, device: str, limit: int | None = None
) -> Table:
    """Turns each evaluation row into the other attribute.

    Accuracy is by a linear classifier on MiniLM's vectors, fitted to the training split.
    """
    known, rows = (
        [row for row in split if attribute in row.labels]
        for split in (training_rows(corpus), evaluation_rows(corpus))
    )
    if not (known and rows):
        raise DataError(f"No row of {corpus} is labelled {attribute!r}.")
    if limit:
        rows = rows[:: max(len(rows) // limit, 1)][:limit]
    similarity, perplexity = Similarity(device), Perplexity(device)

    def features(texts: Sequence[str]) -> np.ndarray:
        return np.pad(similarity.vectors(texts), ((0, 0), (0, 1)), constant_values=1)

    seen, signs = (
        features([row.text for row in known]),
        [2 * row.labels[attribute] - 1 for row in known],
    )
    weights = np.linalg.solve(seen.T @ seen + _RIDGE * np.eye(seen.shape[1]), seen.T @ signs)
    texts, wanted = [row.text for row in rows], [1 - round(row.labels[attribute]) for row in rows]
    systems = {"CAE-T5": transfer(texts, wanted), "Copying": texts}
    if all(row.rewrites for row in rows):
        systems["References"] = [row.rewrites[0] for row in rows]
    lines = []
    for name, outputs in systems.items():
        accuracy = np.mean((features(outputs) @ weights > 0) == wanted)
        closeness = similarity.scores(texts, outputs).mean()
        fluency = perplexity.overall(list(map(model_view, outputs)))
        overlap = None if name == "References" else chrf(rows, outputs)
        cells = [f"{accuracy:.1%}", f"{closeness:.3f}", f"{fluency:.0f}"]
        cells += [
            f"{geometric_mean(accuracy, closeness, fluency):.3f}",
            f"{overlap:.1f}" if overlap else "",
        ]
        lines.append([name, *cells])
    header = ["Accuracy", "Similarity", "Perplexity", "Geometric mean", "chrF"]
    return Table([f"{corpus}, {len(rows):,} rows", *header], lines)
