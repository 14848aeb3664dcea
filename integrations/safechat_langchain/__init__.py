"""safechat around any LangChain chat model."""

from importlib.util import find_spec

if not find_spec("langchain_core"):
    raise ImportError("Install safechat's extra. In a clone: pip install '.[langchain]'")

from safechat_langchain.model import GuardedChatModel

__all__ = ["GuardedChatModel"]
