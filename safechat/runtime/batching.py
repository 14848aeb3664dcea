"""Groups token sequences of like length, so that little time goes on padding."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]
Floats = NDArray[np.float32]


def by_length(lengths: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Indices, shortest first, in groups of at most `max_tokens` once padded."""
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and (len(group) + 1) * lengths[index] > max_tokens:
            yield group
            group = []
        group.append(index)
    if group:
        yield group


def pad(sequences: Sequence[Sequence[int]]) -> tuple[Ids, Ids]:
    """Ids padded on the right with zeros, and the mask of the real ones."""
    ids = np.zeros((len(sequences), max(map(len, sequences))), np.int64)
    mask = np.zeros_like(ids)
    for row, sequence in enumerate(sequences):
        ids[row, : len(sequence)] = sequence
        mask[row, : len(sequence)] = 1
    return ids, mask


def pack(sequences: Sequence[Sequence[int]], width: int) -> Ids:
    """Lays sequences end to end in rows, longest first: ids, positions, and owners or -1."""
    rows, with_room = 0, [list[int]() for _ in range(width + 1)]
    grid = np.zeros((3, len(sequences), width), np.int64)
    grid[2] = -1
    for index in sorted(range(len(sequences)), key=lambda index: -len(sequences[index])):
        size = len(sequences[index])
        room = next((room for room in range(size, width) if with_room[room]), width)
        row, rows = (rows, rows + 1) if room == width else (with_room[room].pop(), rows)
        place = slice(width - room, width - room + size)
        grid[:, row, place] = sequences[index], range(size), [index] * size
        with_room[room - size].append(row)
    return grid[:, :rows]
