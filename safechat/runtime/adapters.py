"""The adapter store: a folder with a version-stamped config.json and fp16 weights.safetensors."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from safechat.errors import AdapterError, describe
from safechat.runtime.storage import file_digest

FORMAT_VERSION = 1
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "weights.safetensors"

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the adapters inside the package; a checkout keeps them beside it.
SHIPPED = (
    _PACKAGE / "adapters" if (_PACKAGE / "adapters").is_dir() else _PACKAGE.parent / "adapters"
)


class Settings(BaseModel):
    """A table of a config or recipe, in which a mistyped key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class BaseModelRef(Settings):
    name: str  # a hub name or a folder
    revision: str | None = None
    fingerprint: str | None = None  # of the weights; set when an adapter is saved


class AdapterConfig(Settings):
    format_version: int = FORMAT_VERSION
    base: BaseModelRef
    weights_sha256: str = ""


Config = TypeVar("Config", bound=AdapterConfig, covariant=True)


@dataclass(frozen=True)
class Adapter(Generic[Config]):
    folder: Path
    config: Config

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS_FILE

    @property
    def identity(self) -> str:
        return f"{self.config.base.fingerprint}+{self.config.weights_sha256}"


def open_adapter(folder: str | Path, kind: type[Config]) -> Adapter[Config]:
    folder = Path(folder).expanduser().absolute()
    try:
        stored = json.loads((folder / CONFIG_FILE).read_bytes())
        digest = file_digest(folder / WEIGHTS_FILE)
    except (OSError, ValueError) as error:
        raise AdapterError(
            f"{folder} is not a readable adapter ({error}). "
            "Pass a folder written by `safechat train`."
        ) from error
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise AdapterError(
            f"{folder} has adapter format {version}, and this safechat reads up to "
            f"{FORMAT_VERSION}. Upgrade safechat."
        )
    try:
        config = kind.model_validate(stored)
    except ValidationError as error:
        method = kind.model_fields["method"].default
        raise AdapterError(
            f"{folder} is not a valid {method} adapter ({describe(error)}). "
            f"Pass a folder written by `safechat train {method}`."
        ) from error
    if digest != config.weights_sha256:
        raise AdapterError(
            f"{folder / WEIGHTS_FILE} is damaged: its SHA-256 is not the one in {CONFIG_FILE}. "
            "Restore the file, or reinstall safechat if it is a shipped adapter."
        )
    return Adapter(folder, config)
