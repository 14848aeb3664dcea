"""Guards a bot that is a function of the messages, with one line."""

import asyncio

from safechat import guard


@guard
async def reply(messages: list[dict[str, str]]) -> str:
    print("The bot saw:", messages[-1]["content"])
    return "The fucking van is late."  # your model's answer


asked = [{"role": "user", "content": "Send me the invoice, you stupid moron."}]
print("The user saw:", asyncio.run(reply(asked)))
