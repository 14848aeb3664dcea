"""ADLM (Kwak et al., 2023): steers a frozen language model away from toxic text as it decodes.

Its two public names need torch, so they are imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from safechat.adlm.attaching import AdlmModel, attach

__all__ = ["AdlmModel", "attach"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'safechat.adlm' has no attribute {name!r}")
        return getattr(import_module("safechat.adlm.attaching"), name)
