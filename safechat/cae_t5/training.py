"""Trains CAE-T5: denoising and cycle consistency on unpaired text, and people's rewrites if any."""

import random
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from safechat.cae_t5.config import CIVIL, TOXIC, CaeT5Config
from safechat.cae_t5.model import CaeT5Model
from safechat.data.example import Example
from safechat.data.registry import training_rows
from safechat.errors import TrainingError
from safechat.runtime.batching import by_length
from safechat.runtime.hub import model_folder
from safechat.runtime.tokens import load_tokenizer
from safechat.text.words import model_view, words
from safechat.training.recipe import Recipe, Schedule
from safechat.training.run import Losses, Run
from safechat.training.sampling import Epochs

NOISE = 0.15
_LONGEST_CHARS = 160
_VOCABULARY_SIZE = 12_000

Tokens = list[int]


class CaeT5Recipe(Recipe):
    lora_rank: PositiveInt
    unpaired: list[str]  # corpora whose rows are labelled toxic or not
    paired: dict[str, PositiveInt]  # corpora with rewrites and how often to repeat each; or none
    unpaired_batch_size: PositiveInt
    denoising_weight: NonNegativeFloat = 1.0
    cycle_weight: NonNegativeFloat = 1.0
    cycle_every: PositiveInt = 1  # generating is slow, so the cycle loss may skip steps
    schedule: Schedule


class Task(NamedTuple):
    source: Tokens
    code: int
    target: Tokens


def train(recipe: CaeT5Recipe, run: Run) -> None:
    tokenizer = load_tokenizer(model_folder(recipe.base.name, recipe.base.revision))
    mask_id = tokenizer.token_to_id("<extra_id_0>")
    if mask_id is None:
        raise TrainingError(f"{recipe.base.name} has no T5 tokenizer. Choose a T5 as the base.")

    def encode(text: str) -> Tokens:
        return list(tokenizer.encode(model_view(text)).ids)

    unpaired = [row for name in recipe.unpaired for row in training_rows(name)]
    sides = {
        code: [row.text for row in unpaired if round(row.labels.get("toxicity", -1)) == code]
        for code in (CIVIL, TOXIC)
    }
    streams = {
        code: Epochs([t for t in texts if len(t) <= _LONGEST_CHARS], run.random(f"side {code}"))
        for code, texts in sides.items()
    }
    pairs = [
        (row.text, rewrite)
        for name, repeat in recipe.paired.items()
        for row in training_rows(name)
        for rewrite in _closest_rewrites(row) * repeat
    ]
    paired = Epochs(pairs, run.random("pairs")) if pairs else None
    config = CaeT5Config(
        base=recipe.base,
        lora_rank=recipe.lora_rank,
        vocabulary=_vocabulary([*sides[CIVIL], *(rewrite for _, rewrite in pairs)]),
    )
    model = CaeT5Model(config).to(run.device).eval()  # dropout is slow on a CPU; LoRA needs none

    def step(number: int, rng: random.Random) -> Losses:
        code = number % 2  # batches alternate between the two attributes
        texts = list(map(encode, streams[code].batch(number // 2, recipe.unpaired_batch_size)))
        noised = [Task(corrupt(text, mask_id, rng), code, text) for text in texts]
        losses = {"denoising": recipe.denoising_weight * reconstruction_loss(model, noised, run)}
        if number // 2 % recipe.cycle_every == 0:
            losses["cycle"] = recipe.cycle_weight * cycle_loss(model, texts, code, run)
        if paired:
            tasks = [
                # A few run backwards, or the cycle's "toxic" side would only ever be a copy.
                Task(civil, TOXIC, rude) if rng.random() < 0.08 else Task(rude, CIVIL, civil)
                for pair in paired.batch(number, recipe.schedule.batch_size)
                for rude, civil in [map(encode, pair)]
            ]
            losses["paired"] = reconstruction_loss(model, tasks, run)
        return losses

    run.fit("cae-t5", model, recipe.schedule, step)
    run.save(model.config, model)


def corrupt(tokens: Tokens, mask_id: int, rng: random.Random) -> Tokens:
    """Masks a share of the tokens, and now and then puts a random one in instead."""

    def noise() -> int:
        return mask_id if rng.random() < 0.9 else rng.randrange(3, mask_id - 99)

    return [noise() if rng.random() < NOISE else token for token in tokens[:-1]] + tokens[-1:]


def cycle_loss(model: CaeT5Model, texts: Sequence[Tokens], code: int, run: Run) -> Tensor:
    """Rewrites into the other attribute with no gradient, then learns the way back."""
    other = torch.full((len(texts),), 1 - code, device=run.device)
    transferred = model.generate(*run.pad(texts), other)
    tasks = [Task(source, code, text) for source, text in zip(transferred, texts, strict=True)]
    return reconstruction_loss(model, tasks, run)


def reconstruction_loss(model: CaeT5Model, tasks: Sequence[Task], run: Run) -> Tensor:
    losses = []
    for group in by_length([len(task.source) for task in tasks], 320):
        sources, codes, targets = zip(*(tasks[index] for index in group), strict=True)
        (ids, mask), (wanted, real) = run.pad(sources), run.pad(targets)
        states = model.decode(
            model.encode(ids, mask), mask, ids.new_tensor(codes), wanted.roll(1, 1)
        )
        logits = model.logits(states[real.bool()])
        losses.append(functional.cross_entropy(logits, wanted[real.bool()], reduction="none"))
    return torch.cat(losses).mean()


def _closest_rewrites(row: Example) -> list[str]:
    """The two that change least. A free paraphrase would teach it to invent."""
    source = words(row.text)
    likeness = {text: SequenceMatcher(None, source, words(text)).ratio() for text in row.rewrites}
    close = [text for text, ratio in likeness.items() if 0.45 <= ratio < 1]
    ranked = sorted(close, key=likeness.__getitem__, reverse=True)
    return [_punctuated_like(row.text, text) for text in ranked[:2]]


def _punctuated_like(source: str, rewrite: str) -> str:
    """People added and dropped final stops at will; the rephraser should leave them be."""
    return rewrite.rstrip(".!? ") + source[len(source.rstrip(".!? ")) :]


def _vocabulary(texts: Sequence[str]) -> str:
    counts = Counter(word for text in texts for word in words(text) if not word[0].isdigit())
    return " ".join(word for word, count in counts.most_common(_VOCABULARY_SIZE) if count > 1)
