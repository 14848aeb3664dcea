"""The compile cache. An entry is built once, by a subprocess, and checked whenever it is opened."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xxhash
from filelock import FileLock

from safechat import errors
from safechat.runtime.cores import usable_cores
from safechat.runtime.storage import cache_dir
from safechat.runtime.unigram import write_pieces

ERROR_FILE = "error.json"
_DIGESTS_FILE = "digests.json"
_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Job:
    method: str  # the subpackage whose `export.build` makes the networks
    title: str  # for people, as in "Preparing {title}"
    arguments: Mapping[str, Any]  # for `build`, as JSON
    identity: str  # changes when the weights do, but not when they move


def compiled(job: Job) -> Path:
    """The folder that holds `job`'s compiled files."""
    folder = cache_dir() / "compiled" / f"{job.method}-{_key(job)}"
    if not _intact(folder):
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not _intact(folder):  # another process may have built it while this one waited
                    _build(job, folder)
        except OSError as error:
            state = "is damaged" if folder.is_dir() else "is not yet compiled for these versions"
            raise errors.CompileError(
                f"In {cache_dir()}, {job.title} {state}, and could not be written ({error}). "
                "Free some space, or set SAFECHAT_CACHE_DIR to a writable folder."
            ) from error
    if (folder / ERROR_FILE).exists():
        raise _reported(folder)
    return folder


def files_of(folder: Path) -> list[Path]:
    """Without the hidden ones that copying by way of a Mac leaves behind."""
    return [path for path in folder.iterdir() if not path.name.startswith(".")]


def _key(job: Job) -> str:
    """Covers the weights, the runtime, and the code that shapes the graphs."""
    method, runtime = _PACKAGE / job.method, _PACKAGE / "runtime"
    sources = (
        method / "model.py",
        method / "export.py",
        runtime / "quantise.py",
        runtime / "compiler.py",
    )
    parts = [job.identity, version("onnxruntime"), *(path.read_text("utf-8") for path in sources)]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


def _digests(folder: Path) -> dict[str, str]:
    def digest(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()

    return {path.name: digest(path) for path in files_of(folder) if path.name != _DIGESTS_FILE}


def _intact(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / _DIGESTS_FILE).read_bytes()) == _digests(folder))
    except (OSError, ValueError):
        return False


def _build(job: Job, folder: Path) -> None:
    reason = "its cached copy is damaged" if folder.exists() else "first use only"
    print(f"safechat: preparing {job.title} ({reason})", file=sys.stderr, flush=True)
    for leftover in folder.parent.glob(f"{folder.name}.*.draft"):  # from a build that was killed
        shutil.rmtree(leftover, ignore_errors=True)
    draft = folder.with_suffix(f".{os.getpid()}.draft")
    draft.mkdir()
    imports = os.pathsep.join(map(str, sys.path))
    try:
        # The child does the torch work, so that this process never has to import it.
        child = subprocess.run(
            [sys.executable, "-P", "-m", "safechat.runtime.compiler", job.method, str(draft)],
            input=json.dumps(job.arguments).encode(),
            stdout=subprocess.DEVNULL,
            env={"OMP_NUM_THREADS": str(usable_cores()), **os.environ, "PYTHONPATH": imports},
            check=False,
        )
        if child.returncode:
            raise errors.CompileError(
                f"Compiling {job.title} stopped with status {child.returncode}. If nothing above "
                "says why, it ran out of memory: free some and try again."
            )
        if not (draft / ERROR_FILE).exists():
            write_pieces(draft)
        elif type(error := _reported(draft)) is errors.CompileError:  # the child could not write
            raise OSError(str(error))
        elif not isinstance(error, errors.ExportError):
            # That a network has no ONNX form is worth remembering; other failures may pass.
            raise error
        (draft / _DIGESTS_FILE).write_text(json.dumps(_digests(draft)), "utf-8")
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _reported(folder: Path) -> errors.SafeChatError:
    name, message = json.loads((folder / ERROR_FILE).read_bytes())
    error: errors.SafeChatError = getattr(errors, name)(message)
    return error
