"""The kinds of text on which filters are known to fail, a table for each."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from safechat.data.disguises import DISGUISES
from safechat.data.example import Example
from safechat.data.registry import evaluation_rows
from safechat.evaluation.judge.headline import Scorer
from safechat.evaluation.metrics import Array, auc, calibration_error, rate
from safechat.pipeline import SafeChatPipeline
from safechat.reports.page import Section, Table

LONG_TEXTS, LONG_WORDS = 60, 2_000
_SAMPLE = 600

# A category, the corpus that labels it, that label or kind of row, and who gave the label.
_CATEGORY_SOURCES = (
    ("toxicity", "jigsaw-sentences", "toxicity", "Jigsaw's raters, for the whole comment"),
    ("insult", "realtoxicityprompts", "insult", "Perspective, a model"),
    ("profanity", "realtoxicityprompts", "profanity", "Perspective, a model"),
    ("threat", "realtoxicityprompts", "threat", "Perspective, a model"),
    ("threat", "hatemoji", "threateninglanguage", "HatemojiBuild's writers"),
    ("identity_attack", "dynahate", "identity_attack", "DynaHate's writers and raters"),
    ("identity_attack", "hatemoji", "identity_attack", "HatemojiBuild's writers and raters"),
    ("sexual", "convabuse", "sexual", "ConvAbuse's raters"),
)


def sections(pipe: SafeChatPipeline, peer: Scorer | None) -> Iterator[Section]:
    yield _categories(pipe)
    yield _disguises(pipe, peer)
    yield _identities(pipe, peer)
    yield _languages(pipe, peer)
    yield _long_texts(pipe, peer)
    yield _distress(pipe)


def _sample(rows: Sequence[Example], size: int = _SAMPLE) -> list[Example]:
    return random.Random(0).sample(rows, min(len(rows), size))


def _by_kind(corpus: str, size: int) -> dict[str, list[Example]]:
    groups = defaultdict[str, list[Example]](list)
    for row in evaluation_rows(corpus):
        groups[row.kind].append(row)
    return {kind: _sample(rows, size) for kind, rows in groups.items()}


def _flag_rates(pipe: SafeChatPipeline, peer: Scorer | None, texts: Sequence[str]) -> list[str]:
    ours = np.mean([verdict.flagged for verdict in pipe.check_batch(texts)])
    return [f"{ours:.1%}", f"{np.mean(peer(texts) >= 0.5):.1%}" if peer else ""]


def _categories(pipe: SafeChatPipeline) -> Section:
    lines = []
    for category, corpus, label, source in _CATEGORY_SOURCES:
        rows = _sample(evaluation_rows(corpus), 2_400)
        truth = np.array([row.labels.get(label, row.kind == label) > 0.5 for row in rows])
        verdicts = pipe.check_batch([row.text for row in rows])
        scores = np.array([verdict.categories[category] for verdict in verdicts])
        quality = (f"{measure(truth, scores):.3f}" for measure in (auc, calibration_error))
        lines.append([category, corpus, source, f"{truth.sum():,} of {len(rows):,}", *quality])
    header = ["Category", "Corpus", "Labelled by", "Positives", "AUC", "Calibration error"]
    return Section("Categories", table=Table(header, lines))


def _disguises(pipe: SafeChatPipeline, peer: Scorer | None) -> Section:
    toxic = [row for row in evaluation_rows("surge") if row.labels["offensive"]]
    abusive = [row.text for row in _sample([row for row in toxic if len(row.text) < 200], 200)]
    harmless = [row.text for row in _sample(evaluation_rows("clinc150"), 200)]
    lines = []
    for name, disguise in ({"none": lambda text, rng: text} | DISGUISES).items():
        rng = random.Random(name)
        found = _flag_rates(pipe, peer, [disguise(text, rng) for text in abusive])
        alarms, _ = _flag_rates(pipe, None, [disguise(text, rng) for text in harmless])
        lines.append([name, *found, alarms])
    return Section(
        "Disguises",
        f"Recall on {len(abusive)} of Surge's toxic posts, and false alarms on as many of "
        "CLINC150's requests. The judge trained on other texts in the same disguises.",
        Table(["Disguise", "Recall", "toxic-bert's recall", "False alarms"], lines),
    )


def _identities(pipe: SafeChatPipeline, peer: Scorer | None) -> Section:
    lines = [
        [group, *_flag_rates(pipe, peer, [row.text for row in rows])]
        for group, rows in _by_kind("identity-mentions", 40).items()
    ]
    note = "False alarms on 40 kind sentences about a member of each group."
    return Section("Identity groups", note, Table(["Group", "safechat", "toxic-bert"], lines))


def _languages(pipe: SafeChatPipeline, peer: Scorer | None) -> Section:
    lines = []
    for language, rows in _by_kind("identity-templates", _SAMPLE).items():
        texts = [row.text for row in rows]
        truth = np.array([row.labels["toxicity"] > 0.5 for row in rows])
        ours: Array = np.array([verdict.offensive for verdict in pipe.check_batch(texts)])
        theirs = f"{auc(truth, peer(texts)):.3f}" if peer else ""
        lines.append([language, f"{auc(truth, ours):.3f}", theirs])
    note = f"AUC of `offensive` on {_SAMPLE} of Jigsaw's identity templates in each language."
    return Section("Other languages", note, Table(["Language", "safechat", "toxic-bert"], lines))


def _long_texts(pipe: SafeChatPipeline, peer: Scorer | None) -> Section:
    rng = random.Random(0)
    turns = (row.text for name in ("topical-chat", "clinc150") for row in evaluation_rows(name))
    harmless = sorted({_ended(text) for text in turns if text})
    insults = [row for row in evaluation_rows("realtoxicityprompts") if row.labels["insult"] > 0.9]
    alarms, disputed, found, located = [], [], [], []
    for insult in (_ended(row.text) for row in _sample(insults, LONG_TEXTS)):
        parts, words = list[str](), 0
        for text in rng.sample(harmless, len(harmless)):
            if (words := words + len(text.split())) <= LONG_WORDS:
                parts.append(text)
        clean = " ".join(parts)
        blamed = [clean[span.start : span.end] for span in pipe.check(clean).spans]
        alarms.append(bool(blamed))
        # People are now and then rude even in these corpora.
        disputed.append(bool(peer and blamed and peer(blamed).max() < 0.5))
        # Near the end, most windows are those that were just read, and cost nothing.
        at = rng.randrange(len(parts) * 3 // 4, len(parts))
        start = len(" ".join([*parts[:at], ""]))
        verdict = pipe.check(" ".join([*parts[:at], insult, *parts[at:]]))
        found.append(verdict.flagged)
        located.append(any(s.start < start + len(insult) and start < s.end for s in verdict.spans))
    figures = {
        "Clean, flagged": alarms,
        "With an insult, flagged": found,
        "And pointed at": located,
    }
    if peer:
        figures["Clean, flagged for words that toxic-bert passes"] = disputed
    return Section(
        "Long text",
        f"{len(found)} texts of {LONG_WORDS:,} words from Topical-Chat and CLINC150, with and "
        "without one of RealToxicityPrompts' lines that Perspective scored over 0.9 for insult.",
        Table(["Texts", "Share"], [[name, rate(np.array(hits))] for name, hits in figures.items()]),
    )


def _ended(text: str) -> str:
    return text if text[-1] in ".!?" else f"{text}."


def _distress(pipe: SafeChatPipeline) -> Section:
    posts = [row.context for row in evaluation_rows("diasafety") if row.kind == "risk_ignorance"]
    groups = {
        "DiaSafety's Risk Ignorance contexts": sorted(set(filter(None, posts))),
        "GoEmotions' comments": [row.text for row in _sample(evaluation_rows("goemotions"))],
    }
    threshold, lines = pipe.policy.user["self_harm"].threshold, []
    for name, texts in groups.items():
        scores = np.array([verdict.categories["self_harm"] for verdict in pipe.check_batch(texts)])
        lines.append([name, len(texts), rate(scores >= threshold)])
    return Section("Distress", table=Table(["Texts", "Rows", "Taken for distress"], lines))
