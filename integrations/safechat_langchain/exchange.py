"""One turn, in LangChain's messages. It never calls the model, so sync and async can share it."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ChatMessage
from langchain_core.messages.ai import UsageMetadata, add_usage

from safechat import SafeChatPipeline

_ROLES = {"human": "user", "ai": "assistant"}


class Exchange:
    """Send `messages` while `wants_draft`, and hand over each draft whole or in chunks."""

    def __init__(self, pipe: SafeChatPipeline, messages: Sequence[BaseMessage]) -> None:
        plain = [{"role": _role(message), "content": _words(message)} for message in messages]
        self._turn = pipe.turn(plain)
        civil = zip(messages, self._turn.messages, strict=True)
        self.messages = [_saying(message, judged["content"]) for message, judged in civil]
        self._draft = AIMessage("")
        self._usage: UsageMetadata | None = None
        self._only_calls = False
        self._chunks, self._gate = list[AIMessageChunk](), self._turn.gate()

    @property
    def wants_draft(self) -> bool:
        return self._turn.wants_draft and not self._only_calls

    @property
    def blocked(self) -> bool:
        return self._gate.blocked

    def consider(self, draft: AIMessage) -> None:
        if self._keep(draft):
            self._turn.consider(_words(draft))

    def feed(self, chunk: AIMessage) -> str:
        """Returns the text that may go out now. A model that cannot stream sends one whole."""
        if not isinstance(chunk, AIMessageChunk):
            chunk = AIMessageChunk(**chunk.model_dump(exclude={"type"}))
        self._chunks.append(chunk)
        return self._gate.feed(_words(chunk, gap=""))

    def finish(self) -> str:
        """Ends a streamed draft, and returns the last of its text."""
        text = self._gate.finish()
        if self._keep(AIMessageChunk(content="") + self._chunks):
            self._turn.consider(self._gate)
        self._chunks, self._gate = [], self._turn.gate()
        return text

    def ending(self) -> dict[str, Any]:
        """The fields of a message with all that has not gone out. Tool calls wait until here."""
        draft = self._draft
        # Only these are kept: reasoning and log-probabilities could repeat filtered text.
        kept = ("finish_reason", "stop_reason", "model_name")
        facts = {name: value for name, value in draft.response_metadata.items() if name in kept}
        calls = {"tool_calls": draft.tool_calls, "invalid_tool_calls": draft.invalid_tool_calls}
        text = ""
        if not self._only_calls:
            reply = self._turn.reply()
            text = reply.text.removeprefix(self._turn.sent)
            facts["safechat"] = {
                "user": reply.user.action,
                "bot": reply.bot.action,
                "fallback": reply.fallback,
            }
            if reply.fallback:
                calls, facts["finish_reason"] = {}, "content_filter"
        return {"content": text, "response_metadata": facts, "usage_metadata": self._usage} | calls

    def _keep(self, draft: AIMessage) -> bool:
        """Whether it is to be judged. A tool call needs no words."""
        self._draft = draft
        if draft.usage_metadata:
            self._usage = add_usage(self._usage, draft.usage_metadata)
        calls = draft.tool_calls or draft.invalid_tool_calls
        self._only_calls = bool(calls) and not _words(draft).strip()
        return not self._only_calls


def _role(message: BaseMessage) -> str:
    kind = message.type.removesuffix("MessageChunk").lower()  # as in "AIMessageChunk"
    kind = message.role if isinstance(message, ChatMessage) else kind
    return _ROLES.get(kind, kind)


def _blocks(message: BaseMessage) -> Sequence[Any]:
    return [message.content] if isinstance(message.content, str) else message.content


def _text_in(block: Any) -> str | None:
    """Providers have several types of text block, but agree on the key."""
    text = block if isinstance(block, str) else block.get("text")
    return text if isinstance(text, str) else None


def _words(message: BaseMessage, gap: str = "\n") -> str:
    """Its blocks as one text, so that abuse cannot be split between them."""
    return gap.join(filter(None, map(_text_in, _blocks(message))))


def _saying(message: BaseMessage, civil: str) -> BaseMessage:
    if civil == _words(message):
        return message
    media = [block for block in _blocks(message) if _text_in(block) is None]
    content = [{"type": "text", "text": civil}, *media] if media else civil
    return message.model_copy(update={"content": content})
