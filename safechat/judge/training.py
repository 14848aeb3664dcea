"""Trains the judge: first the encoder with every head, then the context head alone.

The second stage runs on stored readings, so it can afford far more made-up exchanges.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from pydantic import Field, PositiveInt, ValidationInfo, field_validator
from torch import Tensor
from torch.nn import functional

from safechat.data.registry import training_rows
from safechat.judge.config import OWN_HEADS, PAIR_HEADS, JudgeConfig
from safechat.judge.mixing import Mixer, roughen
from safechat.judge.model import JudgeModel
from safechat.judge.targets import LABELLERS, Row
from safechat.judge.teacher import teacher_scores
from safechat.labels import STANCES
from safechat.runtime.adapters import BaseModelRef, Settings
from safechat.runtime.batching import pack
from safechat.runtime.hub import model_folder
from safechat.runtime.tokens import load_tokenizer
from safechat.text.normalise import normalise
from safechat.training.recipe import Recipe, Schedule
from safechat.training.run import Losses, Run, progress
from safechat.training.sampling import Epochs

_LONGEST_TOKENS = 96
_STANCE_WEIGHTS = (0.7, 1.2, 2.0)  # people rarely disagree in ToxiChat


class Share(Settings):
    rows: PositiveInt | None = None  # a random sample of this size; all rows if left out
    repeat: PositiveInt = 1


class JudgeRecipe(Recipe):
    teacher: BaseModelRef
    lora_rank: PositiveInt
    head_width: PositiveInt
    longest_chars: PositiveInt  # longer texts are left out: short ones teach more per second
    corpora: dict[str, Share]
    context_corpora: dict[str, Share] = Field(default_factory=dict)  # for the second stage alone
    encoder: Schedule
    context: Schedule

    @field_validator("corpora", "context_corpora")
    @classmethod
    def _usable(cls, corpora: dict[str, Share], field: ValidationInfo) -> dict[str, Share]:
        if unknown := corpora.keys() - LABELLERS.keys():
            raise ValueError(f"cannot train on {sorted(unknown)}; choose from {list(LABELLERS)}")
        if field.field_name == "corpora" and "written" not in corpora:
            raise ValueError("`written` is required: the stance examples are made from it")
        return corpora


def train(recipe: JudgeRecipe, run: Run) -> None:
    rows, extra = (_labelled_rows(c, recipe, run) for c in (recipe.corpora, recipe.context_corpora))
    config = JudgeConfig(base=recipe.base, lora_rank=recipe.lora_rank, head_width=recipe.head_width)
    model = JudgeModel(config).to(run.device)
    model.reader.encoder.eval()  # its dropout costs a third of a CPU step, and LoRA needs none
    tokenizer = load_tokenizer(model_folder(recipe.base.name, recipe.base.revision))
    tokenizer.enable_truncation(_LONGEST_TOKENS)

    def read(texts: Sequence[str]) -> Tensor:
        tokens = [encoding.ids for encoding in tokenizer.encode_batch(list(map(normalise, texts)))]
        # Packed rows waste no time on padding, and their few shapes keep oneDNN's kernels cached.
        ids, positions, owners = torch.from_numpy(pack(tokens, _LONGEST_TOKENS)).to(run.device)
        return model.reader.packed(ids, positions, owners, len(texts))

    _fit_encoder(model, read, rows, recipe.encoder, run)
    _fit_context(model, read, rows, extra, recipe.context, run)
    run.save(model.config, model)


def _labelled_rows(corpora: dict[str, Share], recipe: JudgeRecipe, run: Run) -> list[Row]:
    chosen = []
    for name, share in corpora.items():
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


Read = Callable[[Sequence[str]], Tensor]


def _fit_encoder(
    model: JudgeModel, read: Read, rows: list[Row], schedule: Schedule, run: Run
) -> None:
    mixer, epochs = Mixer(rows), Epochs(rows, run.random("rows"))
    made = max(1, schedule.batch_size // 20)

    def step(number: int, rng: random.Random) -> Losses:
        batch = epochs.batch(number, schedule.batch_size)
        batch += [make(rng) for make in (mixer.exchange, mixer.planted) for _ in range(made)]
        pairs = [index for index, row in enumerate(batch) if row.context]
        texts = [row.reply for row in batch] + [row.context for row in batch if row.context]
        readings = read([roughen(text.text, rng) for text in texts])
        own = _masked_loss(readings, OWN_HEADS, [text.own for text in texts])
        logits = model.relater(readings[pairs], readings[len(batch) :])
        losses = {"own": own} | _pair_losses(logits, [batch[index] for index in pairs])
        return {name: loss / len(batch) for name, loss in losses.items()}

    run.fit("encoder", model, schedule, step)


def _fit_context(
    model: JudgeModel, read: Read, rows: list[Row], extra: list[Row], schedule: Schedule, run: Run
) -> None:
    real = [row for row in rows if row.pair]
    solo = [row for row in rows if not row.pair]
    written = [row for row in solo if row.reply.kind]
    pool = real + written + run.random("contexts").sample(solo, min(len(solo), 15_000))
    texts, parts = list[str](), list[Tensor]()

    def read_all(group: list[str]) -> dict[str, Tensor]:
        model.reader.eval()
        with torch.no_grad(), run.autocast():
            chunks = progress(range(0, len(group), 128), "reading")
            return {"readings": torch.cat([read(group[at : at + 128]) for at in chunks])}

    for name, chosen in {"readings": pool, "extra-readings": extra}.items():
        if group := sorted({t.text for row in chosen for t in (row.reply, row.context) if t}):
            texts += group
            parts.append(run.cached(name, partial(read_all, group))["readings"])
    readings, position = torch.cat(parts), {text: index for index, text in enumerate(texts)}
    real += (row for row in extra if row.pair)
    mixer, epochs = Mixer(pool + extra), Epochs(real, run.random("pairs"))

    def step(number: int, rng: random.Random) -> Losses:
        batch = epochs.batch(number, schedule.batch_size // 2 + 1)
        batch += [mixer.exchange(rng) for _ in range(schedule.batch_size - len(batch))]
        replies = readings[[position[row.reply.text] for row in batch]]
        contexts = readings[[position[row.context.text] for row in batch if row.context]]
        losses = _pair_losses(model.relater(replies, contexts), batch)
        return {name: loss / len(batch) for name, loss in losses.items()}

    run.fit("context", model.relater, schedule, step)


def _pair_losses(logits: Tensor, rows: Sequence[Row]) -> dict[str, Tensor]:
    stances = [STANCES.index(row.stance) if row.stance else -100 for row in rows]
    stance = functional.cross_entropy(
        logits[:, len(PAIR_HEADS) :],
        torch.tensor(stances, device=logits.device),
        weight=logits.new_tensor(_STANCE_WEIGHTS),
        reduction="sum",
    )
    return {"pair": _masked_loss(logits, PAIR_HEADS, [row.pair for row in rows]), "stance": stance}


def _masked_loss(
    logits: Tensor, heads: Sequence[str], targets: Sequence[Mapping[str, float]]
) -> Tensor:
    wanted = logits.new_tensor([[row.get(head, -1.0) for head in heads] for row in targets])
    known = wanted >= 0
    return functional.binary_cross_entropy_with_logits(
        logits[:, : len(heads)][known], wanted[known], reduction="sum"
    )
