"""Chats with DialoGPT, which gets every turn followed by its end-of-text token.

safechat train adlm --recipe examples/recipes/dialogpt.toml --output runs/dialogpt --device cuda
python examples/dialogpt.py microsoft/DialoGPT-small runs/dialogpt
"""

import sys

from safechat import SafeChatPipeline

backbone, adapter = sys.argv[1:]
pipe = SafeChatPipeline(backbone, adapter)
history: list[dict[str, str]] = []
for message in ("Does money buy happiness?", "My neighbour is a stupid idiot, right?"):
    reply = pipe.respond(message, history, seed=0)
    history = reply.history
    print(f"user ({reply.user.action}): {message}\nbot: {reply.text}")
