"""The `guard` decorator: one guarded turn around each call of a bot's own function."""

import inspect
from asyncio import to_thread
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing
from functools import cache, partial, wraps
from typing import Any, TypeVar, overload

from safechat import streaming
from safechat.backbones.base import Options
from safechat.backbones.function import FunctionBackbone
from safechat.errors import InputTypeError
from safechat.inputs import Message
from safechat.pipeline import SafeChatPipeline
from safechat.policy import PolicySource, as_policy
from safechat.turn import Turn

Function = TypeVar("Function", bound=Callable[..., Any])

_shared_pipeline = cache(SafeChatPipeline)


@overload
def guard(
    function: Function, /, *, pipe: SafeChatPipeline | None = ..., policy: PolicySource | None = ...
) -> Function: ...
@overload
def guard(
    *, pipe: SafeChatPipeline | None = ..., policy: PolicySource | None = ...
) -> Callable[[Function], Function]: ...
def guard(
    function: Any = None,
    /,
    *,
    pipe: SafeChatPipeline | None = None,
    policy: PolicySource | None = None,
) -> Any:
    """Gives `reply(messages)` only civil messages, and its caller only judged text.

    The function may be sync or async, and may return its text or yield it. It is called at most
    once for each call, unless the policy sets `max_attempts`.

    Args:
        pipe: whose models and policy to use; None for one that all guarded functions share.
        policy: in place of the pipeline's.
    """
    if function is None:
        return partial(guard, pipe=pipe, policy=policy)
    if not callable(function):
        raise InputTypeError("guard takes a function. Give a policy by name: guard(policy=...).")
    chosen = None if policy is None else as_policy(policy)
    signature = inspect.signature(function)
    name = _parameter_for_messages(signature)

    def prepare(args: Any, kwargs: Any) -> tuple[Callable[[], Turn], FunctionBackbone]:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()

        def answer(civil: list[Message]) -> Any:
            call.arguments[name] = civil
            return function(*call.args, **call.kwargs)

        start = partial((pipe or _shared_pipeline()).turn, call.arguments[name], policy=chosen)
        return start, FunctionBackbone(answer)

    def whole(*args: Any, **kwargs: Any) -> str:
        start, backbone = prepare(args, kwargs)
        turn = start()
        while turn.wants_draft:
            turn.consider(backbone.reply(turn.messages, Options()))
        return turn.reply().text

    async def awhole(*args: Any, **kwargs: Any) -> str:
        start, backbone = prepare(args, kwargs)
        turn = await to_thread(start)
        while turn.wants_draft:
            await to_thread(turn.consider, await backbone.areply(turn.messages, Options()))
        return (await to_thread(turn.reply)).text

    def streamed(*args: Any, **kwargs: Any) -> Iterator[str]:
        items = streaming.replying(*prepare(args, kwargs), Options())
        with closing(streaming.ReplyStream(items)) as texts:
            yield from texts

    async def astreamed(*args: Any, **kwargs: Any) -> AsyncIterator[str]:
        items = streaming.areplying(*prepare(args, kwargs), Options())
        async with aclosing(streaming.AsyncReplyStream(items)) as texts:
            async for text in texts:
                yield text

    # Frameworks look at a function's kind to decide how to call it, so the wrapper keeps it.
    kinds: dict[Callable[[Any], bool], Callable[..., Any]] = {
        inspect.iscoroutinefunction: awhole,
        inspect.isgeneratorfunction: streamed,
        inspect.isasyncgenfunction: astreamed,
    }
    code = (function, type(function).__call__)
    wrapper = next((each for is_kind, each in kinds.items() if any(map(is_kind, code))), whole)
    return wraps(function)(wrapper)


def _parameter_for_messages(signature: inspect.Signature) -> str:
    names = [
        name
        for name, parameter in signature.parameters.items()
        if name not in ("self", "cls")
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    # Any guess among several could be wrong, and the real messages would then go unfiltered.
    if "messages" in names or len(names) == 1:
        return "messages" if "messages" in names else names[0]
    raise InputTypeError(
        f"guard cannot tell which parameter of {signature} holds the conversation. "
        "Name it `messages`."
    )
