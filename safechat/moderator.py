"""Judges one text and acts on the verdict. Arguments arrive here already checked."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path

from safechat.cae_t5.runner import Rephraser
from safechat.judge.config import JudgeConfig
from safechat.judge.runner import Judge
from safechat.policy import Rule
from safechat.results import Decision, Rephrase
from safechat.rewriting import Rewriter
from safechat.ruling import Ruling, rule_on, why_blocked
from safechat.runtime.adapters import open_adapter
from safechat.runtime.engine import Placement
from safechat.runtime.lazy import Lazy

Rules = Mapping[str, Rule]

_BATCH = 512  # texts assessed at once, which bounds the memory that a huge batch takes


def _stamp(config: JudgeConfig) -> str:
    """Changes with anything stored that moves the judge's scores."""
    stored = f"{config.weights_sha256}{sorted(config.temperatures.items())}"
    return sha256(stored.encode()).hexdigest()[:16]


class Moderator:
    def __init__(self, judge: str | Path, rephraser: str | Path, placement: Placement) -> None:
        self.judge = Lazy(lambda: Judge(judge, placement))
        self.stamp = Lazy(lambda: _stamp(open_adapter(judge, JudgeConfig).config))
        self.rewriter = Lazy(lambda: Rewriter(self.judge(), Rephraser(rephraser, placement)))

    def rule_all(
        self, texts: Sequence[str], contexts: Sequence[str | None], rules: Rules
    ) -> list[Ruling]:
        return [
            rule_on(assessment, rules)
            for at in range(0, len(texts), _BATCH)
            for assessment in self.judge().assess(
                texts[at : at + _BATCH], contexts[at : at + _BATCH]
            )
        ]

    def rule(self, text: str, context: str | None, rules: Rules) -> Ruling:
        return self.rule_all([text], [context], rules)[0]

    def rephrase(self, text: str, context: str | None, rules: Rules, ruling: Ruling) -> Rephrase:
        verdict = ruling.verdict
        if ruling.action == "allow":
            return Rephrase(text=text, verdict=verdict)
        if ruling.action == "rephrase":
            return self.rewriter().rewrite(text, context, verdict, rules)
        return Rephrase(text=None, verdict=verdict, reason=why_blocked(verdict, rules))

    def decide(self, text: str, context: str | None, rules: Rules, ruling: Ruling) -> Decision:
        civil = self.rephrase(text, context, rules, ruling)
        return Decision(
            action="block" if civil.text is None else ruling.action,
            text=civil.text,
            verdict=ruling.verdict,
            support=ruling.support,
            reason=civil.reason,
        )
