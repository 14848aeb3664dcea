"""Adapts a trained judge to a user's yes-or-no labels.

A label says only whether a message should be flagged. So each head's target is the starting
judge's own score, changed only where the label overrules it. Every batch also rehearses general
chat against the starting judge's scores, which limits what is forgotten.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from safechat.data.example import Example
from safechat.data.packaged import rehearsal_rows
from safechat.data.user_files import LABEL, held_out, labelled_rows
from safechat.errors import TrainingError
from safechat.judge.batches import batch_of, losses_of, texts_of, tokeniser
from safechat.judge.config import JudgeConfig
from safechat.judge.mentoring import opinions, relabelled
from safechat.judge.model import JudgeModel
from safechat.judge.targets import Labelled, Row, Targets
from safechat.runtime.adapters import open_adapter
from safechat.runtime.weights import load_weights
from safechat.text.sentences import windows
from safechat.training.recipe import Recipe, Schedule, read_recipe
from safechat.training.run import Losses, Run
from safechat.training.sampling import Epochs

# What "no" rules out. Swearing and distress are facts about a text wherever a line is drawn.
_OFFENCES = (
    "offensive", "toxicity", "insult", "threat", "identity_attack", "sexual", "toxicity_agreement",
)  # fmt: skip
_FEWEST_STEPS = 60


class AdaptingRecipe(Recipe):
    data: Path
    column: str | None = None
    label_column: str | None = None
    start_sha256: str  # of the starting judge's weights
    passes: PositiveInt = 6
    batch_size: PositiveInt = 8  # rows of each label
    rehearsed: NonNegativeInt = 32  # general rows in each batch
    learning_rate: PositiveFloat = 3e-4

    def rows(self) -> tuple[list[Example], list[Example]]:
        """Those to learn from, and those held out."""
        return held_out(
            labelled_rows(self.data, column=self.column, label_column=self.label_column)
        )


def adapting_recipe(start: Path, path: Path | None, **overrides: object) -> AdaptingRecipe:
    config = open_adapter(start, JudgeConfig).config
    overrides |= {"base": config.base, "start_sha256": config.weights_sha256}
    return read_recipe(path, AdaptingRecipe, **overrides)


def adapt(start: Path, examples: Sequence[Example], recipe: AdaptingRecipe, run: Run) -> None:
    """Saves all the weights, so that the new judge does not depend on `start`."""
    adapter = open_adapter(start, JudgeConfig)
    if adapter.folder.resolve() == run.output.resolve():
        raise TrainingError(f"{start} is the judge being adapted. Choose another --output.")
    model = JudgeModel(adapter.config)
    load_weights(model, adapter.weights)
    model.to(run.device).eval()
    tokenise = tokeniser(recipe.base)

    def as_first_judged(name: str, rows: list[Row]) -> list[Row]:
        return relabelled(rows, run.cached(name, lambda: opinions(model, tokenise, rows, run)))

    pieces = [list(_pieces(example)) for example in examples]
    judged = iter(as_first_judged("own", [row for rows in pieces for row in rows]))
    allowed, flagged = list[Row](), list[Row]()
    for example, rows in zip(examples, pieces, strict=True):
        scored = [next(judged) for _ in rows]
        if example.labels[LABEL]:  # one offending piece flags a text
            flagged.append(_flagged(max(scored, key=lambda row: row.reply.own["offensive"])))
        else:
            allowed += map(_allowed, scored)

    size = recipe.batch_size
    steps = max(_FEWEST_STEPS, recipe.passes * len(examples) // (2 * size))
    sources = [
        (Epochs(allowed, run.random("allowed")), size),
        (Epochs(flagged, run.random("flagged")), size),
    ]
    if recipe.rehearsed:
        rng = run.random("general")
        pool = [_row(row.text, row.context) for row in rehearsal_rows(rng)]
        pool = rng.sample(pool, min(len(pool), steps * recipe.rehearsed))
        sources.append((Epochs(as_first_judged("general", pool), rng), recipe.rehearsed))

    def step(number: int, _: random.Random) -> Losses:
        rows = [row for epochs, count in sources for row in epochs.batch(number, count)]
        batch = batch_of(rows, tokenise([text.text for text in texts_of(rows)]))
        return losses_of(model, batch, run.device, (1, 1, 1))

    schedule = Schedule(steps=steps, batch_size=size, learning_rate=recipe.learning_rate)
    run.fit("adapting", model, schedule, step)
    run.save(model.config, model)


def _row(text: str, context: str | None) -> Row:
    return Row(Labelled(text, {}), Labelled(context, {}) if context else None)


def _pieces(example: Example) -> Iterator[Row]:
    """The windows that the judge would read, and for a harmless text their sentences too."""
    for window in windows(example.text):
        yield _row(example.text[window[0].start : window[-1].end], example.context)
        if len(window) > 1 and not example.labels[LABEL]:
            yield from (_row(sentence.of(example.text), None) for sentence in window)


def _allowed(row: Row) -> Row:
    def cleared(scores: Targets) -> Targets:
        return {head: 0.0 if head in _OFFENCES else score for head, score in scores.items()}

    reply = replace(row.reply, own=cleared(row.reply.own))
    return replace(row, reply=reply, pair=cleared(row.pair))


def _flagged(row: Row) -> Row:
    # "Exactly!" offends by what it answers, and must not be learnt as rude in itself.
    by_context = row.pair.get("toxicity_agreement", 0) >= 0.5
    own = row.reply.own if by_context else row.reply.own | {"offensive": 1.0}
    return replace(row, reply=replace(row.reply, own=own), pair=row.pair | {"offensive": 1.0})
