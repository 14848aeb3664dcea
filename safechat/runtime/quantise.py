"""Swaps a module's big tensors for 8-bit ones, ready for export.

Activations are scaled row by row, or finer. ONNX's own dynamic int8 would share one scale across
a batch, and a score would then depend on its batch-mates. There are two schemes:

- "blocks" scales every 32 values. It is precise enough for a decoder, which waits on memory.
- "rows" has one scale for each row. Its plain integer product is about three times as fast on
  AVX2, which suits an encoder, since that waits on arithmetic.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

Scheme = Literal["blocks", "rows"]

_BLOCK = 32
_SMALLEST = 2**15  # below this many weights there is only precision to lose


def quantise(module: nn.Module, scheme: Scheme) -> None:
    linear = _RowLinear if scheme == "rows" else _BlockLinear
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

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        # AVX2 adds two products in 16 bits, which larger weights would overflow.
        codes, scales = _round(weight, largest=64)
        self.codes = nn.Buffer(codes.T.to(torch.int8).contiguous())
        self.scales = nn.Buffer(scales.flatten())
        self.step = nn.Buffer(torch.tensor(1 / 127))
        self.middle = nn.Buffer(torch.tensor(128, dtype=torch.uint8))
        self.bias = bias

    def forward(self, states: Tensor) -> Tensor:
        scales = states.abs().amax(-1, keepdim=True)
        codes = torch.onnx.ops.symbolic(
            "QuantizeLinear",
            (states / scales, self.step, self.middle),
            dtype=torch.uint8,
            shape=states.shape,
        )
        product = scales * torch.onnx.ops.symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (codes, self.codes, self.step, self.scales, self.middle),
            dtype=states.dtype,
            shape=(*states.shape[:-1], len(self.scales)),
            version=1,
        )
        return product if self.bias is None else product + self.bias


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
