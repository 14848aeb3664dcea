"""The work that is done on each batch of an archive, here or on a cluster's worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from safechat.inputs import SPEAKER_ROLES, checked_role
from safechat.labels import SIGNALS
from safechat.pipeline import SafeChatPipeline
from safechat.policy import Policy, sternest_action
from safechat.results import Verdict

# The columns that a scan adds, in order.
FINDINGS: dict[str, type] = {
    "flagged": bool,
    "action": str,
    "reasons": str,
    "score": float,
    **dict.fromkeys(SIGNALS, float),
    "stance": str,
    "rewrite": str,
    "error": str,
}

Case = tuple[str, str | None, str | None]  # text, context, and role; no role if it is not judged
Finding = dict[str, Any]


@dataclass(frozen=True)
class Task:
    """All that decides the findings. It is plain data, so that it can be sent to a worker."""

    policy: str  # as JSON, stamped with the judge, so that a worker with another judge refuses
    judge: str | None = None
    rephraser: str | None = None
    rephrase: bool = False
    device: str = "cpu"


def judge_batch(task: Task, cases: Sequence[Case]) -> list[Finding]:
    pipe = pipeline(task)
    findings: list[Finding] = [{} for _ in cases]
    for role in map(checked_role, SPEAKER_ROLES):
        chosen = [index for index, case in enumerate(cases) if case[2] == role]
        texts = [cases[index][0] for index in chosen]
        contexts = [[turn] if (turn := cases[index][1]) else [] for index in chosen]
        verdicts = pipe.check_batch(texts, contexts, role)
        for index, text, context, verdict in zip(chosen, texts, contexts, verdicts, strict=True):
            action = sternest_action(pipe.policy.rules(role), verdict.reasons)
            findings[index] = _scores(verdict) | {"action": action}
            if task.rephrase and action == "rephrase":
                decision = pipe.filter(text, context, role)
                findings[index] |= {"action": decision.action, "rewrite": decision.text}
    return findings


@lru_cache(1)
def pipeline(task: Task) -> SafeChatPipeline:
    policy = Policy.model_validate_json(task.policy)
    return SafeChatPipeline(
        policy=policy, device=task.device, judge=task.judge, rephraser=task.rephraser
    )


def _scores(verdict: Verdict) -> Finding:
    return {
        "flagged": verdict.flagged,
        "reasons": " ".join(verdict.reasons),
        "score": verdict.score,
        "offensive": verdict.offensive,
        **verdict.categories,
        **verdict.risks,
        "stance": verdict.stance,
    }
