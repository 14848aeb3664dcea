"""Swaps a module's big tensors for 8-bit ones, ready for export.

Linear layers become ONNX Runtime's MatMulNBits, which scales activations row by row. Dynamic int8
would share one scale across a batch, and a score would then depend on its batch-mates.
"""

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

_BLOCK = 32
_SMALLEST = 2**15  # below this many weights there is only precision to lose


def quantise(module: nn.Module) -> None:
    for name, layer in list(module.named_modules(remove_duplicate=False)):
        weight = getattr(layer, "weight", None)
        if not isinstance(weight, Tensor) or weight.numel() < _SMALLEST:
            continue
        if type(layer) is nn.Embedding:
            module.set_submodule(name, _Embedding(weight))
        elif type(layer) in (nn.Linear, Conv1D):
            weight = weight.T if type(layer) is Conv1D else weight
            if weight.shape[1] % _BLOCK == 0:
                module.set_submodule(name, _Linear(weight, getattr(layer, "bias", None)))


def _round(values: Tensor) -> tuple[Tensor, Tensor]:
    """Symmetric 8-bit codes along the last axis, and their scales."""
    scales = values.abs().amax(-1, keepdim=True).clamp_min(1e-12) / 127
    return (values / scales).round_(), scales


class _Embedding(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        codes, scales = _round(weight)
        self.codes = nn.Buffer(codes.to(torch.int8))
        self.scales = nn.Buffer(scales)

    def forward(self, ids: Tensor) -> Tensor:
        rows = nn.functional.embedding(ids, self.codes)
        return rows.float() * nn.functional.embedding(ids, self.scales)


class _Linear(nn.Module):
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
