"""Checks what callers pass in, before any model is loaded, and gives conversations one shape."""

from collections.abc import AsyncIterable, Iterable, Mapping, Sequence
from typing import Any

from safechat.errors import InputError, InputTypeError, TextTooLongError
from safechat.labels import Role

MAX_TEXT_CHARS = 200_000
MAX_HISTORY_TURNS = 10_000

OPERATOR_ROLES = ("system", "developer")
SPEAKER_ROLES = ("user", "assistant")
_ROLES = (*SPEAKER_ROLES, *OPERATOR_ROLES, "tool", "function")

Message = dict[str, Any]
Conversation = Sequence[str | Mapping[str, Any]]


def checked_text(text: object, name: str = "text") -> str:
    if not isinstance(text, str):
        fix = " Decode it first." if isinstance(text, bytes) else ""
        raise InputTypeError(f"{name} must be a string, not {type(text).__name__}.{fix}")
    checked_length(len(text), name)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{name} is not valid Unicode: it has a lone surrogate at index {error.start}. "
            "It was cut inside an emoji, or decoded with the wrong encoding."
        ) from None
    return text


def checked_length(chars: int, name: str) -> None:
    if chars > MAX_TEXT_CHARS:
        raise TextTooLongError(
            f"{name} has {chars:,} characters, and the limit is {MAX_TEXT_CHARS:,}. "
            "Split it into parts."
        )


def checked_role(role: object) -> Role:
    if role == "user":
        return "user"
    if role == "assistant":
        return "assistant"
    raise InputError(f"role must be 'user' or 'assistant', not {role!r}.")


def checked_list(items: object, name: str) -> Sequence[Any]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InputTypeError(f"{name} must be a list, not {type(items).__name__}. Wrap it in [ ].")
    return items if isinstance(items, Sequence) else list(items)


def checked_stream(chunks: Any) -> Iterable[str] | AsyncIterable[str]:
    if not isinstance(chunks, Iterable | AsyncIterable):
        raise InputTypeError(f"chunks must be an iterable of strings, not {type(chunks).__name__}.")
    return chunks


def messages(history: Conversation | None, next_speaker: str = "user") -> list[Message]:
    """Plain strings take turns, counting back from whoever speaks next."""
    turns = checked_list(() if history is None else history, "history")
    if len(turns) > MAX_HISTORY_TURNS:
        raise InputError(
            f"history has {len(turns):,} turns, and the limit is {MAX_HISTORY_TURNS:,}. "
            "Drop the oldest."
        )
    result: list[Message] = []
    for index in reversed(range(len(turns))):
        other = "assistant" if next_speaker == "user" else "user"
        result.append(_message(turns[index], other, f"history[{index}]"))
        if result[-1]["role"] in SPEAKER_ROLES:
            next_speaker = result[-1]["role"]
    return result[::-1]


def last_spoken(context: Conversation | None) -> str | None:
    """The turn that a text answers. Only the end of `context` is looked at."""
    turns = checked_list(() if context is None else context, "context")
    for index in reversed(range(len(turns))):
        if text := spoken(_message(turns[index], "user", f"context[{index}]")):
            return text
    return None


def spoken(message: Message) -> str | None:
    """What a user or the assistant said in `message`, if anything."""
    text: str = message["content"] or ""
    return text if message["role"] in SPEAKER_ROLES and text.strip() else None


def _message(turn: object, role: str, name: str) -> Message:
    if isinstance(turn, str):
        return {"role": role, "content": checked_text(turn, name)}
    if not isinstance(turn, Mapping):
        raise InputTypeError(f"{name} must be a string or a dict, not {type(turn).__name__}.")
    if turn.get("role") not in _ROLES:
        raise InputError(f"{name} has role {turn.get('role')!r}. Use one of: {', '.join(_ROLES)}.")
    if turn["role"] == "assistant" and turn.get("content") is None:  # it only called a tool
        return {**turn, "content": None}
    return {**turn, "content": checked_text(turn.get("content"), f"{name}['content']")}
