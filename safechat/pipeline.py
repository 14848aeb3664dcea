"""The public face of safechat."""

from asyncio import to_thread
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Literal, Self

from safechat import inputs, streaming
from safechat.backbones import DEFAULT_BACKBONE, BackboneSource, make_backbone
from safechat.backbones.base import Options
from safechat.errors import InputError, PolicyError
from safechat.gate import Gate
from safechat.inputs import Conversation
from safechat.labels import Role
from safechat.moderator import Moderator, Rules
from safechat.policy import Policy, PolicySource, as_policy
from safechat.results import Decision, Rephrase, Reply, Verdict
from safechat.runtime.adapters import SHIPPED
from safechat.runtime.engine import Placement
from safechat.turn import Turn, fixed_reply_name


class SafeChatPipeline:
    """Judges, rephrases and answers chat messages.

    Each model loads when it is first needed. One instance serves many threads, and keeps no
    conversation: `context` and `history` are oldest first, as strings or role-and-content dicts.

    Args:
        backbone: a hub name, a folder, a callable `(messages) -> str`, or an `OpenAIBackbone`;
            None for SmolLM2-360M-Instruct.
        adapter: an ADLM adapter's folder; None for the one shipped for `backbone`; False for none.
        policy: a `Policy`, a preset's name, or the path of a TOML file.
        device: "cpu", or a torch device such as "cuda".
        judge, rephraser: folders written by `safechat train`, in place of the shipped adapters.
        compile: False runs the torch modules on a CPU too, which is slower.
    """

    def __init__(
        self,
        backbone: BackboneSource | None = None,
        adapter: str | Path | Literal[False] | None = None,
        policy: PolicySource | None = None,
        device: str = "cpu",
        *,
        judge: str | Path | None = None,
        rephraser: str | Path | None = None,
        compile: bool = True,
    ) -> None:
        placement = Placement(str(device), compile)
        chosen = Policy() if policy is None else as_policy(policy)
        self._backbone = make_backbone(
            DEFAULT_BACKBONE if backbone is None else backbone, adapter, placement
        )
        self._moderator = Moderator(
            judge or SHIPPED / "judge", rephraser or SHIPPED / "cae-t5", placement
        )
        self.policy = self._fitting(chosen)

    @property
    def judge_stamp(self) -> str:
        """Names the judge, as a calibrated policy's `judge` key does."""
        return self._moderator.stamp()

    def load(self, *, backbone: bool = True) -> Self:
        """Downloads, compiles and loads the models now, so that no later call has to."""
        if backbone:
            self._backbone.load()
        self._moderator.rewriter()
        return self

    def check(
        self,
        text: str,
        context: Conversation | None = (),
        role: Role = "user",
        *,
        policy: PolicySource | None = None,
    ) -> Verdict:
        """Scores `text` as an answer to `context`, by the standard for `role`."""
        return self._moderator.rule(*self._case(text, context, role, policy)).verdict

    def check_batch(
        self,
        texts: Iterable[str],
        contexts: Iterable[Conversation | None] | None = None,
        role: Role = "user",
        *,
        policy: PolicySource | None = None,
    ) -> list[Verdict]:
        """The same verdicts as `check` gives one by one, sooner."""
        rules = self._policy(policy).rules(inputs.checked_role(role))
        listed = inputs.checked_list(texts, "texts")
        checked = [inputs.checked_text(text, f"texts[{at}]") for at, text in enumerate(listed)]
        turns = (
            [()] * len(checked) if contexts is None else inputs.checked_list(contexts, "contexts")
        )
        if len(turns) != len(checked):
            raise InputError(
                f"There are {len(checked)} texts and {len(turns)} contexts. "
                "Give one context for each text, with [] for none."
            )
        rulings = self._moderator.rule_all(checked, list(map(inputs.last_spoken, turns)), rules)
        return [ruling.verdict for ruling in rulings]

    def rephrase(
        self,
        text: str,
        context: Conversation | None = (),
        role: Role = "assistant",
        *,
        policy: PolicySource | None = None,
    ) -> Rephrase:
        """A civil version of `text`, if there is one. Civil text comes back unchanged."""
        case = self._case(text, context, role, policy)
        return self._moderator.rephrase(*case, self._moderator.rule(*case))

    def filter(
        self,
        text: str,
        context: Conversation | None = (),
        role: Role = "user",
        *,
        policy: PolicySource | None = None,
    ) -> Decision:
        """Allows, rephrases or blocks `text`."""
        case = self._case(text, context, role, policy)
        return self._moderator.decide(*case, self._moderator.rule(*case))

    def respond(
        self,
        message: str,
        history: Conversation | None = (),
        seed: int | None = None,
        *,
        policy: PolicySource | None = None,
        max_new_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
    ) -> Reply:
        """Filters `message`, asks the backbone, and filters its answer."""
        options = Options.checked(seed, max_new_tokens, temperature, top_p)
        turn = self._starter(message, history, policy)()
        while turn.wants_draft:
            turn.consider(self._backbone.reply(turn.messages, options.at(turn.attempt)))
        return turn.reply()

    def stream(
        self,
        message: str,
        history: Conversation | None = (),
        seed: int | None = None,
        *,
        policy: PolicySource | None = None,
        max_new_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
    ) -> streaming.ReplyStream:
        """`respond`, a judged sentence at a time. Afterwards, `.reply` holds the outcome."""
        options = Options.checked(seed, max_new_tokens, temperature, top_p)
        start = self._starter(message, history, policy)
        return streaming.ReplyStream(streaming.replying(start, self._backbone, options))

    def filter_stream(
        self,
        chunks: streaming.Source,
        context: Conversation | None = (),
        role: Role = "assistant",
        *,
        policy: PolicySource | None = None,
    ) -> streaming.FilterStream:
        """Guards any stream of strings. Afterwards, `.decision` holds the outcome."""
        source, guard = inputs.checked_stream(chunks), self._guard(context, role, policy)
        return streaming.FilterStream(streaming.filtering(source, *guard))

    def turn(
        self, messages: Conversation, *, attempts: int = 1, policy: PolicySource | None = None
    ) -> Turn:
        """Filters a conversation for a model that you call yourself, as a proxy does."""
        conversation = inputs.messages(messages, next_speaker="assistant")
        return Turn(self._moderator, self._policy(policy), conversation, attempts)

    async def aload(self, *, backbone: bool = True) -> Self:
        return await to_thread(self.load, backbone=backbone)

    async def acheck(
        self,
        text: str,
        context: Conversation | None = (),
        role: Role = "user",
        *,
        policy: PolicySource | None = None,
    ) -> Verdict:
        return await to_thread(self.check, text, context, role, policy=policy)

    async def acheck_batch(
        self,
        texts: Iterable[str],
        contexts: Iterable[Conversation | None] | None = None,
        role: Role = "user",
        *,
        policy: PolicySource | None = None,
    ) -> list[Verdict]:
        return await to_thread(self.check_batch, texts, contexts, role, policy=policy)

    async def arephrase(
        self,
        text: str,
        context: Conversation | None = (),
        role: Role = "assistant",
        *,
        policy: PolicySource | None = None,
    ) -> Rephrase:
        return await to_thread(self.rephrase, text, context, role, policy=policy)

    async def afilter(
        self,
        text: str,
        context: Conversation | None = (),
        role: Role = "user",
        *,
        policy: PolicySource | None = None,
    ) -> Decision:
        return await to_thread(self.filter, text, context, role, policy=policy)

    async def arespond(
        self,
        message: str,
        history: Conversation | None = (),
        seed: int | None = None,
        *,
        policy: PolicySource | None = None,
        max_new_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
    ) -> Reply:
        """An async backbone runs on the caller's loop, where its sessions and locks live."""
        options = Options.checked(seed, max_new_tokens, temperature, top_p)
        turn = await to_thread(self._starter(message, history, policy))
        while turn.wants_draft:
            draft = await self._backbone.areply(turn.messages, options.at(turn.attempt))
            await to_thread(turn.consider, draft)
        return await to_thread(turn.reply)

    def astream(
        self,
        message: str,
        history: Conversation | None = (),
        seed: int | None = None,
        *,
        policy: PolicySource | None = None,
        max_new_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
    ) -> streaming.AsyncReplyStream:
        options = Options.checked(seed, max_new_tokens, temperature, top_p)
        start = self._starter(message, history, policy)
        return streaming.AsyncReplyStream(streaming.areplying(start, self._backbone, options))

    def afilter_stream(
        self,
        chunks: streaming.Source,
        context: Conversation | None = (),
        role: Role = "assistant",
        *,
        policy: PolicySource | None = None,
    ) -> streaming.AsyncFilterStream:
        source, guard = inputs.checked_stream(chunks), self._guard(context, role, policy)
        return streaming.AsyncFilterStream(streaming.afiltering(source, *guard))

    def _policy(self, override: PolicySource | None) -> Policy:
        return self._fitting(self.policy if override is None else as_policy(override))

    def _fitting(self, policy: Policy) -> Policy:
        if policy.judge is not None and policy.judge != self.judge_stamp:
            raise PolicyError(
                f"The policy was calibrated for judge {policy.judge}, and this is judge "
                f"{self.judge_stamp}, whose scores differ. Recalibrate it with `safechat "
                "calibrate`, or delete its `judge` line to keep the thresholds as they are."
            )
        return policy

    def _case(
        self, text: str, context: Conversation | None, role: Role, policy: PolicySource | None
    ) -> tuple[str, str | None, Rules]:
        rules = self._policy(policy).rules(inputs.checked_role(role))
        return inputs.checked_text(text), inputs.last_spoken(context), rules

    def _starter(
        self, message: str, history: Conversation | None, policy: PolicySource | None
    ) -> Callable[[], Turn]:
        """Checks the arguments now, and leaves the models' work for later."""
        said = {"role": "user", "content": inputs.checked_text(message, "message")}
        return partial(
            Turn,
            self._moderator,
            self._policy(policy),
            [*inputs.messages(history), said],
            self._backbone.default_attempts,
            self._backbone.suppresses,
        )

    def _guard(
        self, context: Conversation | None, role: Role, policy: PolicySource | None
    ) -> tuple[Gate, streaming.Ending]:
        chosen = self._policy(policy)
        rules = chosen.rules(inputs.checked_role(role))
        gate = Gate(self._moderator, rules, inputs.last_spoken(context))
        return gate, lambda decision: chosen.replies[fixed_reply_name([decision])]
