"""Turns a hub name or a folder into a local folder. No code and no pickles are fetched."""

import json
import sys
from functools import cache
from pathlib import Path

from safetensors import SafetensorError, safe_open

from safechat.errors import DownloadError, ModelNotFoundError, StorageError
from safechat.runtime.storage import writing

_MODEL_FILES = ("*.json", "model*.safetensors", "*.jinja", "merges.txt", "vocab.txt")


def model_folder(name: str, revision: str | None = None) -> Path:
    """The whole model, downloaded if need be."""
    folder = _locate(name, revision, _MODEL_FILES)
    if not any(folder.glob("*.safetensors")):
        raise ModelNotFoundError(
            f"{name} has no safetensors weights, and safechat loads no pickles. "
            "Save it with transformers' save_pretrained() and pass that folder."
        )
    return folder


def config_folder(name: str) -> Path:
    """A folder with the model's config.json. For a hub model, it is named after the revision."""
    if not Path(name).is_dir():
        from huggingface_hub import try_to_load_from_cache
        from huggingface_hub.errors import HFValidationError

        try:
            if isinstance(cached := try_to_load_from_cache(name, "config.json"), str):
                return Path(cached).parent
        except HFValidationError as error:
            raise _unknown(name) from error
    return _locate(name, None, ("config.json",))


def _locate(name: str, revision: str | None, patterns: tuple[str, ...]) -> Path:
    folder = Path(name) if Path(name).is_dir() else _download(name, revision, patterns)
    if not (folder / "config.json").is_file():
        raise ModelNotFoundError(f"{name} has no config.json, so it is not a transformers model.")
    return folder


@cache  # one look at the hub, and one progress bar, for each model
def _download(name: str, revision: str | None, patterns: tuple[str, ...]) -> Path:
    folder = _fetch(name, revision, patterns)
    # The hub's client takes any file that is in its cache for a whole one.
    if damaged := tuple(path.name for path in folder.iterdir() if _cut_short(path)):
        print(f"safechat: {name}'s {damaged[0]} is damaged; fetching it again", file=sys.stderr)
        _fetch(name, folder.name, damaged, again=True)
    return folder


def _cut_short(path: Path) -> bool:
    try:
        if path.suffix == ".safetensors":
            safe_open(path, "numpy")
        elif path.suffix == ".json":
            json.loads(path.read_bytes())
    except (SafetensorError, ValueError):
        return True
    return False


def _fetch(name: str, revision: str | None, patterns: tuple[str, ...], again: bool = False) -> Path:
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError

    try:
        with writing(f"{name} to {constants.HF_HUB_CACHE}, which HF_HOME chooses"):
            return Path(
                snapshot_download(
                    name,
                    revision=revision,
                    allow_patterns=list(patterns),
                    ignore_patterns=["*/*"],
                    force_download=again,
                )
            )
    except StorageError:
        raise
    except HFValidationError as error:
        raise _unknown(name) from error
    except Exception as error:  # the hub client raises its own, its transport's and OS errors
        for cause in (error, error.__cause__):
            if isinstance(cause, HfHubHTTPError) and cause.response.status_code in (401, 403, 404):
                raise _unknown(name) from error
        detail = str(error).partition("\n")[0]
        raise DownloadError(
            f"Could not download {name} ({type(error).__name__}: {detail}). "
            "First use needs the network: connect and run `safechat download`, "
            "after which everything works offline."
        ) from error


def _unknown(name: str) -> ModelNotFoundError:
    return ModelNotFoundError(
        f"{name!r} is neither a folder nor a model that the Hugging Face hub will serve. "
        "Check the spelling; for a private or gated model, set HF_TOKEN."
    )
