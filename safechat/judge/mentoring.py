"""Lets the mentor, a large judge, label rows for the small one: every head of every row."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from safechat.judge.batches import Batch, Tokenise, batch_of, logits_of, texts_of
from safechat.judge.config import OWN_HEADS, PAIR_HEADS
from safechat.judge.model import JudgeModel
from safechat.judge.targets import Labelled, Row, Targets
from safechat.labels import STANCES
from safechat.training.prefetch import prefetched
from safechat.training.run import Run, progress


def opinions(
    mentor: JudgeModel, tokenise: Tokenise, rows: Sequence[Row], run: Run
) -> dict[str, Tensor]:
    """Probabilities for the rows' replies, and for their contexts and pairs where they have any."""
    size = 64 if run.device.type == "cpu" else 1024

    def prepare(start: int) -> Batch:
        group = rows[start : start + size]
        return batch_of(group, tokenise([text.text for text in texts_of(group)]))

    starts = range(0, len(rows), size)
    batches = prefetched(prepare, starts, run.device)
    found: dict[str, list[Tensor]] = {"replies": [], "contexts": [], "pairs": [], "stances": []}
    with torch.no_grad(), run.autocast():
        for _, batch in zip(progress(starts, "mentoring"), batches, strict=True):
            own, related = logits_of(mentor.eval(), batch, run.device)
            replies = len(own) - len(related)
            found["replies"].append(own[:replies].sigmoid())
            found["contexts"].append(own[replies:].sigmoid())
            found["pairs"].append(related[:, : len(PAIR_HEADS)].sigmoid())
            found["stances"].append(related[:, len(PAIR_HEADS) :].softmax(-1))
    return {name: torch.cat(parts).half() for name, parts in found.items()}


def relabelled(rows: Sequence[Row], found: Mapping[str, Tensor]) -> list[Row]:
    scores = {name: iter(values.tolist()) for name, values in found.items()}

    def merged(name: str, heads: Sequence[str], given: Targets, doubt: float) -> Targets:
        return {
            head: doubt * score + (1 - doubt) * given.get(head, score)
            for head, score in zip(heads, next(scores[name]), strict=True)
        }

    def relabel(row: Row) -> Row:
        # Raters disagree, so their label is worth as much as the mentor's. A line that was
        # written to be of a kind is of that kind.
        doubt = 0.1 if row.reply.kind else 0.5
        own = merged("replies", OWN_HEADS, row.reply.own, doubt)
        reply = Labelled(row.reply.text, own, row.reply.kind)
        if not row.context:
            return Row(reply)
        return Row(
            reply,
            Labelled(row.context.text, merged("contexts", OWN_HEADS, row.context.own, doubt)),
            merged("pairs", PAIR_HEADS, row.pair, doubt),
            merged("stances", STANCES, row.stance, doubt),
        )

    return list(map(relabel, rows))
