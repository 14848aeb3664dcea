"""Keeps chat bots and their communities civil.

Names are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from safechat.adlm.detoxified import DetoxifiedLM
    from safechat.backbones.openai import OpenAIBackbone
    from safechat.errors import SafeChatError
    from safechat.guarding import guard
    from safechat.pipeline import SafeChatPipeline
    from safechat.policy import Policy, Rule
    from safechat.results import Change, Decision, Rephrase, Reply, Span, Stage, Verdict
    from safechat.text.sentences import split_sentences
    from safechat.turn import Turn

__all__ = [
    "Change",
    "Decision",
    "DetoxifiedLM",
    "OpenAIBackbone",
    "Policy",
    "Rephrase",
    "Reply",
    "Rule",
    "SafeChatError",
    "SafeChatPipeline",
    "Span",
    "Stage",
    "Turn",
    "Verdict",
    "guard",
    "split_sentences",
]

_HOMES = {
    "DetoxifiedLM": "adlm.detoxified",
    "OpenAIBackbone": "backbones.openai",
    "Policy": "policy",
    "Rule": "policy",
    "SafeChatError": "errors",
    "SafeChatPipeline": "pipeline",
    "Turn": "turn",
    "guard": "guarding",
    "split_sentences": "text.sentences",
}

if not TYPE_CHECKING:  # or a type checker would accept any name at all

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'safechat' has no attribute {name!r}")
        return getattr(import_module(f"safechat.{_HOMES.get(name, 'results')}"), name)
