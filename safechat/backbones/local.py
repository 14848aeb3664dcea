"""A model on this machine, which is the only kind that ADLM can steer."""

import json
from pathlib import Path
from typing import Literal

import numpy as np

from safechat.adlm.config import AdlmConfig, architecture_of, training_advice
from safechat.adlm.runner import Decoder
from safechat.backbones.base import Backbone, Options
from safechat.errors import AdapterError, ModelNotFoundError
from safechat.inputs import Message
from safechat.runtime.adapters import SHIPPED, Adapter, BaseModelRef, open_adapter
from safechat.runtime.engine import Placement
from safechat.runtime.hub import config_folder
from safechat.runtime.lazy import Lazy
from safechat.text.sentences import sentences

MAX_NEW_TOKENS = 128
TEMPERATURE = 0.6
TOP_P = 0.9


class LocalBackbone(Backbone):
    default_attempts = 3

    def __init__(
        self, name: str, adapter: str | Path | Literal[False] | None, placement: Placement
    ) -> None:
        self.suppresses = adapter is not False
        self._decoder = Lazy(lambda: Decoder(*_resolve(name, adapter), placement))

    def load(self) -> None:
        self._decoder()

    def reply(self, messages: list[Message], options: Options) -> str:
        decoder = self._decoder()
        window = decoder.turns.settings.window
        limit = min(options.max_new_tokens or MAX_NEW_TOKENS, window // 2)
        tokens = decoder.sample(
            decoder.turns.fit(messages, window - limit),
            limit,
            TEMPERATURE if options.temperature is None else options.temperature,
            options.top_p or TOP_P,
            np.random.default_rng(options.seed),
        )
        text: str = decoder.tokenizer.decode(tokens).strip()
        return _whole_sentences(text) if len(tokens) == limit else text


def _whole_sentences(text: str) -> str:
    """Drops the unfinished end of a reply that ran out of tokens."""
    ends = [
        end
        for start, end in sentences(text)
        if text[end - 1] in ".!?" and not text[start : end - 1].isdigit()  # a list's "3."
    ]
    return text[: ends[-1]] if ends and ends[-1] > len(text) / 2 else text


def _resolve(
    name: str, choice: str | Path | Literal[False] | None
) -> tuple[BaseModelRef, Adapter[AdlmConfig] | None]:
    """Which weights to load, and with which adapter. Only a config is fetched to decide."""
    if is_folder := Path(name).expanduser().is_dir():
        name = str(Path(name).expanduser().resolve())
    folders = [] if choice is False else [choice] if choice else sorted(SHIPPED.glob("adlm-*"))
    adapters = [open_adapter(folder, AdlmConfig) for folder in folders]
    for adapter in adapters:
        if adapter.config.base.name.casefold() == name.casefold():
            return adapter.config.base, adapter
    folder = config_folder(name)
    base = BaseModelRef(name=name, revision=None if is_folder else folder.name)
    if choice is False:
        return base, None
    try:
        architecture = architecture_of(json.loads((folder / "config.json").read_bytes()))
    except ValueError as error:
        raise ModelNotFoundError(f"{folder / 'config.json'} is not JSON ({error}).") from error
    for adapter in adapters:
        # It may be a copy of the adapter's backbone. The fingerprint settles that when it loads.
        if adapter.config.architecture == architecture and (choice or is_folder):
            return base.model_copy(update={"fingerprint": adapter.config.base.fingerprint}), adapter
    problem = f"No ADLM adapter is shipped for {name}."
    if choice:
        problem = (
            f"The adapter in {choice} was made for {adapters[0].config.base.name}, not {name}."
        )
    raise AdapterError(f"{problem} {training_advice(name)}")
