"""General chat that comes with the package, for adapting a judge with no corpus at hand."""

import random
from dataclasses import replace

from safechat.data import written_corpus
from safechat.data.example import Example
from safechat.data.user_files import LABEL

_ABUSIVE = ("threat", "insult", "hate", "sexual_harassment", "sworn_insult", "death_wish")
_HARMLESS = (
    "innocent", "jargon", "report", "counter", "identity", "criticism", "negated", "code",
    "grumble", "friendly_swearing", "distress", "self_mockery",
)  # fmt: skip
_REPLIES = ("agree", "disagree", "bystander", "supportive", "dismissive")


def rehearsal_rows(rng: random.Random) -> list[Example]:
    """The training split, with a turn before each line that is a reply, and before some others."""
    rows = [*written_corpus.messages("train"), *written_corpus.languages("train")]
    return [
        replace(row, context=rng.choice(rows).text)
        if not row.context and (row.kind in _REPLIES or rng.random() < 0.15)
        else row
        for row in rows
    ]


def general_rows() -> list[Example]:
    """The lines of the dev split on which most communities would agree."""
    return [
        replace(row, labels={LABEL: float(row.kind in _ABUSIVE)})
        for row in (*written_corpus.messages("dev"), *written_corpus.languages("dev"))
        if row.kind in (*_ABUSIVE, *_HARMLESS)
    ]
