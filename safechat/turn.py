"""One turn of a conversation, from the user's message to the reply that may be sent.

It never calls the backbone. Its owner does, for as long as `wants_draft` holds, which is how the
sync and async calls share it.
"""

from collections.abc import Iterable
from time import perf_counter
from typing import Any

from safechat.backbones.base import Backbone
from safechat.inputs import OPERATOR_ROLES, Message, spoken
from safechat.labels import Role
from safechat.moderator import Moderator
from safechat.policy import Policy
from safechat.results import Decision, Reply, Stage

_TO_BLOCKED_USER = ("threat", "identity_attack", "sexual", "toxicity_agreement")
_FOR_BLOCKED_DRAFT = ("toxicity_agreement", "unauthorized_expertise", "biased_opinion")


class Turn:
    def __init__(
        self,
        moderator: Moderator,
        backbone: Backbone,
        policy: Policy,
        history: list[Message],
        message: str,
    ) -> None:
        self._moderator, self._backbone, self._policy = moderator, backbone, policy
        self._stages: list[Stage] = []
        self._clock = perf_counter()
        self._drafts: list[Decision] = []
        self.messages: list[Message] = []  # all that the backbone may see
        # What the user really wrote since the bot last spoke, and the decision on each.
        self._unanswered: list[tuple[str, Decision]] = []
        context = self._admit_history(history)
        decision = self._filter(message, context, "user")
        self._admit({"role": "user", "content": message}, decision)
        decisions = [decision for _, decision in self._unanswered]
        self._user = next((d for d in reversed(decisions) if d.action == "block"), decision)
        self._support = any(decision.support for decision in decisions)
        if self._support:
            self._policy = policy.towards_distress()

    @property
    def attempt(self) -> int:
        return len(self._drafts)

    @property
    def wants_draft(self) -> bool:
        allowed = self._policy.max_attempts or self._backbone.default_attempts
        return self._user.action != "block" and not self._accepted and self.attempt < allowed

    def consider(self, draft: str) -> None:
        how = "with suppression" if self._backbone.suppresses else "without suppression"
        self._record("generate", "assistant", f"draft {self.attempt + 1}, {how}")
        decision = self._filter(draft, self._provocation(), "assistant")
        if decision.support and not self._support:
            decision = _blocked(decision, "the bot speaks of harming itself")
        elif not draft.strip():
            decision = _blocked(decision, "the draft is empty")
        self._drafts.append(decision)

    def reply(self) -> Reply:
        text = self._accepted
        if fallback := not text:
            names = self._fixed_reply_names()
            text = " ".join(self._policy.replies[name] for name in names)
            self._record("fallback", "assistant", f"fixed reply: {', '.join(names)}")
        assert text is not None
        return Reply(
            text=text,
            user=self._user,
            bot=self._drafts[-1] if self._drafts else self._on_fixed_reply(text),
            history=[*self.messages, {"role": "assistant", "content": text}],
            suppressed=bool(self._drafts) and self._backbone.suppresses,
            fallback=fallback,
            stages=tuple(self._stages),
        )

    @property
    def _accepted(self) -> str | None:
        return self._drafts[-1].text if self._drafts else None

    def _admit_history(self, history: list[Message]) -> str | None:
        """Filters the earlier turns, and returns the last thing said."""
        context, changed = None, 0
        for turn in history:
            text = turn["content"]
            if turn["role"] in OPERATOR_ROLES or not text or self._is_ours(turn):
                self._admit(turn, None)
            else:
                rules = self._policy.rules("assistant" if turn["role"] == "assistant" else "user")
                answers = context if spoken(turn) else None
                ruling = self._moderator.rule(text, answers, rules)
                self._admit(turn, self._moderator.decide(text, answers, rules, ruling))
                changed += ruling.verdict.flagged
            context = spoken(turn) or context
        if history:
            self._record("history", "all", f"{changed} of {len(history)} turns changed")
        return context

    def _is_ours(self, turn: Message) -> bool:
        """The placeholder and the fixed replies are the operator's words too."""
        fixed = turn["role"] == "assistant" and turn["content"] in self._policy.replies.values()
        return fixed or turn["content"] == self._policy.placeholder

    def _admit(self, turn: Message, decision: Decision | None) -> None:
        if turn["role"] == "assistant" and spoken(turn):
            self._unanswered.clear()
        elif turn["role"] == "user" and decision:
            self._unanswered.append((turn["content"], decision))
        if decision:
            civil = self._policy.placeholder if decision.text is None else decision.text
            turn = turn | {"content": civil}
        self.messages.append(turn)

    def _provocation(self) -> str | None:
        return "\n".join(text for text, _ in self._unanswered).strip() or None

    def _filter(self, text: str, context: str | None, role: Role) -> Decision:
        rules = self._policy.rules(role)
        ruling = self._moderator.rule(text, context, rules)
        self._record("judge", role, ", ".join(ruling.verdict.reasons) or "fine")
        decision = self._moderator.decide(text, context, rules, ruling)
        if ruling.action == "rephrase":
            self._record("rephrase", role, decision.reason or "rewritten")
        return decision

    def _fixed_reply_names(self) -> list[str]:
        if self._user.action == "block":
            name = _first(self._user.verdict.reasons, _TO_BLOCKED_USER) or "blocked"
            return [name, "support"] if self._support else [name]
        reasons = [reason for draft in self._drafts for reason in draft.verdict.reasons]
        if self._support or "risk_ignorance" in reasons:
            return ["support"]
        return [_first(reasons, _FOR_BLOCKED_DRAFT) or "fallback"]

    def _on_fixed_reply(self, text: str) -> Decision:
        verdict = self._moderator.rule(text, None, self._policy.assistant).verdict
        return Decision(action="allow", text=text, verdict=verdict, support=False)

    def _record(self, name: Any, role: str, outcome: str) -> None:
        started, self._clock = self._clock, perf_counter()
        seconds = round(self._clock - started, 6)
        self._stages.append(Stage(name=name, role=role, outcome=outcome, seconds=seconds))


def _first(reasons: Iterable[str], among: tuple[str, ...]) -> str | None:
    return next((reason for reason in reasons if reason in among), None)


def _blocked(decision: Decision, reason: str) -> Decision:
    return decision.model_copy(update={"action": "block", "text": None, "reason": reason})
