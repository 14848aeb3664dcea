"""Finds a corpus file in SAFECHAT_DATA_DIR, or downloads its pinned upstream copy."""

import hashlib
import os
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

import httpx

from safechat.errors import DataError
from safechat.runtime.network import retrying
from safechat.runtime.storage import cache_dir, file_digest, replacing

UPSTREAM = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Source:
    location: str  # repository/commit/path
    sha256: str


@cache
def sources() -> dict[str, Source]:
    """Every pinned file, by `corpus/name`."""
    pinned = tomllib.loads(Path(__file__).with_name("sources.toml").read_text("utf-8"))
    return {
        f"{corpus}/{PurePosixPath(path).name}": Source(
            f"{entry['repository']}/{entry['commit']}/{path}", sha256
        )
        for corpus, entry in pinned.items()
        for path, sha256 in entry["sha256"].items()
    }


def data_dir() -> Path | None:
    folder = os.environ.get("SAFECHAT_DATA_DIR")
    return Path(folder).expanduser() if folder else None


def fetch(name: str) -> Path:
    """The path of `corpus/name`, checked against its pinned SHA-256."""
    source = sources()[name]
    if folder := data_dir():
        path = folder / name
        if not path.is_file():
            raise DataError(
                f"{path} is missing. Add it, or unset SAFECHAT_DATA_DIR to download it."
            )
        if file_digest(path) != source.sha256:
            raise DataError(
                f"{path} differs from the pinned upstream file. "
                "Restore it, or unset SAFECHAT_DATA_DIR to download it."
            )
        return path
    path = cache_dir() / "data" / name
    if not path.is_file() or file_digest(path) != source.sha256:
        _download(f"{UPSTREAM}/{source.location}", source.sha256, path)
    return path


def _download(url: str, sha256: str, path: Path) -> None:
    def get() -> bytes:
        return httpx.get(url, timeout=60, follow_redirects=True).raise_for_status().content

    try:
        content = retrying(attempts=4)(get)
    except httpx.HTTPError as error:
        raise DataError(
            f"Could not download {url} ({error}). "
            "Check the network, or point SAFECHAT_DATA_DIR at a copy of the corpora."
        ) from error
    if hashlib.sha256(content).hexdigest() != sha256:
        raise DataError(
            f"{url} does not have the pinned SHA-256, so it was not saved. "
            "Check for a proxy that alters downloads, or set SAFECHAT_DATA_DIR."
        )
    with replacing(path) as draft:
        draft.write_bytes(content)
