"""The judge's whole report: the figures, plots of them, and the rows it got most wrong."""

from collections.abc import Iterator, Sequence

import numpy as np

from safechat.evaluation.judge import kinds
from safechat.evaluation.judge.headline import Line, Scorer, evaluate
from safechat.evaluation.metrics import calibration_error, reliability
from safechat.pipeline import SafeChatPipeline
from safechat.reports.page import Plot, Section, Table

_WORST = 5  # errors of each sort


def sections(pipe: SafeChatPipeline, peer: Scorer | None) -> Iterator[Section]:
    lines = list(evaluate(pipe, peer))
    header = ["Measure", "Rows", "safechat", "toxic-bert", "Calibration error"]
    yield Section("The corpora", table=Table(header, list(map(_cells, lines))))
    yield from kinds.sections(pipe, peer)
    for line in filter(_is_scored, lines):
        plots = [_precision_and_recall(line), _calibration(line)]
        yield Section(line.measure.title, "The worst errors may offend.", _worst(line), plots)


def _is_scored(line: Line) -> bool:
    return line.ours.output.dtype.kind == "f"


def _cells(line: Line) -> Sequence[object]:
    error = f"{calibration_error(line.truth, line.ours.output):.3f}" if _is_scored(line) else ""
    peer = line.peer.estimate if line.peer else ""
    return [line.measure.title, f"{len(line.rows):,}", line.ours.estimate, peer, error]


def _precision_and_recall(line: Line) -> Plot:
    plot = Plot("Precision and recall", "Recall", "Precision")
    for name, scores in line.outputs().items():
        hits = np.cumsum(line.truth[np.argsort(-scores)])
        plot.axes.plot(hits / hits[-1], hits / np.arange(1, len(hits) + 1), label=name)
    return plot


def _calibration(line: Line) -> Plot:
    plot = Plot("Calibration", "Score", "Share that raters marked")
    plot.axes.plot([0, 1], [0, 1], ":", color="grey")
    for name, scores in line.outputs().items():
        plot.axes.plot(*reliability(line.truth, scores).T[1:], "o-", label=name)
    return plot


def _worst(line: Line) -> Table:
    scores, lines = line.ours.output, list[Sequence[object]]()
    order = np.argsort(scores)
    missed, alarms = order[line.truth[order]], order[~line.truth[order]][::-1]
    for sort, worst in (("Missed", missed), ("False alarm", alarms)):
        for at in worst[:_WORST]:
            lines.append([sort, scores[at], line.rows[at].context or "", line.rows[at].text])
    return Table(["Error", "Score", "Context", "Text"], lines)
