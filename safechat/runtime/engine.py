"""What a runner gets to work with: a tokenizer, named networks, and a few facts about them.

A method describes its networks once, in torch, in its `export.build`. On a CPU they are compiled
and run by ONNX Runtime; anywhere else they run as they are. The runners cannot tell which.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from threading import get_ident
from typing import Any

from tokenizers import Tokenizer

from safechat.runtime.cache import Job, compiled, files_of
from safechat.runtime.cores import threads
from safechat.runtime.lazy import Lazy
from safechat.runtime.tokens import load_tokenizer
from safechat.runtime.unigram import PIECES_FILE, Unigram

FACTS_FILE = "facts.json"
_SHORT_JOB = 16  # inputs

# Takes numpy arrays. Returns one, followed by state that is only good for passing back in.
Network = Callable[..., Sequence[Any]]


@dataclass(frozen=True)
class Engine:
    vocabulary: Tokenizer | Path  # or the folder to read it from, when it is first needed
    networks: Mapping[str, Network]
    facts: Mapping[str, Any]
    on_one_core: Mapping[str, Lazy[Network]] = field(default_factory=dict)
    _callers: set[int] = field(default_factory=set)  # the threads that are in `run_each`

    @cached_property
    def tokenizer(self) -> Tokenizer:
        given = self.vocabulary
        return load_tokenizer(given) if isinstance(given, Path) else given

    @cached_property
    def token_ids(self) -> Callable[[str], list[int]]:
        """For a runner that only encodes. It is ready far sooner than a large `tokenizer`."""
        if isinstance(self.vocabulary, Path) and (self.vocabulary / PIECES_FILE).exists():
            return Unigram(self.vocabulary).ids
        tokenizer = self.tokenizer
        return lambda text: tokenizer.encode(text).ids

    def run_each(self, name: str, inputs: Sequence[Any]) -> list[Any]:
        """The first output for each input. A core each is far faster than all cores on each."""
        self._callers.add(get_ident())
        try:
            callers = len(self._callers)
            if name not in self.on_one_core or (len(inputs) < 2 and callers == 1) or threads() < 2:
                return [self.networks[name](each)[0] for each in inputs]
            network, share = self.on_one_core[name](), threads() // callers
            # A long job takes every core all the same, since the others will soon be gone.
            if share < 2 and len(inputs) <= _SHORT_JOB:
                return [network(each)[0] for each in inputs]
            # A pool for each call, so that a short job never queues behind a long one.
            with ThreadPoolExecutor(threads()) as pool:
                return [outputs[0] for outputs in pool.map(network, inputs)]
        finally:
            self._callers.discard(get_ident())


@dataclass(frozen=True)
class Placement:
    device: str = "cpu"
    compile: bool = True


def load_engine(job: Job, placement: Placement) -> Engine:
    if placement.device != "cpu" or not placement.compile:
        from safechat.runtime.graphs import run_in_torch

        return run_in_torch(job, placement.device)
    folder = compiled(job)
    graphs = [path for path in files_of(folder) if path.suffix == ".onnx"]
    return Engine(
        folder,
        {path.stem: _session(path, threads()) for path in graphs},
        json.loads((folder / FACTS_FILE).read_bytes()),
        {path.stem: Lazy(partial(_session, path, 1)) for path in graphs},
    )


def _session(path: Path, cores: int) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores
    options.log_severity_level = 3
    # Sessions take turns, and one that spun on after its run would slow the next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(
        path,
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # the fused kernel is the slower one
    )
    names = [node.name for node in session.get_inputs()]

    def run(*inputs: Any) -> Sequence[Any]:
        outputs: Sequence[Any] = session.run(None, dict(zip(names, inputs, strict=True)))
        return outputs

    return run
