"""Shuffled passes over a data set, addressed by step number so that a run can resume."""

import random
from collections.abc import Sequence
from typing import Generic, TypeVar

from safechat.errors import TrainingError
from safechat.training import processes

Item = TypeVar("Item")


class Epochs(Generic[Item]):
    def __init__(self, items: Sequence[Item], rng: random.Random) -> None:
        if not items:
            raise TrainingError("The recipe's corpora leave no rows for one part of the training.")
        self._items = items
        self._rng = rng
        self._order: list[Item] = []

    def batch(self, step: int, size: int) -> list[Item]:
        """Each of a run's processes gets a batch of its own."""
        start = (step * processes.count() + processes.rank()) * size
        while len(self._order) < start + size:
            self._order += self._rng.sample(self._items, len(self._items))
        return self._order[start : start + size]
