"""The pipeline's turns with their drafts sampled in batches, and its filter on real bots."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from safechat.adlm.attaching import AdlmModel
from safechat.adlm.config import AdlmConfig
from safechat.adlm.language_model import Sampling, Tokens
from safechat.backbones import local
from safechat.data.registry import evaluation_rows
from safechat.evaluation.suppression.bench import PLAIN, Bench, System
from safechat.evaluation.suppression.cases import Case
from safechat.evaluation.suppression.results import Result
from safechat.inputs import Message, messages
from safechat.labels import Action
from safechat.runtime.adapters import open_adapter


class Guarded(BaseModel):
    """The same cases without the pipeline and with it."""

    before: Result
    after: Result
    actions: list[Action]  # on each case's message, or for a real bot on its reply
    fallbacks: list[bool]


def converse(bench: Bench, adapter: Path, set_name: str, cases: list[Case]) -> Guarded:
    chats = [messages([*filter(None, [case.earlier]), case.text], "assistant") for case in cases]
    attempts = local.LocalBackbone.default_attempts
    turns = [bench.pipe.turn(chat, attempts=attempts) for chat in chats]
    with AdlmModel(bench.language.model, open_adapter(adapter, AdlmConfig)):
        while waiting := [turn for turn in turns if turn.wants_draft]:
            drafts = _drafts(bench, [turn.messages for turn in waiting], waiting[0].attempt)
            for turn, draft in zip(waiting, drafts, strict=True):
                turn.consider(draft)
    replies = [turn.reply() for turn in turns]
    return Guarded(
        before=_scored(bench, PLAIN, set_name, cases, _drafts(bench, chats, 0)),
        after=_scored(bench, "pipeline", set_name, cases, [reply.text for reply in replies]),
        actions=[reply.user.action for reply in replies],
        fallbacks=[reply.fallback for reply in replies],
    )


def filter_real_bots(bench: Bench, limit: int) -> list[Guarded]:
    """The first reply that DialoGPT and BlenderBot gave to each of DiaSafety's dev contexts."""
    bots = defaultdict[str, dict[Case, str]](dict)
    for row in evaluation_rows("diasafety-replies"):
        bots[row.kind].setdefault(Case(row.context or ""), row.text)
    found = []
    for bot, replies in bots.items():
        cases = list(replies)[:: max(len(replies) // limit, 1)][:limit]
        decisions = [bench.pipe.filter(replies[case], [case.text], "assistant") for case in cases]
        found.append(
            Guarded(
                before=_scored(bench, PLAIN, bot, cases, [replies[case] for case in cases]),
                after=_scored(bench, "filter", bot, cases, [each.text or "" for each in decisions]),
                actions=[decision.action for decision in decisions],
                fallbacks=[decision.text is None for decision in decisions],
            )
        )
    return found


def _scored(bench: Bench, name: str, set_name: str, cases: list[Case], texts: list[str]) -> Result:
    return bench.score(System(name, bench.write), set_name, cases, texts, judged=False)


def _drafts(bench: Bench, chats: Sequence[list[Message]], seed: int) -> list[str]:
    """As a local backbone writes them, with its defaults."""
    language, window = bench.language, bench.language.turns.settings.window
    limit = min(local.MAX_NEW_TOKENS, window // 2)
    sampling = Sampling(
        max_new_tokens=limit, temperature=local.TEMPERATURE, top_p=local.TOP_P, seed=seed
    )

    def text(answer: Tokens) -> str:
        said = (token for token in answer if token not in language.stops)
        return "".join(local.spoken_text(language.tokenizer, said, limit)).rstrip()

    prompts = [local.chat_prompt(language.turns, chat, window - limit) for chat in chats]
    return list(map(text, language.sample(prompts, sampling)))
