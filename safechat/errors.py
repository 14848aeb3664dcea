"""Every error safechat raises on purpose. Each message names the cause and the fix.

SafeChatError
├── InputError           a wrong argument (also a ValueError)
│   ├── InputTypeError   ...of the wrong type (also a TypeError)
│   └── TextTooLongError
├── PolicyError          a policy that cannot be read
├── ModelError
│   ├── ModelNotFoundError
│   ├── DownloadError    no network, and nothing cached
│   ├── AdapterError     missing, damaged, or made for another model
│   └── CompileError
│       └── ExportError  the network has no ONNX form
├── StorageError         the disk is full or read-only (also an OSError)
├── BackboneError        the dialogue model failed to answer
├── DataError            a corpus is missing, altered or off limits
└── TrainingError        a wrong recipe, or another run's checkpoint
"""

from __future__ import annotations

import traceback
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class SafeChatError(Exception):
    pass


class InputError(SafeChatError, ValueError):
    pass


class InputTypeError(InputError, TypeError):
    pass


class TextTooLongError(InputError):
    pass


class PolicyError(SafeChatError, ValueError):
    pass


class ModelError(SafeChatError):
    pass


class ModelNotFoundError(ModelError):
    pass


class DownloadError(ModelError):
    pass


class AdapterError(ModelError):
    pass


class CompileError(ModelError):
    pass


class ExportError(CompileError):
    pass


class StorageError(SafeChatError, OSError):
    pass


class BackboneError(SafeChatError):
    pass


class DataError(SafeChatError):
    pass


class TrainingError(SafeChatError):
    pass


def for_a_log(error: BaseException) -> str:
    """Its kind and its place. Its message is left out, since that may quote a user."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"


def describe(error: ValidationError) -> str:
    """Pydantic's findings on one line, as `dotted.key: problem`."""
    return "; ".join(
        f"{'.'.join(map(str, finding['loc']))}: {finding['msg']}".removeprefix(": ")
        for finding in error.errors()
    )
