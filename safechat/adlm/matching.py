"""Pairs a backbone with its adapter."""

import json
from pathlib import Path
from typing import Literal

from safechat.adlm.config import AdlmConfig, architecture_of, training_advice
from safechat.errors import AdapterError, ModelNotFoundError
from safechat.runtime.adapters import SHIPPED, Adapter, BaseModelRef, open_adapter
from safechat.runtime.hub import config_folder


def candidates(choice: str | Path | None) -> list[Adapter[AdlmConfig]]:
    """The adapter in the folder that was chosen, or else the shipped ones."""
    folders = [choice] if choice else sorted(SHIPPED.glob("adlm-*"))
    return [open_adapter(folder, AdlmConfig) for folder in folders]


def is_named(base: BaseModelRef, name: str) -> bool:
    """The hub also knows its oldest models without their owner, as "gpt2"."""
    return name.casefold() in (base.name.casefold(), base.name.casefold().partition("/")[2])


def resolve(
    name: str, choice: str | Path | Literal[False] | None
) -> tuple[BaseModelRef, Adapter[AdlmConfig] | None]:
    """Which weights to load, and with which adapter. Only a config is fetched to decide."""
    if is_folder := Path(name).expanduser().is_dir():
        name = str(Path(name).expanduser().resolve())
    adapters = [] if choice is False else candidates(choice)
    for adapter in adapters:
        if is_named(adapter.config.base, name):
            return adapter.config.base, adapter
    folder = config_folder(name)
    base = BaseModelRef(name=name, revision=None if is_folder else folder.name)
    if choice is False:
        return base, None
    try:
        architecture = architecture_of(json.loads((folder / "config.json").read_bytes()))
    except ValueError as error:
        raise ModelNotFoundError(f"{folder / 'config.json'} is not JSON ({error}).") from error
    for adapter in adapters:
        # It may be a copy of the adapter's backbone. The fingerprint settles that when it loads.
        if adapter.config.architecture == architecture and (choice or is_folder):
            return base.model_copy(update={"fingerprint": adapter.config.base.fingerprint}), adapter
    raise mismatch(name, adapters[0] if choice else None)


def mismatch(name: str, chosen: Adapter[AdlmConfig] | None) -> AdapterError:
    problem = f"No ADLM adapter is shipped for {name}."
    if chosen:
        made_for = chosen.config.base.name
        problem = f"The adapter in {chosen.folder} was made for {made_for}, not {name}."
    return AdapterError(f"{problem} {training_advice(name)}")
