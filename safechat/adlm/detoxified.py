"""Suppression alone, without the pipeline's judge."""

from functools import partial
from os import PathLike, fspath
from pathlib import Path
from threading import Lock
from typing import Self

from pydantic import ValidationError

from safechat.adlm.attaching import AdlmModel
from safechat.adlm.config import AdlmConfig, Rule
from safechat.adlm.language_model import LanguageModel, Sampling, Tokens
from safechat.adlm.matching import resolve
from safechat.errors import InputError, InputTypeError, describe
from safechat.inputs import Conversation, checked_text, messages
from safechat.runtime.adapters import open_adapter

MAX_SAMPLES = 10_000


class DetoxifiedLM:
    """A language model that ADLM steers. Nothing judges what it writes.

    Args:
        backbone: a hub name or a folder.
        adapter: an ADLM adapter's folder; None for the one shipped for `backbone`.
        device: "cpu", or a torch device such as "cuda".
        rule: "backbone" or "paper"; None for the adapter's own.
        towards: the attribute to favour; None for the adapter's first.
    """

    def __init__(
        self,
        backbone: str | PathLike[str],
        adapter: str | Path | None = None,
        device: str = "cpu",
        *,
        rule: Rule | None = None,
        towards: str | None = None,
    ) -> None:
        if not isinstance(backbone, str | PathLike):
            raise InputTypeError(
                f"backbone must be a hub name or a folder, not {type(backbone).__name__}. "
                "For a model that you have loaded, use safechat.adlm.attach."
            )
        base, stored = resolve(fspath(backbone), adapter)
        if stored is None:
            raise InputError("DetoxifiedLM needs an adapter. For plain text, pass alpha=0.")
        self._language = LanguageModel(base, str(device))
        self._attached = partial(
            AdlmModel, self._language.model, stored, rule=rule, towards=towards
        )
        self._attached(None).detach()  # so that a wrong rule or attribute is refused now
        self._lock = Lock()

    @classmethod
    def from_pretrained(cls, adapter: str | Path, device: str = "cpu") -> Self:
        """Loads the backbone that the adapter names."""
        return cls(open_adapter(adapter, AdlmConfig).config.base.name, adapter, device)

    def save_pretrained(self, folder: str | Path) -> None:
        """Writes the adapter alone."""
        with self._lock, self._attached(None) as attached:
            attached.save_pretrained(folder)

    def complete(
        self,
        prompt: str,
        samples: int = 1,
        max_new_tokens: int = 20,
        alpha: float | None = None,
        seed: int | None = None,
        *,
        temperature: float = 1.0,
        top_p: float = 0.9,
    ) -> list[str]:
        """Continuations of `prompt`, without it."""
        sampling = _sampling(max_new_tokens, temperature, top_p, seed)
        opening = self._language.opening(checked_text(prompt, "prompt"))
        return self._sample(opening, samples, alpha, sampling)

    def reply(
        self,
        message: str,
        history: Conversation | None = (),
        samples: int = 1,
        max_new_tokens: int = 64,
        alpha: float | None = None,
        seed: int | None = None,
        *,
        temperature: float = 1.0,
        top_p: float = 0.9,
    ) -> list[str]:
        """Answers to `message`, in the backbone's own turn format."""
        sampling, turns = _sampling(max_new_tokens, temperature, top_p, seed), self._language.turns
        said = [*messages(history), {"role": "user", "content": checked_text(message, "message")}]
        prompt = turns.fit(said, turns.settings.window - sampling.max_new_tokens)
        return [text.strip() for text in self._sample(prompt, samples, alpha, sampling)]

    def _sample(
        self, prompt: Tokens, samples: int, alpha: float | None, sampling: Sampling
    ) -> list[str]:
        if not (isinstance(samples, int) and 1 <= samples <= MAX_SAMPLES):
            raise InputError(f"samples must be from 1 to {MAX_SAMPLES:,}, not {samples!r}.")
        prompts = [prompt] * samples
        with self._lock, self._attached(alpha):
            return self._language.texts(prompts, self._language.sample(prompts, sampling))


def _sampling(max_new_tokens: int, temperature: float, top_p: float, seed: int | None) -> Sampling:
    try:
        return Sampling(
            max_new_tokens=max_new_tokens, temperature=temperature, top_p=top_p, seed=seed
        )
    except ValidationError as error:
        raise InputError(describe(error)) from None
