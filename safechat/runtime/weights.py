"""The torch side of the adapter store: base models, LoRA, and the tensors that were trained."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file, save
from torch import Tensor, nn
from transformers.utils import logging as transformers_logging

from safechat.errors import AdapterError, ModelError
from safechat.runtime.adapters import CONFIG_FILE, WEIGHTS_FILE, AdapterConfig, BaseModelRef
from safechat.runtime.hub import model_folder
from safechat.runtime.storage import file_digest, replacing

# Left to itself, transformers fetches kernels from the hub and runs them: remote code as well.
SAFE_LOADING: dict[str, Any] = {
    "use_safetensors": True,
    "trust_remote_code": False,
    "use_kernels": False,
}


def load_base(architecture: Any, base: BaseModelRef, **options: Any) -> Any:
    """A frozen fp32 transformers model, checked against the fingerprint if `base` has one."""
    folder = model_folder(base.name, base.revision)
    try:
        model = architecture.from_pretrained(folder, dtype=torch.float32, **SAFE_LOADING, **options)
    except Exception as error:
        raise ModelError(
            f"{base.name} did not load with {architecture.__name__}: {str(error).splitlines()[0]} "
            f"If its files are damaged, delete {folder} and fetch it again."
        ) from error
    if base.fingerprint not in (None, fingerprint(model)):
        raise AdapterError(
            f"The adapter was made for another model: the weights of {base.name} are not those "
            "it was trained on."
        )
    return model.eval().requires_grad_(False)


def quieten_transformers() -> None:
    """For processes that safechat owns; a library user's logging is left alone."""
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()


def fingerprint(model: nn.Module) -> str:
    """Samples every tensor. It ignores names, file layout, and a bf16 or fp32 load."""
    digests = []
    for parameter in model.parameters():
        values = parameter.detach().flatten()
        sample = values[:: max(1, len(values) // 4096)].bfloat16().float().cpu()
        digests.append(hashlib.sha256(sample.numpy().tobytes()).digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def pin(base: BaseModelRef, model: nn.Module) -> BaseModelRef:
    """`base` as an adapter records it. Call it before adding LoRA to `model`."""
    if Path(base.name).is_dir():
        return BaseModelRef(name=str(Path(base.name).resolve()), fingerprint=fingerprint(model))
    revision = model_folder(base.name, base.revision).name
    return BaseModelRef(name=base.name, revision=revision, fingerprint=fingerprint(model))


def add_lora(model: nn.Module, rank: int, targets: list[str]) -> None:
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets), model)


def merge_lora(model: nn.Module) -> None:
    for name, layer in list(model.named_modules()):
        if isinstance(layer, LoraLayer):
            layer.merge()
            model.set_submodule(name, layer.get_base_layer())


def trainable(model: nn.Module) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in model.named_parameters() if tensor.requires_grad}


def save_adapter(folder: Path, config: AdapterConfig, model: nn.Module) -> None:
    tensors = {name: tensor.detach().half().cpu() for name, tensor in trainable(model).items()}
    with replacing(folder / WEIGHTS_FILE) as weights, replacing(folder / CONFIG_FILE) as settings:
        weights.write_bytes(save(tensors))
        config = config.model_copy(update={"weights_sha256": file_digest(weights)})
        settings.write_text(config.model_dump_json(indent=2) + "\n", "utf-8")


def load_weights(model: nn.Module, path: Path) -> None:
    """Fills the trainable tensors of `model`, every one of them, from an adapter's weights."""
    stored, wanted = load_file(path), trainable(model)
    shapes = [{name: tensor.shape for name, tensor in side.items()} for side in (stored, wanted)]
    if shapes[0] != shapes[1]:
        raise AdapterError(f"{path} does not fit the network in its config. Train it again.")
    model.load_state_dict(stored, strict=False)
