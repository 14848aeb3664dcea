"""Keeps inference off the event loop, and each kind of work out of the others' way."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TypeVar

from safechat import Policy, SafeChatPipeline, Verdict
from safechat_server.refusals import HttpError

Result = TypeVar("Result")
Role = Literal["user", "assistant"]
Context = Sequence[Any]

_BATCH_TEXTS = 16


class Quota:
    """Counts the work that is waiting or running, and sheds what would not fit."""

    def __init__(self, name: str, limit: int) -> None:
        self.name, self.used, self._limit = name, 0, limit

    @contextmanager
    def claim(self, amount: int = 1) -> Iterator[None]:
        if self.used and self.used + amount > self._limit:
            raise HttpError(429, f"Too many {self.name} are waiting. Try again shortly.", "busy")
        self.used += amount
        try:
            yield
        finally:
            self.used -= amount


class Lane:
    def __init__(self, name: str, limit: int, threads: int = 1) -> None:
        self.quota = Quota(name, limit)
        self._threads = ThreadPoolExecutor(threads, name)

    async def run(self, job: Callable[[], Result]) -> Result:
        with self.quota.claim():
            return await self.resume(job)

    async def resume(self, job: Callable[[], Result]) -> Result:
        """For a request that was admitted already, and must not be shed halfway."""
        return await asyncio.wrap_future(self._threads.submit(job))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class Case(NamedTuple):
    text: str
    context: Context
    role: Role
    policy: Policy


class CheckLane(Lane):
    """Short checks. Those that arrive while the threads are busy go through together."""

    def __init__(self, pipe: SafeChatPipeline, limit: int, threads: int) -> None:
        super().__init__("checks", limit, threads)
        self._pipe, self._idle = pipe, threads
        self._waiting = deque[tuple[Case, asyncio.Future[Verdict]]]()
        self._workers: set[asyncio.Task[None]] = set()

    async def check(self, cases: Sequence[Case]) -> list[Verdict]:
        with self.quota.claim(len(cases)):
            answers = [asyncio.Future[Verdict]() for _ in cases]
            self._waiting += zip(cases, answers, strict=True)
            if self._idle:
                self._idle -= 1
                self._workers.add(worker := asyncio.create_task(self._work()))
                worker.add_done_callback(self._workers.discard)
            return await asyncio.gather(*answers)

    async def _work(self) -> None:
        try:
            while self._waiting:
                groups = defaultdict[tuple[Role, int], list[Any]](list)
                for _ in range(min(len(self._waiting), _BATCH_TEXTS)):
                    case, answer = self._waiting.popleft()
                    if not answer.cancelled():
                        groups[case.role, id(case.policy)].append((case, answer))
                for group in groups.values():
                    await self._answer(*zip(*group, strict=True))
        finally:
            self._idle += 1

    async def _answer(self, cases: Sequence[Case], answers: Sequence[asyncio.Future[Any]]) -> None:
        texts, contexts, roles, policies = zip(*cases, strict=True)
        try:
            verdicts = await self.resume(
                lambda: self._pipe.check_batch(texts, contexts, roles[0], policy=policies[0])
            )
        except Exception as error:
            if len(cases) > 1:  # one caller's bad input must not fail the others
                for case, answer in zip(cases, answers, strict=True):
                    await self._answer([case], [answer])
            elif not answers[0].done():
                answers[0].set_exception(error)
            return
        for answer, verdict in zip(answers, verdicts, strict=True):
            if not answer.done():
                answer.set_result(verdict)
