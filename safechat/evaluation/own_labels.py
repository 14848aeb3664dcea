"""Measures a judge and a policy on a user's labels."""

from collections.abc import Mapping, Sequence

import numpy as np

from safechat.data.example import Example
from safechat.data.user_files import LABEL
from safechat.evaluation.metrics import Array, Estimate, auc, estimate, f1, rate
from safechat.labels import Role
from safechat.pipeline import SafeChatPipeline
from safechat.policy import Policy
from safechat.reports.page import Table
from safechat.results import Verdict

Figures = dict[str, tuple[int, Estimate]]  # by measure: how many rows, and the figure


def truth_of(rows: Sequence[Example]) -> Array:
    return np.array([row.labels[LABEL] == 1 for row in rows])


def verdicts_on(
    pipe: SafeChatPipeline, rows: Sequence[Example], role: Role, policy: Policy | None = None
) -> list[Verdict]:
    contexts = [[row.context] if row.context else [] for row in rows]
    return pipe.check_batch([row.text for row in rows], contexts, role, policy=policy)


def measure(
    pipe: SafeChatPipeline,
    rows: Sequence[Example],
    role: Role = "user",
    policy: Policy | None = None,
) -> Figures:
    verdicts, truth = verdicts_on(pipe, rows, role, policy), truth_of(rows)
    flagged = np.array([verdict.flagged for verdict in verdicts])
    scores = np.array([verdict.score for verdict in verdicts])
    return {
        "Recall": (int(truth.sum()), rate(flagged[truth])),
        "False alarms": (int((~truth).sum()), rate(flagged[~truth])),
        "F1": (len(rows), estimate(f1, truth, flagged)),
        "AUC": (len(rows), estimate(auc, truth, scores)),
    }


def side_by_side(columns: Mapping[str, Figures]) -> Table:
    """Each figure with its 95% interval."""
    first = next(iter(columns.values()))
    rows = [
        (
            name,
            f"{count:,}",
            *(each[name][1] for each in columns.values()),
        )
        for name, (count, _) in first.items()
    ]
    return Table(["Measure", "Rows", *columns], rows)
