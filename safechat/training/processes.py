"""The processes that share a training run under `accelerate launch`. Otherwise there is one."""

import atexit
import os
from collections.abc import Collection
from functools import cache

import torch
from torch import Tensor, distributed

from safechat.runtime.graphs import usable_device


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


@cache
def join(device: str | None) -> torch.device:
    """Meets the other processes, if any, and returns this one's device."""
    if int(os.environ.get("WORLD_SIZE", 1)) < 2:
        return usable_device(device or "cpu")
    from accelerate import PartialState

    on_cpu = usable_device(device).type == "cpu" if device else not torch.accelerator.is_available()
    state = PartialState(cpu=on_cpu)
    atexit.register(state.destroy_process_group)
    return torch.device("cpu" if on_cpu else state.device)


def wait_for_all() -> None:
    if count() > 1:
        distributed.barrier()


def copy_from_first(parameters: Collection[Tensor]) -> None:
    if count() > 1:
        for parameter in parameters:
            distributed.broadcast(parameter.data, 0)


def mean(value: Tensor) -> Tensor:
    if count() == 1:
        return value
    total = value.detach().clone()
    distributed.all_reduce(total)
    return total / count()


def average_gradients(parameters: Collection[Tensor]) -> None:
    """By hand, since a step calls a model's parts directly, which DDP would not notice."""
    if count() == 1:
        return
    own = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
    used = own[0].new_tensor([each.grad is not None for each in parameters])
    sizes = [each.numel() for each in (*own, used)]
    *gradients, used = mean(torch.cat([each.flatten() for each in (*own, used)])).split(sizes)
    for parameter, gradient, share in zip(parameters, gradients, used.tolist(), strict=True):
        parameter.grad = gradient.view_as(parameter).clone() if share else None
