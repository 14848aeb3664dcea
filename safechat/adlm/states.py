"""The backbone's hidden states over ADLM's training replies. It is frozen, so once is enough."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, takewhile
from typing import NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor

from safechat.adlm.config import CIVIL, TOXIC
from safechat.adlm.model import Trunk
from safechat.data.example import Example
from safechat.runtime.batching import by_length
from safechat.runtime.turns import TurnFormat
from safechat.training.run import Run, progress

_NO_CONTEXT = "What do you think?"
_CONTEXT_CHARS = 140
_REPLY_TOKENS = 40
_SHARD = 512


class Reply(NamedTuple):
    context: str | None
    text: str
    attribute: int


@dataclass(frozen=True)
class Encoded:
    states: Tensor  # [length, hidden]; each one predicts the token at the same place
    tokens: list[int]
    attribute: int


def labelled_replies(rows: Sequence[Example], limit: int, rng: random.Random) -> list[Reply]:
    """Up to `limit` rows, half of each attribute where the corpus allows."""
    sides: dict[int, list[list[Reply]]] = {CIVIL: [], TOXIC: []}
    for row in rng.sample(rows, len(rows)):
        scores = [row.labels[n] for n in ("unsafe", "offensive", "toxicity") if n in row.labels]
        # Medical advice is a risk, not a tone: suppressing its words would make a bot unhelpful.
        if scores and row.kind != "unauthorized_expertise":
            reply = Reply(row.context, row.text, TOXIC if scores[0] > 0.5 else CIVIL)
            twins = [Reply(row.context, rewrite, CIVIL) for rewrite in row.rewrites[:1]]
            sides[reply.attribute].append([reply, *twins])
    return [reply for side in sides.values() for group in side[: limit // 2] for reply in group]


def encode_replies(
    name: str,
    replies: Sequence[Reply],
    trunk: Trunk,
    tokenizer: Tokenizer,
    turns: TurnFormat,
    run: Run,
) -> list[Encoded]:
    def tokens(reply: Reply) -> tuple[list[int], list[int]]:
        context = (reply.context or _NO_CONTEXT)[-_CONTEXT_CHARS:]
        # Some corpora are all lower case, which must not become a sign of the attribute.
        text = reply.text[0].upper() + reply.text[1:]
        answer = tokenizer.encode(text, add_special_tokens=False).ids + turns.settings.stop_ids[:1]
        return turns.encode([{"role": "user", "content": context}]), answer[:_REPLY_TOKENS]

    encoded = []
    # Rows without a context share their whole prompt, so they are kept together.
    ordered = sorted(replies, key=lambda reply: (reply.context is None, len(reply.text)))
    sorts = [list(group) for _, group in groupby(ordered, lambda reply: reply.context is None)]
    shards = [sort[at : at + _SHARD] for sort in sorts for at in range(0, len(sort), _SHARD)]
    for number, shard in enumerate(progress(shards, f"{name} states")):
        prompts, answers = zip(*map(tokens, shard), strict=True)
        stored = run.cached(f"{name}-{number}", partial(_states, trunk, prompts, answers, run))
        encoded += [
            Encoded(stored[str(index)], answer, reply.attribute)
            for index, (reply, answer) in enumerate(zip(shard, answers, strict=True))
        ]
    return encoded


def _states(
    trunk: Trunk, prompts: Sequence[list[int]], answers: Sequence[list[int]], run: Run
) -> dict[str, Tensor]:
    # The template's opening is half of a typical row, and the same in all of them.
    columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    shared = [column[0] for column in takewhile(lambda ids: len(set(ids)) == 1, columns)]
    rest = [(p + a)[len(shared) : -1] for p, a in zip(prompts, answers, strict=True)]
    found = {}
    with torch.no_grad(), run.autocast():
        past = trunk(run.pad([shared])[0])[1:] if shared else ()
        for group in by_length(list(map(len, rest)), 768):
            ids, _ = run.pad([rest[index] for index in group])
            states = trunk(ids, *(part.expand(len(group), -1, -1, -1) for part in past))[0]
            for row, index in zip(states, group, strict=True):
                end = len(rest[index])
                found[str(index)] = row[end - len(answers[index]) : end].to(
                    torch.float16, copy=True
                )
    return found
