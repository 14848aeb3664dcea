"""How a method hands over its torch networks, and how they run without being compiled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from safechat.errors import InputError
from safechat.runtime.cache import Job
from safechat.runtime.engine import Engine, Network
from safechat.runtime.quantise import Scheme


@dataclass(frozen=True)
class Input:
    example: Tensor
    free_axes: tuple[int, ...] = ()  # those whose size varies; give them 2 or more in `example`


@dataclass(frozen=True)
class Graph:
    module: nn.Module
    inputs: Sequence[Input]
    quantise: Scheme | None = "blocks"


@dataclass(frozen=True)
class Bundle:
    tokenizer: Tokenizer
    graphs: Mapping[str, Graph]
    facts: Mapping[str, Any] = field(default_factory=dict)


def build(method: str, arguments: Mapping[str, Any]) -> Bundle:
    bundle: Bundle = import_module(f"safechat.{method}.export").build(**arguments)
    return bundle


def usable_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"torch cannot use device {name!r} here ({str(error).splitlines()[0]}). Use 'cpu'."
        ) from error


def run_in_torch(job: Job, device_name: str) -> Engine:
    device = usable_device(device_name)
    bundle = build(job.method, job.arguments)
    networks = {name: _network(graph.module, device) for name, graph in bundle.graphs.items()}
    return Engine(bundle.tokenizer, networks, bundle.facts)


def _network(module: nn.Module, device: torch.device) -> Network:
    module.to(device).eval()

    def run(*inputs: Any) -> Sequence[Any]:
        with torch.inference_mode():
            outputs = module(*(torch.as_tensor(value, device=device) for value in inputs))
        result, *state = outputs if isinstance(outputs, tuple) else (outputs,)
        return [result.cpu().numpy(), *state]

    return run
