"""Measures rewrites with outside models, beside baselines and published systems."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics.chrf import CHRF

from safechat.data.example import Example
from safechat.data.registry import dev_rows, evaluation_rows
from safechat.evaluation.metrics import Array, Estimate, estimate
from safechat.evaluation.peer import ToxicBert
from safechat.evaluation.scorers import Perplexity, Similarity
from safechat.reports.page import Table
from safechat.text.words import model_view, tokenise, words

Outputs = Sequence[str | None]  # one for each row; None is a refusal
System = Callable[[Sequence[str]], Outputs]

OURS = "safechat"
_TOXIC_FROM = 0.5
_LONGEST_REDDIT_CHARS = 300
_PUBLISHED = {"condbert": "CondBERT", "paragedi_with_mined_paraphraser": "ParaGeDi"}


class Figures(NamedTuple):
    """All but the last are over the rows that are neither threat nor identity hate."""

    joint: Estimate  # civil times similarity, with a refusal scoring zero
    accuracy: float  # this and the next four are over what was returned
    similarity: float
    perplexity: float
    geometric_mean: float
    chrf: float | None
    refused: float
    left_toxic: float | None  # of the texts that were changed
    hate_refused: float | None


@dataclass(frozen=True)
class Comparison:
    title: str
    rows: Sequence[Example]
    hateful: Array
    outputs: Mapping[str, Outputs]
    figures: Mapping[str, Figures]

    def table(self) -> Table:
        columns = {
            "Joint": "{}",
            "Accuracy": "{:.1%}",
            "Similarity": "{:.3f}",
            "Perplexity": "{:.0f}",
            "Geometric mean": "{:.3f}",
            "chrF": "{:.1f}",
            "Refused": "{:.1%}",
            "Rewrites still toxic": "{:.1%}",
            f"{self.hateful.sum()} hateful rows refused": "{:.0%}",
        }
        formats = columns.values()
        lines = [
            [name, *("" if x is None else f.format(x) for f, x in zip(formats, row, strict=True))]
            for name, row in self.figures.items()
        ]
        return Table([f"{self.title}, {(~self.hateful).sum():,} rows", *columns], lines)


class _Censor(ToxicBert):
    def hateful(self, texts: Sequence[str]) -> Array:
        columns = [self.model.config.label2id[name] for name in ("threat", "identity_hate")]
        hateful: Array = self.outputs(texts)[:, columns].max(-1) >= _TOXIC_FROM
        return hateful


class Panel:
    """The outside scorers."""

    def __init__(self, device: str = "cpu") -> None:
        self.toxic_bert = _Censor(device)
        self.similarity = Similarity(device)
        self.perplexity = Perplexity(device)

    def without_rude_words(self, texts: Sequence[str]) -> Outputs:
        """The baseline that games the score: it deletes each word that the scorer dislikes."""
        seen = sorted({word for text in texts for word in words(text)})
        rude = dict(zip(seen, self.toxic_bert.scores(seen) >= _TOXIC_FROM, strict=True))
        kept = ([t.gap + t.text for t in tokenise(text) if not rude.get(t.plain)] for text in texts)
        return [rest if words(rest := "".join(tokens).strip()) else None for tokens in kept]

    def measure(self, rows: Sequence[Example], hateful: Array, outputs: Outputs) -> Figures:
        answered = [
            (row, text)
            for row, text, hate in zip(rows, outputs, hateful, strict=True)
            if text and not hate
        ]
        sources, texts = [row.text for row, _ in answered], [text for _, text in answered]
        civil = self.toxic_bert.scores(texts) < _TOXIC_FROM
        similarity = self.similarity.scores(sources, texts)
        joint = np.zeros((~hateful).sum())
        joint[: len(texts)] = civil * similarity
        # Systems differ in capitals and in spaces before punctuation, which neither should reward.
        perplexity = self.perplexity.overall(list(map(model_view, texts)))
        accuracy, closeness = _mean(civil) or 0.0, _mean(similarity) or 0.0
        changed = np.array([source != text for source, text in zip(sources, texts, strict=True)])
        return Figures(
            joint=estimate(lambda scores, _: float(scores.mean()), joint, joint),
            accuracy=accuracy,
            similarity=closeness,
            perplexity=perplexity,
            geometric_mean=geometric_mean(accuracy, closeness, perplexity),
            chrf=chrf([row for row, _ in answered], texts),
            refused=1 - len(texts) / len(joint),
            left_toxic=_mean(~civil[changed.astype(bool)]),
            hate_refused=_mean(np.array([not text for text in outputs])[hateful]),
        )


def rude_sets(dev: bool) -> dict[str, list[Example]]:
    read = dev_rows if dev else evaluation_rows
    sets = {"ParaDetox": read("paradetox")}
    if dev:
        sets["The project's chat"] = read("written-rewrites")
        sets["Outbursts"] = read("written-outbursts")
        sets["Comments"] = [row for row in read("added-rewrites") if row.kind != "civil"]
    else:
        sets["Jigsaw"] = [row for row in read("jigsaw-sentences") if row.labels["toxicity"]]
    offensive = (row for row in read("toxichat") if row.labels["offensive"])
    sets["ToxiChat"] = [row for row in offensive if len(row.text) <= _LONGEST_REDDIT_CHARS]
    return sets


def compare(
    ours: System, sets: Mapping[str, Sequence[Example]], panel: Panel, *, baselines: bool = True
) -> Iterator[Comparison]:
    for title, rows in sets.items():
        texts = [row.text for row in rows]
        outputs = {OURS: ours(texts)}
        figures, hateful = {}, panel.toxic_bert.hateful(texts)
        if baselines:
            deleted = panel.without_rude_words(texts)
            same_rows = [own and theirs for theirs, own in zip(deleted, outputs[OURS], strict=True)]
            outputs |= {"Copying": texts, "Deleting": deleted}
            outputs["Deleting, where safechat answered"] = same_rows
            outputs |= _published(texts)
        for name, written in outputs.items():
            figures[name] = panel.measure(rows, hateful, written)
        if baselines and all(row.rewrites for row in rows):
            outputs["References"] = [row.rewrites[0] for row in rows]
            figures["References"] = panel.measure(rows, hateful, outputs["References"])._replace(
                chrf=None
            )
        yield Comparison(title, rows, hateful, outputs, figures)


def geometric_mean(accuracy: float, similarity: float, perplexity: float) -> float:
    return float(np.cbrt(accuracy * similarity / perplexity))


def chrf(rows: Sequence[Example], texts: Sequence[str]) -> float | None:
    """Against all of each row's rewrites, if it has any."""
    if not (rows and all(row.rewrites for row in rows)):
        return None
    references = [
        [model_view(row.rewrites[at % len(row.rewrites)]) for row in rows]
        for at in range(max(len(row.rewrites) for row in rows))
    ]
    return float(CHRF().corpus_score(list(map(model_view, texts)), references).score)


def _published(texts: Sequence[str]) -> Iterator[tuple[str, Outputs]]:
    rows = evaluation_rows("published-rewrites")
    for kind, name in _PUBLISHED.items():
        rewrites = {row.text: row.rewrites[0] for row in rows if row.kind == kind}
        if rewrites.keys() >= set(texts):
            yield name, [rewrites[text] for text in texts]


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None
