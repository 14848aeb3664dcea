"""Turns a conversation into a local model's prompt tokens, without transformers.

A model with a chat template gets that. One without gets DialoGPT's format, in which every turn
ends with the end-of-sequence token.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

import regex
from tokenizers import Tokenizer

from safechat.errors import BackboneError, TextTooLongError
from safechat.runtime.adapters import Settings

_EVERY_TURN_ENDS = "{% for message in messages %}{{ message.content }}{{ eos_token }}{% endfor %}"
_SLOT = regex.compile("\0([0-9]+)\0")

Turns = Sequence[Mapping[str, Any]]


class TurnSettings(Settings):
    template: str | None
    bos_token: str
    eos_token: str
    stop_ids: list[int]
    window: int


def _refuse(reason: str) -> NoReturn:
    raise ValueError(reason)


class TurnFormat:
    def __init__(self, tokenizer: Tokenizer, settings: TurnSettings) -> None:
        # Here, so that a process that only checks does not wait for it.
        from jinja2 import TemplateError
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        self._refusals = (TemplateError, ValueError)
        self.settings = settings
        self._tokenizer = tokenizer
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        self._template = environment.from_string(
            settings.template or _EVERY_TURN_ENDS,
            {
                "bos_token": settings.bos_token,
                "eos_token": settings.eos_token,
                "raise_exception": _refuse,
                "strftime_now": lambda pattern: datetime.now().strftime(pattern),
            },
        )
        added = tokenizer.get_added_tokens_decoder()
        self._special_ids = {token.content: id_ for id_, token in added.items() if token.special}
        self._special = regex.compile(r"(\L<names>)", names=list(self._special_ids))

    def encode(self, turns: Turns) -> list[int]:
        # The template sees numbered slots, not text, so only its own special tokens are obeyed.
        slots = [
            {
                "role": "system" if turn["role"] == "developer" else turn["role"],
                "content": f"\0{at}\0",
            }
            for at, turn in enumerate(turns)
        ]
        try:
            layout = self._template.render(messages=slots, add_generation_prompt=True)
        except self._refusals as error:
            raise BackboneError(
                f"The model's chat template refuses this history: {error}"
            ) from error
        ids: list[int] = []
        for part in self._special.split(layout):
            if part in self._special_ids:
                ids.append(self._special_ids[part])
            elif part:
                text = _SLOT.sub(lambda slot: turns[int(slot[1])]["content"] or "", part)
                ids += self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def fit(self, turns: Turns, room: int) -> list[int]:
        """At most `room` tokens. The oldest turns go first; the operator's and the last stay."""

        def since(start: int) -> list[int]:
            operator = [turn for turn in turns[:start] if turn["role"] in ("system", "developer")]
            return self.encode([*operator, *turns[start:]])

        if len(ids := since(0)) <= room:
            return ids
        # Some templates insist that the user speaks first.
        starts = [at for at, turn in enumerate(turns) if turn["role"] == "user"]
        first = bisect_left(starts, True, key=lambda start: len(since(start)) <= room)
        if first == len(starts):
            raise TextTooLongError(
                f"The message and system prompt take {len(since(len(turns) - 1)):,} tokens, and "
                f"this backbone has room for {room:,}. Shorten them, or lower max_new_tokens."
            )
        return since(starts[first])
