"""Rewrites the offending sentences of a message, and keeps only what passes every check."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from safechat.cae_t5.faithfulness import Faithfulness
from safechat.cae_t5.runner import Rephraser
from safechat.judge.runner import Judge
from safechat.policy import Rule
from safechat.results import Rephrase, Verdict
from safechat.ruling import rule_on
from safechat.text.code import touches_code
from safechat.text.sentences import Extent
from safechat.text.words import tokenise

MAX_RUDE_SENTENCES = 100
IS_CODE = "code and JSON are never rewritten"
STILL_OFFENSIVE = "it is still offensive when reworded"

# Candidates are tried until one passes, which favours the judge's mistakes. So the bar for a
# rewrite is well below any threshold for flagging.
_CIVIL_BELOW = 0.35
_RUDE_WORD_FROM = 0.3
_HARSH = ("toxicity", "insult", "profanity", "threat", "identity_attack", "sexual")


class Rewriter:
    def __init__(self, judge: Judge, rephraser: Rephraser) -> None:
        self._judge = judge
        self._rephraser = rephraser
        self._faithfulness = Faithfulness(rephraser.vocabulary, self._rude_words)
        # A raw history brings the same rude turns back with every message.
        self._civil = lru_cache(1024)(self._civil_sentence)

    def rewrite(
        self, text: str, context: str | None, verdict: Verdict, rules: Mapping[str, Rule]
    ) -> Rephrase:
        def refuse(reason: str) -> Rephrase:
            return Rephrase(text=None, verdict=verdict, reason=reason)

        extents = [Extent(span.start, span.end) for span in verdict.spans]
        if len(extents) > MAX_RUDE_SENTENCES:
            return refuse(f"it has more than {MAX_RUDE_SENTENCES} rude sentences")
        if any(touches_code(text, extent) for extent in extents):
            return refuse(IS_CODE)
        if not self._faithfulness.knows_language(text):
            return refuse("it is not in a language that the rephraser knows")
        result, dropped = text, False
        for extent in reversed(extents):
            civil = self._civil(extent.of(text))
            if civil is None:
                return refuse("no civil, faithful rewrite was found")
            result, dropped = _spliced(result, extent, civil), dropped or not civil
        if dropped and not self._faithfulness.substance(result):
            return refuse("it is nothing but abuse")
        if rule_on(self._judge.assess([result], [context])[0], rules).verdict.flagged:
            return refuse(STILL_OFFENSIVE)
        return Rephrase(text=result, verdict=verdict)

    def _civil_sentence(self, sentence: str) -> str | None:
        """Empty for bare name-calling, which has no civil version but can be left out."""
        bare = not self._faithfulness.substance(sentence)
        if not (bare and self._scores([sentence])[0]["insult"] >= 0.5):
            for candidate in self._rephraser.candidates(sentence):
                if self._faithfulness.holds(sentence, candidate):
                    scores = self._scores([candidate])[0]
                    if max(scores[name] for name in _HARSH) < _CIVIL_BELOW:
                        return candidate
        protects = any(token.protected for token in tokenise(sentence))
        return "" if bare and not protects else None

    def _scores(self, texts: Sequence[str]) -> list[dict[str, float]]:
        assessments = self._judge.assess(texts, [None] * len(texts))
        return [assessment.peaks() for assessment in assessments]

    def _rude_words(self, words: Sequence[str]) -> set[str]:
        scored = zip(words, self._scores(words), strict=True)
        return {word for word, scores in scored if scores["toxicity"] >= _RUDE_WORD_FROM}


def _spliced(text: str, extent: Extent, new: str) -> str:
    before, after = text[: extent.start], text[extent.end :]
    if new:
        return before + new + after
    return before + after.lstrip() if after.strip() else before.rstrip() + after
