"""The one row shape that every corpus reader yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Split = Literal["train", "dev", "test"]


@dataclass(frozen=True)
class Example:
    text: str
    context: str | None = None  # the turn that `text` answers
    labels: Mapping[str, float] = field(default_factory=dict)  # only what the corpus labelled
    kind: str = ""  # the corpus's own name for this sort of row
    rewrites: tuple[str, ...] = ()
    spans: tuple[int, ...] = ()  # offsets of the toxic characters
