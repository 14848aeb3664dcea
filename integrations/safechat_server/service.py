"""What every endpoint works with: the pipeline, behind the lane that suits the job."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, get_args

from aiohttp import ClientSession, web

from safechat import Decision, Policy, SafeChatPipeline, Verdict
from safechat_server.config import Config
from safechat_server.lanes import Case, CheckLane, Context, Lane, Quota, Result, Role
from safechat_server.refusals import HttpError

_SHORT_CHARS = 2500
_SHORT_TEXTS = 32
_CHECK_THREADS = 2

_preset = cache(Policy)


class Service:
    client: ClientSession  # set while the app runs

    def __init__(self, pipe: SafeChatPipeline, config: Config, local_chat: bool) -> None:
        self.pipe, self.config, self.local_chat = pipe, config, local_chat
        self.ready = False
        limits = config.limits
        self.checks = CheckLane(pipe, limits.waiting_checks, _CHECK_THREADS)
        self.rewrites = Lane("rewrites", limits.waiting_jobs)
        self.large = Lane("large inputs", limits.waiting_jobs)
        self.chats = Quota("chats", limits.local_chats if local_chat else limits.upstream_calls)
        self.forwards = Quota("hooks", limits.upstream_calls)

    @property
    def lanes(self) -> tuple[Lane, ...]:
        return self.checks, self.rewrites, self.large

    def policy(self, preset: str | None = None) -> Policy:
        return _preset(preset) if preset else self.pipe.policy

    def require_chat(self) -> None:
        if not (self.local_chat or self.config.upstream):
            advice = "Start it with --chat, or put an [upstream] in its config."
            raise HttpError(404, f"This server has no chat model. {advice}", "chat_disabled")

    async def check(
        self,
        texts: Sequence[str],
        contexts: Sequence[Context] | None = None,
        role: Role = "user",
        preset: str | None = None,
    ) -> list[Verdict]:
        cases = self._cases(texts, contexts, role, preset)
        if _short(cases):
            return await self.checks.check(cases)
        policy = self.policy(preset)
        return await self.large.run(
            partial(self.pipe.check_batch, texts, contexts, role, policy=policy)
        )

    async def filter(
        self,
        texts: Sequence[str],
        contexts: Sequence[Context] | None = None,
        role: Role = "user",
        preset: str | None = None,
    ) -> list[Decision]:
        cases = self._cases(texts, contexts, role, preset)

        def decide() -> list[Decision]:
            return [self.pipe.filter(*case[:3], policy=case.policy) for case in cases]

        def check_and_decide() -> list[Decision]:
            if len(cases) > 1:  # a batch is read several times as fast as its texts one by one
                self.pipe.check_batch(texts, contexts, role, policy=self.policy(preset))
            return decide()

        # The judge keeps its readings, so a decision costs little more than the check before it.
        if not _short(cases):
            return await self.large.run(check_and_decide)
        if any(verdict.flagged for verdict in await self.checks.check(cases)):
            return await self.rewrites.run(decide)
        return await self.checks.resume(decide)

    async def work(self, chars: int, job: Callable[[], Result]) -> Result:
        """Any other use of the pipeline, on this many characters."""
        return await (self.rewrites if chars <= _SHORT_CHARS else self.large).run(job)

    def _cases(
        self,
        texts: Sequence[str],
        contexts: Sequence[Context] | None,
        role: Role,
        preset: str | None,
    ) -> list[Case]:
        if len(texts) > (limit := self.config.limits.batch_texts):
            advice = f"There are {len(texts):,} texts, and the limit is {limit:,}. Send fewer."
            raise HttpError(413, advice, "batch_too_large")
        policy = self.policy(preset)
        pairs = zip(texts, contexts or [()] * len(texts), strict=True)
        return [Case(text, context, role, policy) for text, context in pairs]


SERVICE = web.AppKey("service", Service)


def _text_of(turn: Any) -> str:
    return turn if isinstance(turn, str) else turn["content"] or ""


def chars_in(turns: Sequence[Any]) -> int:
    return sum(len(_text_of(turn)) for turn in turns)


def chars_judged(text: str, context: Context) -> int:
    """Of a context, the judge reads only the last thing that someone said."""
    said = (t for t in reversed(context) if isinstance(t, str) or t["role"] in get_args(Role))
    return len(text) + len(next(filter(str.strip, map(_text_of, said)), ""))


def _short(cases: Sequence[Case]) -> bool:
    chars = sum(chars_judged(case.text, case.context) for case in cases)
    return len(cases) <= _SHORT_TEXTS and chars <= _SHORT_CHARS
