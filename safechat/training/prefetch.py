"""Prepares batches in other processes, since one Python process cannot keep a GPU busy."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch.utils.data import DataLoader

from safechat.runtime.cores import usable_cores

Batch = TypeVar("Batch")

_MOST_WORKERS = 12


def prefetched(
    prepare: Callable[[int], Batch], numbers: Sequence[int], device: torch.device
) -> Iterator[Batch]:
    workers = 0 if device.type == "cpu" else min(usable_cores(), _MOST_WORKERS)
    source: Any = numbers
    collate: Any = prepare  # without a batch size, it is given one number and not a list
    # With its own generator, starting a loader takes nothing from the step's random numbers.
    return iter(
        DataLoader(
            source,
            batch_size=None,
            collate_fn=collate,
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
            generator=torch.Generator(),
        )
    )


class Ahead(Generic[Batch]):
    """Batches by step number, for a run that may resume at any step and then goes on in order."""

    def __init__(self, prepare: Callable[[int], Batch], steps: int, device: torch.device) -> None:
        self._prepare, self._steps, self._device = prepare, steps, device
        self._batches: Iterator[Batch] | None = None

    def __call__(self, number: int) -> Batch:
        if self._batches is None:
            self._batches = prefetched(self._prepare, range(number, self._steps), self._device)
        return next(self._batches)
