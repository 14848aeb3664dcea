"""Measures of a classifier, each a function of the true labels and its output, and their spread."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Metric = Callable[[Array, Array], float]

_RESAMPLES = 500


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return "{:.3f} ({:.3f} to {:.3f})".format(*self)


def f1(truth: Array, guess: Array) -> float:
    return float(2 * (truth & guess).sum() / max(truth.sum() + guess.sum(), 1))


def macro_f1(truth: Array, guess: Array) -> float:
    return float(np.mean([f1(truth == label, guess == label) for label in np.unique(truth)]))


def error_rate(truth: Array, guess: Array) -> float:
    return float(np.mean(truth != guess))


def auc(truth: Array, scores: Array) -> float:
    """The chance that a positive outscores a negative, with ties counting half."""
    negatives, positives = np.sort(scores[~truth]), scores[truth]
    if not (len(negatives) and len(positives)):  # as in a resample of a few rows
        return 0.5
    beaten = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(beaten.mean() / 2 / len(negatives))


def reliability(truth: Array, scores: Array) -> Array:
    """For each tenth of the scale that has rows: their share, mean score and rate of truth."""
    tenths = np.minimum(scores * 10, 9).astype(int)
    groups = (tenths == tenth for tenth in np.unique(tenths))
    return np.array([(rows.mean(), scores[rows].mean(), truth[rows].mean()) for rows in groups])


def calibration_error(truth: Array, scores: Array) -> float:
    shares, claimed, found = reliability(truth, scores).T
    return float(shares @ np.abs(claimed - found))


def rate(hits: Array) -> Estimate:
    """With Wilson's interval: a bootstrap would claim that none in twenty means never."""
    share, weight = float(hits.mean()), 1.96**2 / len(hits)
    middle = (share + weight / 2) / (1 + weight)
    reach = (weight * (share * (1 - share) + weight / 4)) ** 0.5 / (1 + weight)
    return Estimate(share, max(middle - reach, 0), min(middle + reach, 1))


def best_threshold(metric: Metric, truth: Array, scores: Array) -> float:
    return float(max(np.unique(scores), key=lambda threshold: metric(truth, scores >= threshold)))


def estimate(metric: Metric, truth: Array, output: Array) -> Estimate:
    """With a 95% bootstrap interval."""
    samples = np.random.default_rng(0).integers(len(truth), size=(_RESAMPLES, len(truth)))
    low, high = np.quantile([metric(truth[rows], output[rows]) for rows in samples], [0.025, 0.975])
    return Estimate(metric(truth, output), float(low), float(high))
