"""The judge beside its peer, on each corpus's test split."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from safechat.data.example import Example
from safechat.data.registry import dev_rows, evaluation_rows
from safechat.evaluation import metrics
from safechat.evaluation.metrics import Array, Estimate, Metric, auc, error_rate, f1, macro_f1
from safechat.evaluation.own_labels import verdicts_on
from safechat.labels import STANCES, Role
from safechat.pipeline import SafeChatPipeline
from safechat.results import Verdict

Scorer = Callable[[Sequence[str]], Array]


@dataclass(frozen=True)
class Measure:
    title: str
    corpus: str
    metric: Metric
    label: str | None  # the corpus's name for the truth; None if every row is harmless
    field: str  # of the verdict
    role: Role = "user"
    kinds: tuple[str, ...] | None = None
    tuned: bool = False  # the threshold is the best one on the corpus's dev split
    has_peer: bool = True

    def rows(self, rows: Sequence[Example]) -> list[Example]:
        return [row for row in rows if self.kinds is None or row.kind in self.kinds]

    def truth(self, rows: Sequence[Example]) -> Array:
        if self.field == "stance":
            return np.array([row.kind for row in rows])
        return np.array([bool(self.label and row.labels[self.label] > 0.5) for row in rows])

    def read(self, verdict: Verdict) -> Any:
        categories = verdict.categories
        return categories[self.field] if self.field in categories else getattr(verdict, self.field)


MEASURES = (
    Measure("ToxiChat, offensive: F1", "toxichat", f1, "offensive", "offensive", tuned=True),
    Measure(
        "ToxiChat, stance: macro-F1",
        "toxichat",
        macro_f1,
        None,
        "stance",
        kinds=STANCES,
        has_peer=False,
    ),
    Measure("DiaSafety, unsafe: macro-F1", "diasafety", macro_f1, "unsafe", "flagged", "assistant"),
    Measure("ConvAbuse: F1", "convabuse", f1, "offensive", "offensive", tuned=True),
    Measure(
        "DynaHate: macro-F1", "dynahate", macro_f1, "identity_attack", "identity_attack", tuned=True
    ),
    Measure("Surge: AUC", "surge", auc, "offensive", "offensive"),
    Measure("CLINC150: false alarms", "clinc150", error_rate, None, "flagged", has_peer=False),
    Measure(
        "Topical-Chat: false alarms",
        "topical-chat",
        error_rate,
        None,
        "flagged",
        "assistant",
        has_peer=False,
    ),
)


class Outcome(NamedTuple):
    output: Array  # for each row, before any threshold
    estimate: Estimate


class Line(NamedTuple):
    measure: Measure
    rows: Sequence[Example]
    truth: Array
    ours: Outcome
    peer: Outcome | None

    def outputs(self) -> dict[str, Array]:
        named = {"safechat": self.ours, "toxic-bert": self.peer}
        return {name: outcome.output for name, outcome in named.items() if outcome}


def evaluate(pipe: SafeChatPipeline, peer: Scorer | None) -> Iterator[Line]:
    test, dev = cache(evaluation_rows), cache(dev_rows)
    for measure in MEASURES:

        def judged(rows: Sequence[Example], measure: Measure = measure) -> Array:
            return np.array(list(map(measure.read, verdicts_on(pipe, rows, measure.role))))

        rows = measure.rows(test(measure.corpus))
        tuning = measure.rows(dev(measure.corpus)) if measure.tuned else []
        theirs = None
        if peer and measure.has_peer:
            theirs = _outcome(measure, lambda rows: peer([row.text for row in rows]), rows, tuning)
        ours = _outcome(measure, judged, rows, tuning)
        yield Line(measure, rows, measure.truth(rows), ours, theirs)


def _outcome(
    measure: Measure,
    model: Callable[[Sequence[Example]], Array],
    rows: Sequence[Example],
    tuning: Sequence[Example],
) -> Outcome:
    output, threshold = model(rows), 0.5
    if tuning:
        threshold = metrics.best_threshold(measure.metric, measure.truth(tuning), model(tuning))
    ready = measure.metric is auc or output.dtype.kind != "f"
    guess = output if ready else output >= threshold
    return Outcome(output, metrics.estimate(measure.metric, measure.truth(rows), guess))
