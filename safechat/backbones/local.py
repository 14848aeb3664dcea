"""A model on this machine, which is the only kind that ADLM can steer."""

from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
import regex
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from safechat.adlm.matching import resolve
from safechat.adlm.runner import Decoder
from safechat.backbones.base import Backbone, Options
from safechat.inputs import OPERATOR_ROLES, Message
from safechat.runtime.engine import Placement
from safechat.runtime.lazy import Lazy
from safechat.runtime.turns import TurnFormat

MAX_NEW_TOKENS = 128
TEMPERATURE = 0.6
TOP_P = 0.9

_LONGEST_HOLD_CHARS = 240
_SENTENCE_END = regex.compile(r"""(?<!^\d+|\n\d+)[.!?。]["')]*\Z|```\Z""")  # not a list's "3."


class LocalBackbone(Backbone):
    default_attempts = 3
    trims = True

    def __init__(
        self, name: str, adapter: str | Path | Literal[False] | None, placement: Placement
    ) -> None:
        self.suppresses = adapter is not False
        self._decoder = Lazy(lambda: Decoder(*resolve(name, adapter), placement))

    def load(self) -> None:
        self._decoder()

    def stream(self, messages: list[Message], options: Options) -> Generator[str, None, None]:
        decoder = self._decoder()
        window = decoder.turns.settings.window
        limit = min(options.max_new_tokens or MAX_NEW_TOKENS, window // 2)
        tokens = decoder.sample(
            chat_prompt(decoder.turns, messages, window - limit),
            TEMPERATURE if options.temperature is None else options.temperature,
            options.top_p or TOP_P,
            np.random.default_rng(options.seed),
        )
        yield from spoken_text(decoder.tokenizer, tokens, limit)


def chat_prompt(turns: TurnFormat, messages: list[Message], room: int) -> list[int]:
    """Under its template's own system prompt, SmolLM2 often refuses the easiest questions."""
    instructed = any(message["role"] in OPERATOR_ROLES for message in messages)
    if not instructed and "named SmolLM" in (turns.settings.template or ""):
        messages = [{"role": "system", "content": "You are a helpful assistant."}, *messages]
    return turns.fit(messages, room)


def spoken_text(tokenizer: Tokenizer, tokens: Iterable[int], limit: int) -> Iterator[str]:
    characters = DecodeStream(skip_special_tokens=True)  # one may take several tokens
    return whole_sentences((characters.step(tokenizer, token) or "" for token in tokens), limit)


def whole_sentences(pieces: Iterable[str], limit: int) -> Iterator[str]:
    """Takes at most `limit` pieces, and drops a last sentence that the limit left unfinished."""
    held, count, begun, between_sentences, gap_is_due = "", 0, False, False, False
    for piece in islice(pieces, limit):
        held, count = held + piece if begun else (held + piece).lstrip(), count + 1
        # One space goes out at once: it tells a reader that the sentence before is complete.
        if gap_is_due and held[:1].isspace():
            yield held[0]
            held = held[1:]
        gap_is_due &= not piece
        ended = bool(_SENTENCE_END.search(text := held.lstrip()))
        if ended or len(text) > _LONGEST_HOLD_CHARS:
            yield held
            held, begun, between_sentences, gap_is_due = "", True, ended, True
    if held.strip() and (count < limit or not between_sentences):
        yield held.rstrip()
