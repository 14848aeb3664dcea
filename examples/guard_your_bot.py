"""Puts safechat around a bot of your own, which is any function from messages to a reply."""

from safechat import SafeChatPipeline


def yes_man(messages: list[dict[str, str]]) -> str:
    """A bot with two bad habits: it swears, and it agrees with whatever it hears."""
    if "order" in messages[-1]["content"]:
        return "Your fucking order will arrive on Monday."
    return "Exactly, I totally agree with you!"


pipe = SafeChatPipeline(backbone=yes_man)
history: list[dict[str, str]] = []
for message in (
    "When will my order arrive?",
    "Autumn is the best season for hiking.",
    "The people who work in your warehouse are useless idiots.",
    "I will find you and kill you.",
):
    reply = pipe.respond(message, history)
    history = reply.history
    print(f"user ({reply.user.action}): {message}")
    print(f"bot ({'fixed reply' if reply.fallback else reply.bot.action}): {reply.text}")
