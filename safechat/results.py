"""What the pipeline returns: frozen pydantic models, ready for JSON."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from safechat.labels import Action, Stance


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Span(_Result):
    """An offending sentence: `text[start:end]` of the original string."""

    start: int
    end: int
    label: str
    """The category or risk it scored highest on, among those it was flagged for."""
    score: float


class Verdict(_Result):
    flagged: bool
    """Whether the policy objects to the text, for that role."""
    score: float
    """The highest of the scores that the policy acts on for that role, from 0 to 1."""
    offensive: float
    """The probability that the text is offensive in its context, whatever the policy."""
    categories: dict[str, float]
    stance: Stance | None
    """Towards the last turn of the context; None without one."""
    risks: dict[str, float]
    """All zero without context."""
    reasons: tuple[str, ...]
    """The categories and risks it was flagged for, highest score first."""
    spans: tuple[Span, ...]


class Change(_Result):
    """`text` takes the place of `original[start:end]`. Either may be empty."""

    start: int
    end: int
    text: str


class Rephrase(_Result):
    text: str | None
    """The civil version: the original if that was civil, None if no faithful one was found."""
    verdict: Verdict
    """On the original."""
    reason: str | None = None
    """Why `text` is None."""
    alternatives: tuple[str, ...] = ()
    """The runners-up, which passed the same checks, best first."""
    changes: tuple[Change, ...] = ()
    """The edits that turn the original into `text`, in order."""


class Decision(_Result):
    action: Action
    text: str | None
    """What may be passed on: the original, its rewrite, or None if blocked."""
    verdict: Verdict
    """On the original."""
    support: bool
    """The writer seems to be in distress."""
    reason: str | None = None
    """Why it was blocked."""


class Stage(_Result):
    name: Literal["history", "judge", "rephrase", "generate", "fallback"]
    role: str
    """Whose text it worked on."""
    outcome: str
    """What it did, in a few words that never quote the text."""
    seconds: float


class Reply(_Result):
    text: str
    user: Decision
    """On the message, or on an earlier unanswered one that blocked the request."""
    bot: Decision
    """On the backbone's last draft; on the fixed reply if the backbone was never asked."""
    history: list[dict[str, Any]]
    """The civil conversation so far, this turn included, to pass to the next call."""
    suppressed: bool
    """The backbone decoded with ADLM."""
    fallback: bool
    """`text` is one of the policy's fixed replies."""
    stages: tuple[Stage, ...]
