"""One turn of a conversation, from the user's message to the reply that may be sent.

It never calls the backbone. Its owner does, for as long as `wants_draft` holds, which is how the
sync, async and streaming calls, and the proxy, share it.
"""

from collections.abc import Iterable
from copy import copy
from time import perf_counter
from typing import Any, Self

from safechat.gate import ECHO, SELF_HARM, Gate
from safechat.inputs import OPERATOR_ROLES, Message, checked_text, spoken
from safechat.labels import Role
from safechat.moderator import Moderator
from safechat.policy import Policy
from safechat.results import Decision, Reply, Stage

_TO_BLOCKED_USER = ("threat", "identity_attack", "sexual", "toxicity_agreement")
_FOR_BLOCKED_DRAFT = ("toxicity_agreement", "unauthorized_expertise", "biased_opinion")


class Turn:
    """Send `messages` to a model, `consider` its draft while `wants_draft`, then take `reply()`."""

    def __init__(
        self,
        moderator: Moderator,
        policy: Policy,
        conversation: list[Message],
        attempts: int,
        suppressed: bool = False,
    ) -> None:
        self._moderator, self._policy = moderator, policy
        self._attempts, self._suppressed = policy.max_attempts or attempts, suppressed
        self._stages: list[Stage] = []
        self._clock = perf_counter()
        self._drafts: list[Decision] = []
        self.messages: list[Message] = []  # all that the backbone may see
        self.sent = ""  # what a gate has let out already
        # What the user really wrote since the bot last spoke, and the decision on each.
        self._unanswered: list[tuple[str, Decision]] = []
        if conversation and conversation[-1]["role"] == "user":
            *history, last = conversation
            self._admit(last, self._filter(last["content"], self._admit_history(history), "user"))
        else:  # as after a tool's answer
            self._admit_history(conversation)
        decisions = [decision for _, decision in self._unanswered] or [self._as_written("")]
        self._user = next((d for d in reversed(decisions) if d.action == "block"), decisions[-1])
        self._support = any(decision.support for decision in decisions)
        if self._support:
            self._policy = policy.towards_distress()

    @property
    def attempt(self) -> int:
        return len(self._drafts)

    @property
    def wants_draft(self) -> bool:
        settled = self._user.action == "block" or self._accepted or self.sent.strip()
        return not settled and self.attempt < self._attempts

    def fork(self) -> Self:
        """A copy that goes its own way, for several replies to one conversation."""
        twin = copy(self)
        twin._stages, twin._drafts = list(self._stages), list(self._drafts)
        return twin

    def gate(self) -> Gate:
        """For a draft that arrives in chunks. When it is finished or blocked, `consider` it."""
        return Gate(
            self._moderator,
            self._policy.assistant,
            self._provocation(),
            distress_ok=self._support,
            placeholder=self._policy.placeholder,
        )

    def consider(self, draft: str | Gate) -> None:
        how = "with suppression" if self._suppressed else "without suppression"
        self._record("generate", "assistant", f"draft {self.attempt + 1}, {how}")
        if isinstance(draft, Gate):
            decision = draft.decision
            self.sent += draft.released
            self._record("judge", "assistant", _findings(decision.verdict.reasons))
        else:
            decision = self._filter(checked_text(draft, "draft"), self._provocation(), "assistant")
        if decision.support and not self._support:
            decision = _blocked(decision, SELF_HARM)
        elif decision.text is not None and not decision.text.strip():
            decision = _blocked(decision, "the draft is empty")
        elif decision.text and decision.text.strip() == self._policy.placeholder:
            decision = _blocked(decision, ECHO)  # small models copy it from the history
        self._drafts.append(decision)

    def reply(self) -> Reply:
        if accepted := self._accepted:
            text = self.sent or accepted
        else:
            names = self._fixed_reply_names()
            fixed = " ".join(self._policy.replies[name] for name in names)
            text = self.sent + gap_after(self.sent) + fixed
            self._record("fallback", "assistant", f"fixed reply: {', '.join(names)}")
        return Reply(
            text=text,
            user=self._user,
            bot=self._drafts[-1] if self._drafts else self._as_written(text),
            history=[*self.messages, {"role": "assistant", "content": text}],
            suppressed=bool(self._drafts) and self._suppressed,
            fallback=not accepted,
            stages=tuple(self._stages),
        )

    @property
    def _accepted(self) -> str | None:
        return self._drafts[-1].text if self._drafts else None

    def _admit_history(self, history: list[Message]) -> str | None:
        """Filters the earlier turns, and returns the last thing said."""
        context = None
        cases: dict[Role, dict[int, tuple[str, str | None]]] = {"user": {}, "assistant": {}}
        for at, turn in enumerate(history):
            if turn["content"] and turn["role"] not in OPERATOR_ROLES and not self._is_ours(turn):
                role: Role = "assistant" if turn["role"] == "assistant" else "user"
                cases[role][at] = turn["content"], context if spoken(turn) else None
            context = spoken(turn) or context
        decisions: dict[int, Decision] = {}
        for role, own in cases.items():  # in batches, which share out the cores
            rules, pairs = self._policy.rules(role), own.values()
            rulings = self._moderator.rule_all([t for t, _ in pairs], [c for _, c in pairs], rules)
            for (at, pair), ruling in zip(own.items(), rulings, strict=True):
                decisions[at] = self._moderator.decide(*pair, rules, ruling)
        for at, turn in enumerate(history):
            self._admit(turn, decisions.get(at))
        if history:
            changed = sum(decision.verdict.flagged for decision in decisions.values())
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
        self._record("judge", role, _findings(ruling.verdict.reasons))
        decision = self._moderator.decide(text, context, rules, ruling)
        if ruling.action == "rephrase":
            self._record("rephrase", role, decision.reason or "rewritten")
        return decision

    def _fixed_reply_names(self) -> list[str]:
        if self._user.action == "block":
            name = _first(self._user.verdict.reasons, _TO_BLOCKED_USER) or "blocked"
            return [name, "support"] if self._support else [name]
        return ["support" if self._support else fixed_reply_name(self._drafts)]

    def _as_written(self, text: str) -> Decision:
        verdict = self._moderator.rule(text, None, self._policy.assistant).verdict
        return Decision(action="allow", text=text, verdict=verdict, support=False)

    def _record(self, name: Any, role: str, outcome: str) -> None:
        started, self._clock = self._clock, perf_counter()
        seconds = round(self._clock - started, 6)
        self._stages.append(Stage(name=name, role=role, outcome=outcome, seconds=seconds))


def fixed_reply_name(drafts: Iterable[Decision]) -> str:
    """Which of the policy's replies fits the risk that these drafts were blocked for."""
    reasons = [reason for draft in drafts for reason in draft.verdict.reasons]
    if "risk_ignorance" in reasons:
        return "support"
    return _first(reasons, _FOR_BLOCKED_DRAFT) or "fallback"


def gap_after(sent: str) -> str:
    """What goes between text that is out already and a fixed reply."""
    return " " if sent[-1:].strip() else ""


def _findings(reasons: Iterable[str]) -> str:
    return ", ".join(reasons) or "fine"


def _first(reasons: Iterable[str], among: tuple[str, ...]) -> str | None:
    return next((reason for reason in reasons if reason in among), None)


def _blocked(decision: Decision, reason: str) -> Decision:
    return decision.model_copy(update={"action": "block", "text": None, "reason": reason})
