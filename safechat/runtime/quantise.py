"""Swaps a module's big tensors for 8-bit ones, ready for export.

Activations are scaled row by row, or finer. ONNX's own dynamic int8 would share one scale across
a batch, and a score would then depend on its batch-mates. There are three schemes:

- "blocks" scales every 32 values. It is the most precise, and the slowest on many rows at once.
- "rows" has one scale for each row. Its plain integer product is about three times as fast on
  AVX2, which suits an encoder, since that waits on arithmetic.
- "rotated" is "rows" for a language model, whose few huge activations would leave the others no
  precision. A Hadamard rotation of both factors spreads them out and keeps the product
  (Ashkboos et al., 2024).
"""

from functools import lru_cache, partial, reduce
from typing import Literal

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

Scheme = Literal["blocks", "rows", "rotated"]

_BLOCK = 32
_SMALLEST = 2**15  # below this many weights there is only precision to lose
_STEP, _MIDDLE = torch.tensor(1 / 127), torch.tensor(128, dtype=torch.uint8)
_HADAMARD: Tensor = reduce(torch.kron, [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * 5) / _BLOCK**0.5


def quantise(module: nn.Module, scheme: Scheme) -> None:
    linear = _BlockLinear if scheme == "blocks" else partial(_RowLinear, rotate=scheme == "rotated")
    for name, layer in list(module.named_modules(remove_duplicate=False)):
        weight = getattr(layer, "weight", None)
        if not isinstance(weight, Tensor) or weight.numel() < _SMALLEST:
            continue
        if type(layer) is nn.Embedding:
            module.set_submodule(name, _Embedding(weight))
        elif type(layer) in (nn.Linear, Conv1D):
            weight = weight.T if type(layer) is Conv1D else weight
            if weight.shape[1] % _BLOCK == 0:
                module.set_submodule(name, linear(weight, getattr(layer, "bias", None)))


def _round(values: Tensor, largest: int = 127) -> tuple[Tensor, Tensor]:
    """Symmetric codes along the last axis, and their scales."""
    scales = values.abs().amax(-1, keepdim=True).clamp_min(1e-12) / largest
    return (values / scales).round_(), scales


class _Embedding(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        # A part at a time, or a multilingual table would need a gigabyte of scratch space.
        parts = [
            (codes.to(torch.int8), scales) for codes, scales in map(_round, weight.split(4096))
        ]
        self.codes, self.scales = (nn.Buffer(torch.cat(side)) for side in zip(*parts, strict=True))

    def forward(self, ids: Tensor) -> Tensor:
        rows = nn.functional.embedding(ids, self.codes)
        return rows.float() * nn.functional.embedding(ids, self.scales)


class _RowLinear(nn.Module):
    weight = None

    def __init__(self, weight: Tensor, bias: Tensor | None, rotate: bool = False) -> None:
        super().__init__()
        # With signed weights AVX2 adds two products in 16 bits, which 8-bit ones would overflow.
        # A language model needs the eighth bit, and takes a quarter longer with unsigned ones.
        codes, scales = _round(_rotated(weight)) if rotate else _round(weight, largest=64)
        zero = torch.tensor(128, dtype=torch.uint8) if rotate else torch.tensor(0, dtype=torch.int8)
        self.codes = nn.Buffer((codes.T + zero).to(zero.dtype).contiguous())
        self.zero, self.scales = nn.Buffer(zero), nn.Buffer(scales.flatten())
        self.bias, self.rotate = bias, rotate

    def forward(self, states: Tensor) -> Tensor:
        codes, scales = _coded(states, self.rotate)
        product = scales * torch.onnx.ops.symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (codes, self.codes, _STEP, self.scales, _MIDDLE, self.zero),
            dtype=states.dtype,
            shape=(*states.shape[:-1], len(self.scales)),
            version=1,
        )
        return product if self.bias is None else product + self.bias


@lru_cache(1)  # so that the query, key and value layers share this part of the graph
def _coded(states: Tensor, rotate: bool) -> tuple[Tensor, Tensor]:
    states = _rotated(states) if rotate else states
    scales = states.abs().amax(-1, keepdim=True)
    inputs = (states / scales, _STEP, _MIDDLE)
    codes = torch.onnx.ops.symbolic("QuantizeLinear", inputs, dtype=torch.uint8, shape=states.shape)
    return codes, scales


def _rotated(values: Tensor) -> Tensor:
    return (values.reshape(-1, _BLOCK) @ _HADAMARD).reshape(values.shape)


class _BlockLinear(nn.Module):
    weight = None  # T5 asks its layers for one, to see whether to cast

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.outputs, self.inputs = weight.shape
        codes, scales = _round(weight.reshape(self.outputs, -1, _BLOCK))
        self.codes = nn.Buffer(codes.add_(128).to(torch.uint8))
        self.scales = nn.Buffer(scales.squeeze(-1))
        self.bias = bias

    def forward(self, states: Tensor) -> Tensor:
        product = torch.onnx.ops.symbolic(
            "com.microsoft::MatMulNBits",
            (states, self.codes, self.scales),
            {
                "K": self.inputs,
                "N": self.outputs,
                "bits": 8,
                "block_size": _BLOCK,
                "accuracy_level": 4,
            },
            dtype=states.dtype,
            shape=(*states.shape[:-1], self.outputs),
            version=1,
        )
        return product if self.bias is None else product + self.bias
