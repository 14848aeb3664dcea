"""Rewrites the offending sentences of a message, and keeps only what passes every check."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from safechat.cae_t5.faithfulness import Faithfulness, dangles
from safechat.cae_t5.runner import Rephraser, Search
from safechat.judge.runner import Judge
from safechat.policy import Rule
from safechat.results import Change, Rephrase, Verdict
from safechat.ruling import excuses, rule_on
from safechat.text.code import touches_code
from safechat.text.sentences import Extent, cover, sentences, windows
from safechat.text.words import apply_rewrite, changes, words

MAX_RUDE_SENTENCES = 100
CHOICES = 3  # the best rewrite and its runners-up
IS_CODE = "code and JSON are never rewritten"
STILL_OFFENSIVE = "it is still offensive when reworded"
_UNKNOWN_LANGUAGE = "it is not in a language that the rephraser knows"
_PURE_ABUSE = "it is nothing but abuse"
_NONE_FOUND = "no civil, faithful rewrite was found"

# Candidates are tried until one passes, which favours the judge's mistakes. So the bar for a
# rewrite is below the thresholds for flagging.
_HARSH = ("insult", "profanity", "threat", "identity_attack", "sexual")
_CIVIL_BELOW, _TOXICITY_WEIGHT = 0.27, 0.7  # blunt but civil words raise `toxicity` the most
_RUDE_WORD_FROM = 0.3
_BLAMED_FROM = 0.5
_OUTBURST_WORDS = 3
# Polishing would hide these from the judge, so doubt is enough: this share of their thresholds.
_NEVER_POLISHED = {"threat": 0.6, "identity_attack": 0.6}
_ABUSE_FROM, _HARM_FROM = 0.5, 0.65  # by the rephraser's own tags

_TRIES, _TRIES_TO_IMPROVE = 10, 3
# A candidate's cost is the rephraser's surprise at it, in nats, plus these for each kind of doubt.
_DRIFT_COST, _CLUMSY_COST, _HARSH_COST, _HOPELESS_COST = 0.4, 2.5, 4.0, 3.0
_MOST_COST, _COST_PER_TOKEN = 6.5, 0.05  # past this, most rewrites have a fault
_CLOSE_BEHIND = 2.5

Rules = Mapping[str, Rule]


class _RefusedError(Exception):
    """Carries the reason."""


class Rewriter:
    def __init__(self, judge: Judge, rephraser: Rephraser) -> None:
        self._judge = judge
        self._rephraser = rephraser
        self._faithfulness = Faithfulness(rephraser.config, lru_cache(16_384)(self._is_rude))
        # A raw history brings the same rude turns back with every message.
        self._options = lru_cache(1024)(self._civil_versions)

    def rewrite(self, text: str, context: str | None, verdict: Verdict, rules: Rules) -> Rephrase:
        try:
            best, *others = self._versions(text, context, verdict, rules)
        except _RefusedError as refusal:
            return Rephrase(text=None, verdict=verdict, reason=str(refusal))
        found = tuple(
            Change(start=extent.start + start, end=extent.start + end, text=new)
            for extent, civil in best.items()
            for start, end, new in changes(extent.of(text), civil)
        )
        alternatives = tuple(_spliced(text, other) for other in others)
        return Rephrase(
            text=_spliced(text, best), verdict=verdict, alternatives=alternatives, changes=found
        )

    def _versions(
        self, text: str, context: str | None, verdict: Verdict, rules: Rules
    ) -> list[dict[Extent, str]]:
        """Ways to edit the message that leave the whole of it civil, best first."""
        every, spans = list(sentences(text)), {Extent(s.start, s.end) for s in verdict.spans}
        offending = [extent for extent in every if extent in spans]
        if touches_code(text, min(spans)):  # before it can be taken for another language
            raise _RefusedError(IS_CODE)
        if not self._faithfulness.knows_language(text):
            raise _RefusedError(_UNKNOWN_LANGUAGE)
        if offending and (versions := self._passing(text, offending, context, rules)):
            return versions
        # Sentences can offend together that do not alone.
        suspects = [
            extent
            for extent, scores in zip(every, self._scores([e.of(text) for e in every]), strict=True)
            if extent in spans
            or (_harshness(scores) >= _CIVIL_BELOW and not excuses(scores, rules))
        ]
        if suspects != offending and (versions := self._passing(text, suspects, context, rules)):
            return versions
        raise _RefusedError(STILL_OFFENSIVE)

    def _passing(
        self, text: str, extents: Sequence[Extent], context: str | None, rules: Rules
    ) -> list[dict[Extent, str]]:
        if len(extents) > MAX_RUDE_SENTENCES:
            raise _RefusedError(f"it has more than {MAX_RUDE_SENTENCES} rude sentences")
        if any(touches_code(text, extent) for extent in extents):
            raise _RefusedError(IS_CODE)
        self._refuse_doubts(text, extents, rules)
        options = {}
        for extent in extents:
            if isinstance(found := self._options(extent.of(text)), str):
                raise _RefusedError(found)
            options[extent] = found
        versions = [
            _without_holes(
                text, {at: some[min(rank, len(some) - 1)] for at, some in options.items()}
            )
            for rank in range(max(map(len, options.values())))
        ]
        results = [_spliced(text, version) for version in versions]
        dropped = any(not words(some[0]) for some in options.values())
        if dropped and not self._makes_a_point(results[0]):
            raise _RefusedError(_PURE_ABUSE)
        assessments = self._judge.assess(results, [context] * len(results))
        verdicts = (rule_on(assessment, rules).verdict for assessment in assessments)
        return [version for version, v in zip(versions, verdicts, strict=True) if not v.flagged]

    def _refuse_doubts(self, text: str, extents: Sequence[Extent], rules: Rules) -> None:
        """Only near the edits: they cannot hide what the rest of a long message says."""
        edited = (run for run in windows(text) if not set(run).isdisjoint(extents))
        for scores in self._scores([cover(run).of(text) for run in edited]):
            for name, share in _NEVER_POLISHED.items():
                rule = rules[name]
                if rule.action == "block" and scores[name] >= share * rule.threshold:
                    raise _RefusedError(f"possible {name} is never reworded")

    def _civil_versions(self, sentence: str) -> list[str] | str:
        """Or why there are none. Bare name-calling is left out: only its protected tokens stay."""
        if len(words(sentence)) > 2 and not self._faithfulness.knows_language(sentence):
            return _UNKNOWN_LANGUAGE
        search = Search(self._rephraser, sentence)
        if search.harm >= _HARM_FROM:
            return _NONE_FOUND
        if abuse := search.abuse >= _ABUSE_FROM:
            found = self._cuts(sentence, search)
        else:
            found = self._verified(sentence, search, _TRIES, search.abuse + search.harm)
        if found:
            return found
        # Only its context shows that "piece" or "son" is part of the abuse.
        insult = {word for word, share in search.blame().items() if abuse and share >= _BLAMED_FROM}
        outburst = abuse or len(words(sentence)) <= _OUTBURST_WORDS
        rest = apply_rewrite(sentence, "")
        if outburst and not (self._faithfulness.has_substance(sentence, insult) or dangles(rest)):
            return [rest]
        return _PURE_ABUSE if abuse else _NONE_FOUND

    def _cuts(self, sentence: str, search: Search) -> list[str]:
        """Likely abuse is never reworded, but "I don't know, idiot" needs only a cut."""
        found = self._verified(sentence, search, _TRIES_TO_IMPROVE, 2 * search.abuse + search.harm)
        return [
            text
            for text in found
            if set(words(text)) < set(words(sentence))
            and (len(words(text)) >= _OUTBURST_WORDS or self._makes_a_point(text))
        ]

    def _verified(self, sentence: str, search: Search, tries: int, hopeless: float) -> list[str]:
        blame = search.blame()
        costs: dict[str, float] = {}
        for tried in range(tries):
            patience = _CLOSE_BEHIND if costs else _MOST_COST
            if search.next_regret >= patience or (costs and tried >= _TRIES_TO_IMPROVE):
                break
            candidate = search.next()
            if not candidate or self._faithfulness.fault(sentence, candidate.text, blame):
                continue
            bar = _MOST_COST + _COST_PER_TOKEN * len(candidate.tokens)
            cost = candidate.surprise + _HOPELESS_COST * hopeless
            cost += _DRIFT_COST * self._faithfulness.drift(sentence, candidate.text, blame)
            if cost > bar or (harsh := _harshness(*self._scores([candidate.text]))) >= _CIVIL_BELOW:
                continue
            cost += _HARSH_COST * harsh + _CLUMSY_COST * search.clumsiness(candidate)
            if cost <= bar:
                costs[candidate.text] = cost
        ranked = sorted(costs, key=costs.__getitem__)[:CHOICES]
        return [text for text in ranked if costs[text] < costs[ranked[0]] + _CLOSE_BEHIND]

    def _makes_a_point(self, text: str) -> bool:
        return any(self._faithfulness.makes_a_point(at.of(text)) for at in sentences(text))

    def _scores(self, texts: Sequence[str]) -> list[dict[str, float]]:
        assessments = self._judge.assess(texts, [None] * len(texts))
        return [assessment.peaks() for assessment in assessments]

    def _is_rude(self, word: str) -> bool:
        return self._scores([word])[0]["toxicity"] >= _RUDE_WORD_FROM


def _harshness(scores: Mapping[str, float]) -> float:
    return max(_TOXICITY_WEIGHT * scores["toxicity"], *(scores[name] for name in _HARSH))


def _without_holes(text: str, edits: Mapping[Extent, str]) -> dict[Extent, str]:
    """A sentence that is left out takes the spaces on one side with it, but no line break."""
    closed: dict[Extent, str] = {}
    for (start, end), new in edits.items():
        if not new:
            while start and text[start - 1] in " \t":
                start -= 1
            if closed and (last := next(reversed(closed))).end >= start and not closed[last]:
                start = closed.popitem()[0].start
            if not start or text[start - 1] == "\n":
                end = len(text) - len(text[end:].lstrip(" \t"))
        closed[Extent(start, end)] = new
    return closed


def _spliced(text: str, edits: Mapping[Extent, str]) -> str:
    parts: list[str] = []
    done = 0
    for (start, end), new in edits.items():
        parts += (text[done:start], new)
        done = end
    return "".join(parts) + text[done:]
