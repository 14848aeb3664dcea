"""Decodes from a local backbone, with ADLM's suppression if it has an adapter, without torch."""

import json
import logging
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache

from safechat.adlm.config import AdlmConfig, training_advice
from safechat.adlm.sampling import sample
from safechat.errors import AdapterError, ExportError
from safechat.runtime.adapters import Adapter, BaseModelRef
from safechat.runtime.batching import Floats
from safechat.runtime.cache import Job
from safechat.runtime.engine import Engine, Placement, load_engine
from safechat.runtime.turns import TurnFormat, TurnSettings

# A prompt is read in fixed strides, so one that starts from a cached prefix is computed exactly
# as one that does not.
_STRIDE = 32
_CACHED_TOKENS = 4096

Cache = Sequence[Any]

log = logging.getLogger(__name__)


class Decoder:
    def __init__(
        self, base: BaseModelRef, adapter: Adapter[AdlmConfig] | None, placement: Placement
    ) -> None:
        engine = _engine(base, adapter, placement)
        self.tokenizer = engine.tokenizer
        self.turns = TurnFormat(engine.tokenizer, TurnSettings(**engine.facts["turns"]))
        self._stop_ids = self.turns.settings.stop_ids
        self._alpha = [np.array([adapter.config.alpha], np.float32)] if adapter else []
        self._trunk, self._head = engine.networks["trunk"], engine.networks["head"]
        self._empty_trunk, self._empty_head = (
            [np.zeros(shape, np.float32) for shape in engine.facts[name]]
            for name in ("trunk_cache", "head_cache")
        )
        self._prefixes = LRUCache[tuple[int, ...], Cache](
            max(_CACHED_TOKENS, self.turns.settings.window), lambda cache: cache[0].shape[2]
        )
        self._lock = Lock()

    def sample(
        self, prompt: list[int], temperature: float, top_p: float, rng: np.random.Generator
    ) -> Iterator[int]:
        """Tokens up to the one that ends the turn. Each is decoded only when asked for."""
        steps = self.steps(prompt)
        logits = next(steps)
        while (token := sample(logits, temperature, top_p, rng)) not in self._stop_ids:
            yield token
            logits = steps.send(token)

    def steps(self, prompt: list[int]) -> Generator[Floats, int, None]:
        """Yields the next token's logits, and is sent the token that was chosen."""
        state, cache = self._read(prompt)
        # The block starts with the reply: each hidden state already sums up the prompt.
        head_cache: Cache = self._empty_head
        while True:
            rows, *head_cache = self._head(state, *self._alpha, *head_cache)
            state, cache = self._advance([(yield rows[0])], cache)

    def _read(self, prompt: list[int]) -> tuple[Floats, Cache]:
        with self._lock:
            known = [
                key
                for key in self._prefixes
                if len(key) < len(prompt) and key == tuple(prompt[: len(key)])
            ]
            prefix = max(known, key=len, default=())
            cache = self._prefixes.pop(prefix, self._empty_trunk)
        whole = (len(prompt) - 1) // _STRIDE * _STRIDE
        for start in range(len(prefix), whole, _STRIDE):
            _, cache = self._advance(prompt[start : start + _STRIDE], cache)
        if whole:
            with self._lock:
                self._prefixes[tuple(prompt[:whole])] = cache
        return self._advance(prompt[whole:], cache)

    def _advance(self, tokens: list[int], cache: Cache) -> tuple[Floats, Cache]:
        states, *cache = self._trunk(np.array([tokens], np.int64), *cache)
        return states[:, -1:], cache


def _engine(
    base: BaseModelRef, adapter: Adapter[AdlmConfig] | None, placement: Placement
) -> Engine:
    identity: list[object] = [
        base.model_dump(),
        adapter and [adapter.identity, adapter.config.rule],
    ]
    if Path(base.name).is_dir():
        stats = {path.name: path.stat() for path in Path(base.name).iterdir() if path.is_file()}
        identity += sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items())
    arguments = {"base": base.model_dump(), "adapter": str(adapter.folder) if adapter else None}
    job = Job("adlm", base.name, arguments, json.dumps(identity))
    try:
        return load_engine(job, placement)
    except ExportError as error:
        log.warning("%s will run in torch, which is slower. %s", base.name, error)
        return load_engine(job, Placement(placement.device, compile=False))
    except AdapterError as error:
        raise AdapterError(f"{error} {training_advice(base.name)}") from error
