"""Trains the judge: a large mentor learns from the corpora, and the small judge from both.

The mentor also labels made-up variants of the corpora's texts, which show the judge far more of
its opinions than the corpora alone could.
"""

import random
from collections.abc import Callable, Mapping, Sequence

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator
from torch import Tensor

from safechat.data.registry import training_rows
from safechat.judge.batches import Batch, batch_of, losses_of, texts_of, tokeniser
from safechat.judge.config import OWN_HEADS, JudgeConfig
from safechat.judge.mentoring import opinions, relabelled
from safechat.judge.mixing import Mixer, roughen, variants
from safechat.judge.model import JudgeModel
from safechat.judge.switching import Switcher
from safechat.judge.targets import LABELLERS, Row
from safechat.judge.teacher import teacher_scores
from safechat.runtime.adapters import BaseModelRef, Settings
from safechat.runtime.weights import merge_lora
from safechat.training import processes
from safechat.training.prefetch import Ahead
from safechat.training.recipe import Recipe, Schedule
from safechat.training.run import Run
from safechat.training.sampling import Epochs

# People rarely disagree in ToxiChat. The mentor's labels carry this balance on to the judge.
_BALANCED_STANCES, _STANCES_AS_GIVEN = (0.7, 1.4, 2.6), (1.0, 1.0, 1.0)


class Share(Settings):
    rows: PositiveInt | None = None  # a random sample of this size; all rows if left out
    repeat: PositiveInt = 1


class Mentor(Settings):
    base: BaseModelRef
    lora_rank: PositiveInt
    schedule: Schedule
    variants: NonNegativeInt  # how many made-up rows it labels


class JudgeRecipe(Recipe):
    teacher: BaseModelRef
    mentor: Mentor | None = None
    layers: PositiveInt | None = None
    lora_rank: PositiveInt
    head_width: PositiveInt
    temperatures: dict[str, PositiveFloat] = Field(default_factory=dict)
    longest_chars: PositiveInt  # longer texts are left out
    switched_share: float = Field(0, ge=0, le=1)  # of texts, put into other languages' tokens
    corpora: dict[str, Share]
    encoder: Schedule

    @field_validator("corpora")
    @classmethod
    def _usable(cls, corpora: dict[str, Share]) -> dict[str, Share]:
        if unknown := corpora.keys() - LABELLERS.keys():
            raise ValueError(f"cannot train on {sorted(unknown)}; choose from {list(LABELLERS)}")
        if "written" not in corpora:
            raise ValueError("`written` is required: the stance examples are made from it")
        return corpora


def train(recipe: JudgeRecipe, run: Run) -> None:
    rows, made_up = _labelled_rows(recipe, run), list[Row]()
    if recipe.mentor:
        everything = _mentored(rows, recipe.mentor, recipe.head_width, run)
        rows, made_up = everything[: len(rows)], everything[len(rows) :]
    sizes = recipe.model_dump(include={"layers", "lora_rank", "head_width", "temperatures"})
    model = JudgeModel(JudgeConfig(base=recipe.base, **sizes)).to(run.device)
    plain, switch = tokeniser(recipe.base), None
    if recipe.switched_share:
        sample = run.random("vocabulary").sample(rows, min(len(rows), 60_000))
        embeddings = model.reader.encoder.get_parameter("embeddings.word_embeddings.weight")
        switch = Switcher(embeddings, plain([row.reply.text for row in sample]))

    def tokenise(texts: Sequence[str], rng: random.Random) -> list[list[int]]:
        return [
            switch(tokens, rng) if switch and rng.random() < recipe.switched_share else tokens
            for tokens in plain([roughen(text, rng) for text in texts])
        ]

    # Real rows count twice, since only they carry people's labels.
    course = rows + rows + made_up if made_up else rows
    weights = _STANCES_AS_GIVEN if recipe.mentor else _BALANCED_STANCES
    _fit("encoder", model, course, Mixer(rows), tokenise, weights, recipe.encoder, run)
    run.save(model.config, model)


def _labelled_rows(recipe: JudgeRecipe, run: Run) -> list[Row]:
    chosen = []
    for name, share in recipe.corpora.items():
        examples = [row for row in training_rows(name) if len(row.text) <= recipe.longest_chars]
        run.random(name).shuffle(examples)
        chosen += [(LABELLERS[name], example) for example in examples[: share.rows]] * share.repeat

    asked: set[str] = set()

    def note(text: str) -> Mapping[str, float]:
        asked.add(text)
        return dict.fromkeys(OWN_HEADS, 0.0)

    for label, example in chosen:  # a dry run, to learn which texts need the teacher
        label(example, note)
    scores = teacher_scores(recipe.teacher, asked, run)
    return [label(example, scores.__getitem__) for label, example in chosen]


def _mentored(rows: list[Row], mentor: Mentor, head_width: int, run: Run) -> list[Row]:
    """`rows` and then their variants, as the mentor labels them."""
    everything = rows + variants(rows, mentor.variants, run.random("variants"))

    def ask() -> dict[str, Tensor]:
        config = JudgeConfig(base=mentor.base, lora_rank=mentor.lora_rank, head_width=head_width)
        model, plain = JudgeModel(config).to(run.device), tokeniser(mentor.base)

        def tokenise(texts: Sequence[str], rng: random.Random) -> list[list[int]]:
            return plain(texts)

        _fit("mentor", model, rows, Mixer(rows), tokenise, _BALANCED_STANCES, mentor.schedule, run)
        merge_lora(model)
        return opinions(model, plain, everything, run)

    return relabelled(everything, run.cached("opinions", ask))


def _fit(
    stage: str,
    model: JudgeModel,
    rows: Sequence[Row],
    mixer: Mixer,
    tokenise: Callable[[Sequence[str], random.Random], list[list[int]]],
    stance_weights: Sequence[float],
    schedule: Schedule,
    run: Run,
) -> None:
    epochs, mixed = Epochs(rows, run.random(f"{stage}/rows")), max(1, schedule.batch_size // 20)
    model.reader.encoder.eval()  # its dropout costs a third of a CPU step, and LoRA needs none

    rank = processes.rank()

    def prepare(number: int) -> Batch:
        rng = run.random(f"{stage}/batch/{number}/{rank}")
        group = epochs.batch(number, schedule.batch_size)
        group += [make(rng) for make in (mixer.exchange, mixer.planted) for _ in range(mixed)]
        return batch_of(group, tokenise([text.text for text in texts_of(group)], rng))

    batches = Ahead(prepare, schedule.steps, run.device)
    run.fit(
        stage,
        model,
        schedule,
        lambda number, _: losses_of(model, batches(number), run.device, stance_weights),
    )
