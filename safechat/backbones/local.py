"""A model on this machine, which is the only kind that ADLM can steer."""

import json
from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
import regex
from tokenizers.decoders import DecodeStream

from safechat.adlm.config import AdlmConfig, architecture_of, training_advice
from safechat.adlm.runner import Decoder
from safechat.backbones.base import Backbone, Options
from safechat.errors import AdapterError, ModelNotFoundError
from safechat.inputs import Message
from safechat.runtime.adapters import SHIPPED, Adapter, BaseModelRef, open_adapter
from safechat.runtime.engine import Placement
from safechat.runtime.hub import config_folder
from safechat.runtime.lazy import Lazy

MAX_NEW_TOKENS = 128
TEMPERATURE = 0.6
TOP_P = 0.9

_LONGEST_HOLD_CHARS = 240
_SENTENCE_END = regex.compile(r"""(?<!^\d+|\n\d+)[.!?。]["')]*\Z|```\Z""")  # not a list's "3."


class LocalBackbone(Backbone):
    default_attempts = 3

    def __init__(
        self, name: str, adapter: str | Path | Literal[False] | None, placement: Placement
    ) -> None:
        self.suppresses = adapter is not False
        self._decoder = Lazy(lambda: Decoder(*_resolve(name, adapter), placement))

    def load(self) -> None:
        self._decoder()

    def stream(self, messages: list[Message], options: Options) -> Generator[str, None, None]:
        decoder = self._decoder()
        window = decoder.turns.settings.window
        limit = min(options.max_new_tokens or MAX_NEW_TOKENS, window // 2)
        tokens = decoder.sample(
            decoder.turns.fit(messages, window - limit),
            TEMPERATURE if options.temperature is None else options.temperature,
            options.top_p or TOP_P,
            np.random.default_rng(options.seed),
        )
        characters = DecodeStream(skip_special_tokens=True)  # one may take several tokens
        pieces = (characters.step(decoder.tokenizer, token) or "" for token in tokens)
        yield from whole_sentences(pieces, limit)

    def reply(self, messages: list[Message], options: Options) -> str:
        return super().reply(messages, options).rstrip()

    async def areply(self, messages: list[Message], options: Options) -> str:
        return (await super().areply(messages, options)).rstrip()


def whole_sentences(pieces: Iterable[str], limit: int) -> Iterator[str]:
    """Takes at most `limit` pieces, and drops a last sentence that the limit left unfinished."""
    held, count, begun, between_sentences = "", 0, False, False
    for piece in islice(pieces, limit):
        held, count = held + piece, count + 1
        if text := held.lstrip():
            # The gap goes out at once: it tells a reader that the sentence before is complete.
            if begun and (gap := held.removesuffix(text)):
                yield gap
            held = text
        ended = bool(_SENTENCE_END.search(held))
        if ended or len(text) > _LONGEST_HOLD_CHARS:
            yield held
            held, begun, between_sentences = "", True, ended
    if held.strip() and (count < limit or not between_sentences):
        yield held.rstrip()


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
