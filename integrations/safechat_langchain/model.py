"""A chat model, and so a runnable, that guards another."""

from asyncio import to_thread
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator, Sequence
from contextlib import aclosing, closing
from typing import Any, Self, cast

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig
from pydantic import Field

from safechat import SafeChatPipeline
from safechat_langchain.exchange import Exchange

# Otherwise the inner model would inherit the caller's handlers, and `astream_events` and
# LangGraph would stream its draft before it had been judged.
_UNSEEN: RunnableConfig = {"callbacks": []}


class GuardedChatModel(BaseChatModel):
    """`model` gets only civil messages, and the caller only judged text."""

    model: Runnable[LanguageModelInput, AIMessage]
    pipeline: SafeChatPipeline = Field(default_factory=SafeChatPipeline)
    # LangChain's cache could not tell one guarded model from another. `model` still uses it.
    cache: bool = False

    @property
    def _llm_type(self) -> str:
        return "safechat"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        bound = cast(BaseChatModel, self.model).bind_tools(tools, **kwargs)
        return self.model_copy(update={"model": bound})

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: object = None,
        **kwargs: Any,
    ) -> ChatResult:
        exchange = Exchange(self.pipeline, messages)
        while exchange.wants_draft:
            exchange.consider(self.model.invoke(exchange.messages, **_options(stop, kwargs)))
        return _result(exchange)

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: object = None,
        **kwargs: Any,
    ) -> ChatResult:
        exchange = await to_thread(Exchange, self.pipeline, messages)
        while exchange.wants_draft:
            draft = await self.model.ainvoke(exchange.messages, **_options(stop, kwargs))
            await to_thread(exchange.consider, draft)
        return await to_thread(_result, exchange)

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: object = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        exchange = Exchange(self.pipeline, messages)
        while exchange.wants_draft:
            source = self.model.stream(exchange.messages, **_options(stop, kwargs))
            with closing(cast(Generator[AIMessage], source)) as chunks:
                for chunk in chunks:
                    if text := exchange.feed(chunk):
                        yield _chunk(content=text)
                    if exchange.blocked:
                        break
            if text := exchange.finish():
                yield _chunk(content=text)
        yield _chunk(**exchange.ending())

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: object = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        exchange = await to_thread(Exchange, self.pipeline, messages)
        while exchange.wants_draft:
            source = self.model.astream(exchange.messages, **_options(stop, kwargs))
            async with aclosing(cast(AsyncGenerator[AIMessage], source)) as chunks:
                async for chunk in chunks:
                    if text := await to_thread(exchange.feed, chunk):
                        yield _chunk(content=text)
                    if exchange.blocked:
                        break
            if text := await to_thread(exchange.finish):
                yield _chunk(content=text)
        yield _chunk(**await to_thread(exchange.ending))


def _options(stop: list[str] | None, others: dict[str, Any]) -> dict[str, Any]:
    """An absent `stop` must not undo one that is bound to the model."""
    return others | {"config": _UNSEEN} | ({"stop": stop} if stop else {})


def _result(exchange: Exchange) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=AIMessage(**exchange.ending()))])


def _chunk(**fields: Any) -> ChatGenerationChunk:
    return ChatGenerationChunk(message=AIMessageChunk(**fields))
