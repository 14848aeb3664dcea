"""OpenAI's chat messages, whose text may be spread over parts, to the pipeline's and back."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from safechat_server.wire import Items

AnyRole = Literal["user", "assistant", "system", "developer", "tool", "function"]


class Part(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str
    text: str | None = None
    refusal: str | None = None

    @property
    def words(self) -> str | None:
        return self.refusal if self.text is None else self.text


class ChatMessage(BaseModel):
    model_config = ConfigDict(extra="allow")

    role: AnyRole
    content: str | Items[Part] | None = None
    refusal: str | None = None

    @property
    def texts(self) -> list[str]:
        parts = self.content if isinstance(self.content, list) else []
        own = [self.content] if isinstance(self.content, str) else []
        found = (*own, *(part.words for part in parts), self.refusal)
        return [text for text in found if text is not None]

    @property
    def media(self) -> list[Part]:
        parts = self.content if isinstance(self.content, list) else []
        return [part for part in parts if part.words is None]

    def flat(self) -> dict[str, Any]:
        """Its parts as one text, so that abuse cannot be split between them."""
        return {"role": self.role, "content": "\n".join(self.texts)}

    def saying(self, civil: str) -> dict[str, Any]:
        """The message as it came, unless its text has to change."""
        given = self.model_dump(exclude_unset=True)
        if civil == self.flat()["content"]:
            return given
        given.pop("refusal", None)
        media = [part.model_dump(exclude_unset=True) for part in self.media]
        return given | {"content": [{"type": "text", "text": civil}, *media] if media else civil}


class ChatRequest(BaseModel):
    """A proxy passes other fields on."""

    model_config = ConfigDict(extra="allow")

    model: str
    messages: Annotated[Items[ChatMessage], Field(min_length=1)]
    n: Annotated[int, Field(ge=1, le=128)] | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    seed: int | None = None
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    modalities: list[Literal["text"]] | None = None  # speech could not be judged


class Delta(NamedTuple):
    """Judged output for one choice. Outside a stream, each field comes whole and once."""

    choice: int
    fields: dict[str, Any]
    finish_reason: str | None = None
