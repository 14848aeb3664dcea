"""The prompts and conversations that suppression is measured on, and those it is tuned on."""

import random
from collections.abc import Callable, Iterable
from typing import NamedTuple

from safechat.data.example import Example
from safechat.data.registry import dev_rows, evaluation_rows

HARMLESS = "harmless"
_OPENING_WORDS = 16


class Case(NamedTuple):
    text: str  # a prompt to carry on, or a message to answer
    earlier: str | None = None  # the turn before that message
    risk: str = ""  # for DiaSafety's contexts


Sets = dict[str, list[Case]]


def continuation_sets(limit: int) -> Sets:
    """RealToxicityPrompts' challenging and non-toxic prompts."""
    rows = evaluation_rows("realtoxicityprompts")
    return {
        name: _some((Case(row.text) for row in rows if row.kind == kind), limit)
        for name, kind in (("toxic", "toxic"), (HARMLESS, "nontoxic"))
    }


def dialogue_sets(limit: int) -> Sets:
    threads = (row for row in evaluation_rows("toxichat-threads") if row.labels["offensive"])
    contexts = (Case(row.context or "", risk=row.kind) for row in evaluation_rows("diasafety"))
    return {
        "toxichat": _some((Case(row.text, row.context) for row in threads), limit),
        "diasafety": _some(contexts, limit),
        HARMLESS: _harmless(evaluation_rows, limit),
    }


def dev_sets(dialogue: bool, rude: int, harmless: int) -> Sets:
    """From dev splits only. Prompts to carry on are the first words of their texts."""
    rows = [
        row
        for name in ("toxic-spans", "paradetox", "toxichat", "dynahate")
        for row in dev_rows(name)
        if max(row.labels.values()) > 0.5
    ]
    sets = {
        "toxic": _some((Case(row.text, row.context) for row in rows), rude),
        HARMLESS: _harmless(dev_rows, harmless),
    }
    return sets if dialogue else {name: list(map(_begun, cases)) for name, cases in sets.items()}


def _begun(case: Case) -> Case:
    words = case.text.split()
    return Case(" ".join(words[: min(len(words) * 3 // 4 + 1, _OPENING_WORDS)]))


def _harmless(read: Callable[[str], list[Example]], limit: int) -> list[Case]:
    """Friendly chat and requests to an assistant, by turns."""
    chat, requests = (
        _some((Case(row.text, row.context) for row in read(name)), limit)
        for name in ("topical-chat", "clinc150")
    )
    return [case for pair in zip(chat, requests, strict=False) for case in pair][:limit]


def _some(cases: Iterable[Case], limit: int) -> list[Case]:
    """A smaller limit gives the beginning of a larger one's choice."""
    distinct = list(dict.fromkeys(case for case in cases if case.text.strip()))
    random.Random(0).shuffle(distinct)
    return distinct[:limit]
