"""Guards an upstream chat model: civil messages go up, and only judged text comes down."""

from asyncio import to_thread
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from safechat import OpenAIBackbone, Turn
from safechat_server.messages import ChatRequest, Delta
from safechat_server.service import Service, chars_in
from safechat_server.upstream import Choice, completions, failure

_NEVER_RETURNED = {"logprobs", "top_logprobs", "audio"}
_CALLS = {"tool_calls", "function_call"}


class _Attempt:
    """One draft for one choice. Its tool calls wait until its text has passed."""

    def __init__(self, index: int, turn: Turn, streaming: bool) -> None:
        self.index, self.turn, self.ended = index, turn, False
        self._gate = turn.gate() if streaming else None
        self._field, self._calls = "content", list[dict[str, Any]]()

    def take(self, choice: Choice) -> list[Delta]:
        if self.ended:
            return []
        draft = choice.draft
        if draft.refusal:
            self._field = "refusal"
        if calls := {name: value for name, value in draft if name in _CALLS and value}:
            self._calls.append(calls)
        text = (draft.content or "") + (draft.refusal or "")
        if not self._gate:
            return self._end(text, choice.finish_reason)
        passed = self._gate.feed(text) + (self._gate.finish() if choice.finish_reason else "")
        deltas = [Delta(self.index, {self._field: passed})] if passed else []
        if choice.finish_reason or self._gate.blocked:
            deltas += self._end(self._gate.released, choice.finish_reason)
        return deltas

    def _end(self, text: str, finish_reason: str | None) -> list[Delta]:
        self.ended = True
        calls = [Delta(self.index, fields) for fields in self._calls]
        calls.append(Delta(self.index, {}, finish_reason or "stop"))
        # A tool call needs no words, and a reasoning model may spend every token before any.
        wordless = self._calls or finish_reason in ("length", "content_filter")
        if wordless and not text.strip() and not (self._gate and self._gate.blocked):
            return calls
        self.turn.consider(self._gate or text)
        return [] if self.turn.wants_draft else _ending(self.index, self.turn, self._field, calls)


def _ending(index: int, turn: Turn, field: str, unless_blocked: list[Delta]) -> list[Delta]:
    reply = turn.reply()
    unsent = reply.text.removeprefix(turn.sent)
    if reply.fallback:
        return [Delta(index, {"content": unsent}), Delta(index, {}, "content_filter")]
    return [Delta(index, {field: unsent}), *unless_blocked] if unsent else unless_blocked


async def proxied(
    service: Service, body: ChatRequest, usage: dict[str, Any]
) -> AsyncGenerator[Delta, None]:
    """Adds what every attempt cost to `usage`."""
    assert service.config.upstream
    flat = [message.flat() for message in body.messages]
    first = await service.work(
        chars_in(flat), lambda: service.pipe.turn(flat, attempts=OpenAIBackbone.default_attempts)
    )
    turns = {index: first.fork() for index in range(body.n or 1)}
    if not first.wants_draft:
        for index, turn in turns.items():
            for delta in await to_thread(_ending, index, turn, "content", []):
                yield delta
        return
    civil = zip(body.messages, first.messages, strict=True)
    request = body.model_dump(exclude_unset=True, exclude=_NEVER_RETURNED)
    request["messages"] = [message.saying(judged["content"]) for message, judged in civil]
    while turns:
        attempts = [_Attempt(index, turn, bool(body.stream)) for index, turn in turns.items()]
        if body.n:
            request["n"] = len(attempts)
        source = completions(service.client, service.config.upstream, request)
        async with aclosing(_guarded(source, attempts, usage)) as deltas:
            async for delta in deltas:
                if delta.finish_reason:
                    del turns[delta.choice]
                yield delta
        if body.seed is not None:  # or the next attempt would bring the same draft
            request["seed"] += 1


async def _guarded(
    source: AsyncGenerator[Any, None], attempts: list[_Attempt], usage: dict[str, Any]
) -> AsyncGenerator[Delta, None]:
    latest: dict[str, Any] = {}
    async with aclosing(source):
        async for completion in source:
            latest = completion.usage or latest
            for choice in completion.choices:
                if not 0 <= choice.index < len(attempts):
                    raise failure("sent a choice that was not asked for")
                for delta in await to_thread(attempts[choice.index].take, choice):
                    yield delta
            cut_short = any(not choice.finish_reason for choice in completion.choices)
            if cut_short and all(attempt.ended for attempt in attempts):
                break  # every choice is blocked, so stop paying for more
    if not all(attempt.ended for attempt in attempts):
        raise failure("stopped before its reply was complete")
    _add(latest, usage)


def _add(counts: dict[str, Any], total: dict[str, Any]) -> None:
    for name, count in counts.items():
        if isinstance(count, dict):
            _add(count, total.setdefault(name, {}))
        elif isinstance(count, int | float):
            total[name] = total.get(name, 0) + count
