"""What the pipeline asks of a dialogue model."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from io import StringIO
from typing import Annotated, ClassVar, Self

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError

from safechat.errors import InputError, describe
from safechat.inputs import Message, checked_length
from safechat.runtime.adapters import Settings
from safechat.runtime.iterators import as_async


class Options(Settings):
    """How to sample. None leaves the choice to the backbone."""

    seed: NonNegativeInt | None = None
    max_new_tokens: PositiveInt | None = None
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None

    @classmethod
    def checked(
        cls,
        seed: int | None,
        max_new_tokens: int | None,
        temperature: float | None,
        top_p: float | None,
    ) -> Self:
        try:
            return cls(
                seed=seed, max_new_tokens=max_new_tokens, temperature=temperature, top_p=top_p
            )
        except ValidationError as error:
            raise InputError(describe(error)) from None

    def at(self, attempt: int) -> Self:
        """With the same seed, sampling again would bring the same draft."""
        return self if self.seed is None else self.model_copy(update={"seed": self.seed + attempt})


class Backbone(ABC):
    default_attempts: ClassVar[int]
    suppresses = False
    trims = False  # whitespace at the end of its stream is no part of the reply

    def load(self) -> None:  # noqa: B027 - most backbones have nothing to load
        pass

    @abstractmethod
    def stream(self, messages: list[Message], options: Options) -> Generator[str, None, None]: ...

    def astream(self, messages: list[Message], options: Options) -> AsyncGenerator[str, None]:
        return as_async(self.stream(messages, options))

    def reply(self, messages: list[Message], options: Options) -> str:
        text = StringIO()
        with closing(self.stream(messages, options)) as chunks:
            for chunk in chunks:
                _append(chunk, text)
        return text.getvalue().rstrip() if self.trims else text.getvalue()

    async def areply(self, messages: list[Message], options: Options) -> str:
        text = StringIO()
        async with aclosing(self.astream(messages, options)) as chunks:
            async for chunk in chunks:
                _append(chunk, text)
        return text.getvalue().rstrip() if self.trims else text.getvalue()


def _append(chunk: str, text: StringIO) -> None:
    text.write(chunk)
    checked_length(text.tell(), "The backbone's reply")  # it may never end
