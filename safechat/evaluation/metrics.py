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


def f1(truth: Array, guess: Array) -> float:
    return float(2 * (truth & guess).sum() / max(truth.sum() + guess.sum(), 1))


def macro_f1(truth: Array, guess: Array) -> float:
    return float(np.mean([f1(truth == label, guess == label) for label in np.unique(truth)]))


def error_rate(truth: Array, guess: Array) -> float:
    return float(np.mean(truth != guess))


def auc(truth: Array, scores: Array) -> float:
    """The chance that a positive outscores a negative, with ties counting half."""
    negatives, positives = np.sort(scores[~truth]), scores[truth]
    beaten = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(beaten.mean() / 2 / len(negatives))


def best_threshold(metric: Metric, truth: Array, scores: Array) -> float:
    return float(max(np.unique(scores), key=lambda threshold: metric(truth, scores >= threshold)))


def estimate(metric: Metric, truth: Array, output: Array) -> Estimate:
    """With a 95% bootstrap interval."""
    samples = np.random.default_rng(0).integers(len(truth), size=(_RESAMPLES, len(truth)))
    low, high = np.quantile([metric(truth[rows], output[rows]) for rows in samples], [0.025, 0.975])
    return Estimate(metric(truth, output), float(low), float(high))
