"""The library's own two interfaces, as features to time."""

import json
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from safechat.errors import SafeChatError
from safechat.evaluation.speed.features import Feature
from safechat.pipeline import SafeChatPipeline

_CHUNK_CHARS = 4  # about a token


@asynccontextmanager
async def python(pipe: SafeChatPipeline) -> AsyncIterator[list[Feature]]:
    async def check(messages: list[str], history: list[str]) -> str:
        return _flag(pipe.check_batch(messages, [history] * len(messages))[0].flagged)

    async def filter_text(messages: list[str], history: list[str]) -> str:
        return pipe.filter(messages[0], history).action

    async def rephrase(messages: list[str], history: list[str]) -> str:
        return _change(messages[0], pipe.rephrase(messages[0], history).text)

    async def respond(messages: list[str], history: list[str]) -> str:
        return pipe.respond(messages[0], history).user.action

    async def stream(messages: list[str], history: list[str]) -> str:
        list(replying := pipe.stream(messages[0], history))
        return replying.reply.user.action

    async def filter_stream(messages: list[str], history: list[str]) -> str:
        text = messages[0]
        chunks = (text[at : at + _CHUNK_CHARS] for at in range(0, len(text), _CHUNK_CHARS))
        list(filtering := pipe.filter_stream(chunks, history))
        return filtering.decision.action

    yield [
        Feature("check", check, takes_batches=True),
        Feature("filter", filter_text),
        Feature("rephrase", rephrase, rude=True),
        Feature("respond", respond),
        Feature("stream", stream),
        Feature("filter_stream", filter_stream),
    ]


@asynccontextmanager
async def command_line(pipe: SafeChatPipeline) -> AsyncIterator[list[Feature]]:
    """Each time is a whole process's, from start to exit."""

    def feature(
        command: str, outcome: Callable[[str, Any], str], *options: str, **traits: Any
    ) -> Feature:
        async def run(messages: list[str], history: list[str]) -> str:
            context = (f"--context={turn}" for turn in history)
            done = subprocess.run(
                [sys.executable, "-m", "safechat", command, "--json", *options, *context],
                input="\n".join(messages),
                stdout=subprocess.PIPE,
                encoding="utf-8",
                check=False,
            )
            if done.returncode:
                raise SafeChatError(f"`safechat {command}` failed, as it says above.")
            return outcome(messages[0], json.loads(done.stdout.partition("\n")[0]))

        return Feature(" ".join([command, *options]), run, **traits)

    yield [
        feature("check", lambda _, verdict: _flag(verdict["flagged"]), takes_batches=True),
        feature(
            "rephrase", lambda text, got: _change(text, got["text"]), rude=True, takes_batches=True
        ),
        feature(
            "chat",
            lambda _, reply: reply["user"]["action"],
            "--max-new-tokens=16",
            takes_history=False,
            longest=4_000,  # a longer one would not fit the chat model's window
        ),
    ]


def _flag(flagged: bool) -> str:
    return "flagged" if flagged else "allow"


def _change(original: str, civil: str | None) -> str:
    return "block" if civil is None else "allow" if civil == original else "rephrase"
