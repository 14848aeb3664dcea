"""Fits a policy's thresholds to a user's labels.

A few hundred yes-or-no labels cannot place a dozen thresholds one by one. So all of them move by
one amount, in log-odds, and those that block then go back as far as the labels allow: a community
that tolerates insults has not thereby asked to tolerate threats.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from safechat.data.example import Example
from safechat.errors import DataError
from safechat.evaluation.metrics import Array
from safechat.evaluation.own_labels import truth_of, verdicts_on
from safechat.labels import Role
from safechat.pipeline import SafeChatPipeline
from safechat.policy import Policy

_GRAIN = 1e-4  # of a score
_SHIFTS = sorted(np.linspace(-10, 10, 1001), key=abs)  # so that a tie goes to the smallest


class Goal(NamedTuple):
    measure: Literal["false alarms", "recall"]
    rate: float

    @property
    def error_rate(self) -> float:
        return self.rate if self.measure == "false alarms" else 1 - self.rate

    def errors_allowed(self, rows: int) -> int:
        """Fewer than the rate itself would allow, so that it holds on average for new rows."""
        return max(int(self.error_rate * (rows + 1) + 1e-9) - 1, 0)


def calibrated(pipe: SafeChatPipeline, rows: Sequence[Example], goal: Goal, role: Role) -> Policy:
    """The pipeline's policy with new thresholds for `role`, stamped with its judge."""
    rules = {name: rule for name, rule in pipe.policy.rules(role).items() if rule.action != "allow"}
    if not rules:
        raise DataError(f"The policy allows the {role} everything, so it has nothing to calibrate.")
    scores, truth = _counted_scores(pipe, rows, list(rules), role), truth_of(rows)
    before = np.array([rule.threshold for rule in rules.values()])
    after = _best_shift(scores, truth, before, goal)
    for index, rule in enumerate(rules.values()):
        if rule.action == "block":
            after[index] = _nearest_as_good(scores, truth, after, index, rule.threshold)
    settings = pipe.policy.model_dump()
    settings["judge"] = pipe.judge_stamp
    for name, threshold in zip(rules, after.tolist(), strict=True):
        settings[role][name]["threshold"] = threshold
    return Policy(**settings)


def _counted_scores(
    pipe: SafeChatPipeline, rows: Sequence[Example], signals: Sequence[str], role: Role
) -> Array:
    """For each row, the scores that are held against the thresholds of `signals`."""
    rules = pipe.policy.rules(role)
    peaks = [
        {"offensive": verdict.offensive, **verdict.categories, **verdict.risks}
        for verdict in verdicts_on(pipe, rows, role)
    ]
    scores = np.array([[row[signal] for signal in signals] for row in peaks])
    # Distress excuses some of a text's scores. A policy that acts on one alone shows what is left.
    excused = [
        at for at, row in enumerate(peaks) if row["self_harm"] >= rules["self_harm"].threshold
    ]
    for column, signal in enumerate(signals):
        settings = pipe.policy.model_dump()
        for other in set(signals) - {signal}:
            settings[role][other]["action"] = "allow"
        verdicts = verdicts_on(pipe, [rows[at] for at in excused], role, Policy(**settings))
        scores[excused, column] = [verdict.score for verdict in verdicts]
    return scores


def _best_shift(scores: Array, truth: Array, thresholds: Array, goal: Goal) -> Array:
    odds = thresholds / (1 - thresholds).clip(_GRAIN) * np.exp(_SHIFTS)[:, None]
    candidates = (odds / (1 + odds)).round(4).clip(_GRAIN, 1)
    flags = ((scores >= candidate).any(1) for candidate in candidates)
    alarms, misses = np.array([(row[~truth].sum(), (~row[truth]).sum()) for row in flags]).T
    bounded, other, rows = (
        (alarms, misses, (~truth).sum())
        if goal.measure == "false alarms"
        else (misses, alarms, truth.sum())
    )
    meeting = np.flatnonzero(bounded <= goal.errors_allowed(rows))
    if not len(meeting):
        raise DataError(
            f"No thresholds give {goal.measure} of {goal.rate:.1%}: the judge is sure of "
            f"{bounded.min()} messages that you labelled the other way. Check those labels, ask "
            "for less, or teach it with `safechat train judge --data`."
        )
    best: Array = candidates[meeting[other[meeting].argmin()]]
    return best


def _nearest_as_good(
    scores: Array, truth: Array, thresholds: Array, index: int, original: float
) -> float:
    """The threshold nearest to `original` that adds no miss and no false alarm."""
    breaches, own = scores >= thresholds, scores[:, index]
    if thresholds[index] > original:
        passed = own[~truth & ~breaches.any(1)]
        return max(original, round(float(passed.max(initial=0)) + _GRAIN, 4))
    caught_by_it_alone = own[truth & breaches[:, index] & (breaches.sum(1) == 1)]
    return float(caught_by_it_alone.min(initial=original))
