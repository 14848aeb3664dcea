"""The endpoints, as features for `safechat bench`: over loopback, in one process."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from aiohttp.test_utils import TestClient, TestServer

from safechat import SafeChatError, SafeChatPipeline
from safechat.evaluation.speed.features import Feature
from safechat_server.access import KEYS_VARIABLE
from safechat_server.app import create_app
from safechat_server.config import Config, HookConfig
from safechat_server.service import SERVICE

Texts = list[str]


def _batch(texts: Texts, history: Texts) -> dict[str, Any]:
    return {"texts": texts, "contexts": [history] * len(texts)}


def _conversation(texts: Texts, history: Texts) -> list[dict[str, str]]:
    turns = enumerate([*history, texts[0]])
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in turns]


def _flag(result: dict[str, Any]) -> str:
    return "flagged" if result["flagged"] else "allow"


def _rephrased(result: dict[str, Any]) -> str:
    if result["text"] is None:
        return "block"
    return "rephrase" if result["verdict"]["flagged"] else "allow"


@asynccontextmanager
async def features(pipe: SafeChatPipeline) -> AsyncIterator[list[Feature]]:
    hooks = {"bench": HookConfig(paths=("$.texts[*]",))}
    app = create_app(await pipe.aload(), Config(hooks=hooks), local_chat=True)
    app[SERVICE].ready = True
    keys = os.environ.get(KEYS_VARIABLE, "").replace(",", " ").split()

    def feature(
        path: str,
        body: Callable[[Texts, Texts], object],
        outcome: Callable[[Any], str] = lambda _: "answered",
        **traits: Any,
    ) -> Feature:
        async def run(texts: Texts, history: Texts) -> str:
            async with client.post(path, json=body(texts, history)) as response:
                answer = await response.json()
            if action := response.headers.get("X-SafeChat-Action"):  # a hook's
                return action
            if not response.ok:
                raise SafeChatError(f"{path} answered {response.status}: {answer}")
            return outcome(answer)

        return Feature(path, run, **traits)

    headers = {"X-Api-Key": keys[0]} if keys else {}
    async with TestClient(TestServer(app), headers=headers) as client:
        yield [
            feature("/v1/check", _batch, lambda got: _flag(got[0]), takes_batches=True),
            feature("/v1/filter", _batch, lambda got: got[0]["action"], takes_batches=True),
            feature(
                "/v1/rephrase",
                lambda texts, history: {"text": texts[0], "context": history},
                _rephrased,
                rude=True,
            ),
            feature(
                "/v1/respond",
                lambda texts, history: {"message": texts[0], "history": history},
                lambda got: got["user"]["action"],
            ),
            feature(
                "/v1/chat/completions",
                lambda *given: {"model": "any", "messages": _conversation(*given)},
                lambda got: got["choices"][0]["finish_reason"],
            ),
            feature(
                "/v1/moderations",
                lambda texts, _: {"input": texts},
                lambda got: _flag(got["results"][0]),
                takes_history=False,
                takes_batches=True,
            ),
            feature(
                "/v1alpha1/comments:analyze",
                lambda texts, _: {
                    "comment": {"text": texts[0]},
                    "requestedAttributes": {"TOXICITY": {}},
                },
                takes_history=False,
            ),
            feature(
                "/beta/litellm_basic_guardrail_api",
                lambda texts, history: {"input_type": "request", "texts": [*history, *texts]},
                lambda got: got["action"],
            ),
            feature("/v1/hooks/bench", _batch, takes_history=False, takes_batches=True),
        ]
