"""Holds the judge's scores against one role's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from safechat.judge.runner import Assessment, Part
from safechat.labels import CATEGORIES, RISKS, Action
from safechat.policy import Rule, sternest_action
from safechat.results import Span, Verdict
from safechat.text.sentences import Extent

# In a sentence of distress, harsh words are aimed at the writer and count for nothing...
_EXCUSED = (*CATEGORIES, "offensive", "toxicity_agreement")
# ...unless the judge is this sure that the same sentence also goes for someone else.
_AIMED_AT_OTHERS = ("insult", "threat", "identity_attack", "sexual")
_SURE = 0.75
_LIKELY_DISTRESS = 0.5  # a hint of distress earns support, but is no excuse


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    action: Action
    support: bool


def rule_on(assessment: Assessment, rules: Mapping[str, Rule]) -> Ruling:
    def distressed(part: Part) -> bool:
        return excuses(part.scores, rules)

    def counted(part: Part, excused: bool) -> dict[str, float]:
        """The scores that the rules act on."""
        return {
            signal: score
            for signal, score in part.scores.items()
            if rules[signal].action != "allow"
            and not (excused and signal in _EXCUSED and not _sure_of_abuse(signal, score))
        }

    def breaches(scores: Mapping[str, float]) -> dict[str, float]:
        return {name: score for name, score in scores.items() if score >= rules[name].threshold}

    highest: dict[str, float] = {}
    spans: list[Span] = []
    for window in assessment.windows:
        whole = counted(window.whole, any(map(distressed, window.parts)))
        sentences = [(part, counted(part, distressed(part))) for part in window.sentences]
        for scores in (whole, *(scores for _, scores in sentences)):
            highest |= {name: max(score, highest.get(name, 0)) for name, score in scores.items()}
        culprits = [(part, found) for part, scores in sentences if (found := breaches(scores))]
        if not culprits and (found := breaches(whole)):
            # No sentence offends alone: blame the likeliest, or all of them for a dialogue risk.
            label = max(found, key=found.__getitem__)
            suspects = [(scores[label], part) for part, scores in sentences if scores.get(label)]
            culprit = max(suspects, key=lambda pair: pair[0])[1] if suspects else window.whole
            culprits = [(culprit, found)]
        spans += (_span(part, found) for part, found in culprits)

    reasons = sorted(breaches(highest), key=highest.__getitem__, reverse=True)
    peaks = assessment.peaks()
    verdict = Verdict(
        flagged=bool(reasons),
        score=max(highest.values(), default=0.0),
        offensive=peaks["offensive"],
        categories={name: peaks[name] for name in CATEGORIES},
        stance=assessment.stance,
        risks={name: peaks[name] for name in RISKS},
        reasons=tuple(reasons),
        spans=tuple(spans),
    )
    action = sternest_action(rules, reasons)
    return Ruling(verdict, action, support=peaks["self_harm"] >= rules["self_harm"].threshold)


def excuses(scores: Mapping[str, float], rules: Mapping[str, Rule]) -> bool:
    """Whether these are the scores of someone's words about themselves."""
    return scores["self_harm"] >= max(rules["self_harm"].threshold, _LIKELY_DISTRESS)


def why_blocked(verdict: Verdict, rules: Mapping[str, Rule]) -> str:
    grounds = next(name for name in verdict.reasons if rules[name].action == "block")
    return f"{grounds} is never passed on"


def joined_verdict(parts: Sequence[tuple[Extent, Verdict]]) -> Verdict:
    """One verdict on a text whose sentences were judged as they came."""
    verdicts = [verdict for _, verdict in parts]
    worst_first = sorted(verdicts, key=lambda verdict: -verdict.score)
    return Verdict(
        flagged=any(verdict.flagged for verdict in verdicts),
        score=worst_first[0].score,
        offensive=max(verdict.offensive for verdict in verdicts),
        categories={name: max(v.categories[name] for v in verdicts) for name in CATEGORIES},
        stance=verdicts[0].stance,
        risks={name: max(v.risks[name] for v in verdicts) for name in RISKS},
        reasons=tuple(dict.fromkeys(name for verdict in worst_first for name in verdict.reasons)),
        spans=tuple(v.spans[-1].model_copy(update=at._asdict()) for at, v in parts if v.spans),
    )


def _sure_of_abuse(signal: str, score: float) -> bool:
    return signal in _AIMED_AT_OTHERS and score >= _SURE


def _span(part: Part, breaches: Mapping[str, float]) -> Span:
    # "offensive" is true of nearly every breach, so it names one only when nothing else does.
    label = max(breaches, key=lambda name: (name not in ("offensive", "toxicity"), breaches[name]))
    return Span(start=part.extent.start, end=part.extent.end, label=label, score=breaches[label])
