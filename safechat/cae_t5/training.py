"""Trains CAE-T5: denoising and cycle consistency on unpaired text, and people's rewrites if any."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated

import regex
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt

from safechat.cae_t5.augmentation import MASK, Grafts, Markers, as_chat, botched
from safechat.cae_t5.config import BOTCHED, CIVIL, DROPPED, END, TOXIC, CaeT5Config
from safechat.cae_t5.losses import Tagged, Task, Tokens, reconstruction_losses, tagging_losses
from safechat.cae_t5.model import CaeT5Model
from safechat.cae_t5.pairs import Pair, Pieces, Rudeness, bare_words, paired_with, pieces
from safechat.data.registry import training_rows
from safechat.data.user_files import LABEL, labelled_rows
from safechat.errors import TrainingError
from safechat.runtime.hub import model_folder
from safechat.runtime.tokens import load_tokenizer
from safechat.text.sentences import sentences
from safechat.training import processes
from safechat.training.prefetch import Ahead
from safechat.training.recipe import Recipe, Schedule
from safechat.training.run import Losses, Run
from safechat.training.sampling import Epochs

NOISE = 0.15
_LONGEST_CHARS = 160
_LONGEST_TOKENS = 56
_VOCABULARY_SIZE = 12_000
_TAGGER_WIDTH = 128
_TAG_WEIGHTS = {"fluency": 3.0, "refusal": 0.3}
_BACKWARDS_SHARE = 0.08  # of pairs, or the cycle's "toxic" side would only ever be a copy
_CYCLE_HEAT = 0.9  # greedy rewrites would all use the same few words
_INNER = regex.compile(r"(?<=\p{Ll} )\p{L}{2,}(?![\w'’])")  # a word that opens no sentence

Share = Annotated[float, Field(ge=0, le=1)]


class CaeT5Recipe(Recipe):
    lora_rank: PositiveInt
    dropout: bool = False  # it is slow on a CPU, and only a long run needs it
    unpaired: list[str] = Field(default_factory=list)  # corpora labelled with the attribute
    attribute: str = "toxicity"  # the label that tells their two sides apart
    data: Path | None = None  # a labelled file, to take their place
    classes: tuple[str, str] | None = None  # its labels: the one to write in, and the one to leave
    unpaired_batch_size: PositiveInt = 16
    marker_share: Share = 0.8  # of the unpaired sentences, whose telltale words are the noise
    denoising_weight: NonNegativeFloat = 1.0
    cycle_weight: NonNegativeFloat = 1.0
    cycle_every: PositiveInt = 1  # generating is slow, so the cycle takes several batches at once
    paired: dict[str, PositiveInt] = Field(default_factory=dict)  # with how often to repeat each
    trimmed: list[str] = Field(default_factory=list)  # those that change more than they need to
    chat: list[str] = Field(default_factory=list)  # civil text to graft the pairs' rudeness on to
    graft_share: Share = 0.5  # of the pairs in a batch
    schedule: Schedule


class _Paired:
    """Real pairs, and pairs made by grafting, all typed as in chat."""

    def __init__(self, recipe: CaeT5Recipe, run: Run) -> None:
        read = {name: training_rows(name) for name in recipe.paired}
        corpora = {
            name: [[paired_with(row.text, text) for text in row.rewrites] for row in rows]
            for name, rows in read.items()
        }
        rudeness = Rudeness(pair for rows in corpora.values() for row in rows for pair in row)
        real = [
            pair
            for name, rows in corpora.items()
            for row in rows
            for pair in (rudeness.trimmed(row) if name in recipe.trimmed else row)
            for _ in range(recipe.paired[name])
        ]
        typed = [row.text for name in recipe.chat for row in training_rows(name)]
        chat = [text for text in _sentences(typed) if not rudeness.is_sure(text)]
        self.names = _names(typed)
        self.civil = [pair.civil for pair in real] + chat
        self._grafts = Grafts(real, rudeness)
        self._real = Epochs(real, run.random("pairs"))
        self._chat = Epochs(chat or self.civil, run.random("chat"))
        self._grafted = int(recipe.schedule.batch_size * recipe.graft_share) if chat else 0
        self._size = recipe.schedule.batch_size
        sorted_out = [
            (pieces(row.text), bool(row.labels["hopeless"]))
            for rows in read.values()
            for row in rows
            if "hopeless" in row.labels
        ]
        self._sorted_out = Epochs(sorted_out, run.random("refusals")) if sorted_out else None

    def to_refuse_or_not(self, number: int) -> list[tuple[Pieces, bool]]:
        """Rude sentences, and whether each is past rewriting."""
        return self._sorted_out.batch(number, self._size // 4 + 1) if self._sorted_out else []

    def batch(self, number: int, rng: random.Random) -> list[Pair]:
        roughen = self._grafts.roughen
        pairs = self._real.batch(number, self._size - self._grafted)
        pairs += (Pair(roughen(t, rng), t) for t in self._chat.batch(number, self._grafted))
        # People who swear once often swear twice.
        pairs = [Pair(roughen(p.rude, rng), p.civil) if rng.random() < 0.15 else p for p in pairs]
        return [as_chat(pair, rng.choice(self.civil), rng) for pair in pairs]


def train(recipe: CaeT5Recipe, run: Run) -> None:
    tokenizer = load_tokenizer(model_folder(recipe.base.name, recipe.base.revision))
    mask_id = tokenizer.token_to_id(MASK.strip())
    if mask_id is None:
        raise TrainingError(f"{recipe.base.name} has no T5 tokenizer. Choose a T5 as the base.")

    @cache
    def spell(word: str) -> Tokens:
        before, mask, after = word.partition(MASK.strip())
        if mask:
            return [*spell(before), mask_id, *spell(after)]
        ids: Tokens = tokenizer.encode(word, add_special_tokens=False).ids
        return ids

    def encode(text: Pieces) -> Tokens:
        tokens = [token for word in "".join(text).split() for token in spell(word)]
        return [*tokens, END][:_LONGEST_TOKENS]

    sides = _sides(recipe)
    streams = [Epochs(texts, run.random(f"side {code}")) for code, texts in enumerate(sides)]
    paired = _Paired(recipe, run) if recipe.paired else None
    if not (sides or paired):
        raise TrainingError("The recipe names no corpus, paired or unpaired.")
    markers = Markers(sides) if sides else None
    config = CaeT5Config(
        base=recipe.base,
        lora_rank=recipe.lora_rank,
        tagger_width=_TAGGER_WIDTH,
        vocabulary=_vocabulary((sides[CIVIL] if sides else []) + (paired.civil if paired else [])),
        names=paired.names if paired else "",
    )
    model = CaeT5Model(config).to(run.device)
    weights = _TAG_WEIGHTS | {"denoising": recipe.denoising_weight, "cycle": recipe.cycle_weight}
    rank = processes.rank()

    def unpaired(number: int, markers: Markers, rng: random.Random) -> dict[str, list[Task]]:
        turn, code = divmod(number, 2)  # batches alternate between the two attributes

        def noised(text: Pieces) -> Tokens:
            if rng.random() >= recipe.marker_share:
                return corrupt(encode(text), mask_id, rng)
            return encode(rng.choice((markers.hide, markers.swap, markers.swap))(text, code, rng))

        def shown(text: Pieces) -> Tokens:
            """Given the whole sentence, a young model copies it, and the way back is no lesson."""
            hidden = rng.random() < recipe.marker_share
            return encode(markers.hide(text, code, rng) if hidden else text)

        texts = streams[code].batch(turn, recipe.unpaired_batch_size)
        denoising = [Task(noised(text), code, encode(text)) for text in texts]
        if turn % recipe.cycle_every:
            return {"denoising": denoising}
        size = recipe.unpaired_batch_size * recipe.cycle_every
        texts = streams[code].batch(turn // recipe.cycle_every, size)
        return {"denoising": denoising, "cycle": [Task(shown(t), code, encode(t)) for t in texts]}

    def prepare(number: int) -> tuple[dict[str, list[Task]], list[Tagged]]:
        rng = run.random(f"batch/{number}/{rank}")
        tasks, tagged = unpaired(number, markers, rng) if markers else {}, []
        if paired:
            pairs = paired.batch(number, rng)
            tasks["paired"] = [
                Task(encode(civil), TOXIC, encode(rude))
                if markers and rng.random() < _BACKWARDS_SHARE
                else Task(encode(rude), CIVIL, encode(civil))
                for rude, civil in pairs
            ]
            for text, hopeless in paired.to_refuse_or_not(number):
                tokens = encode(text)
                tagged.append(Tagged(tokens, DROPPED, len(tokens) - 1 if hopeless else None))
        else:
            pairs = [Pair(t, t) for t in streams[CIVIL].batch(number, recipe.unpaired_batch_size)]
        for text, at in (botched(pair, rng.choice(pairs).civil, rng) for pair in pairs):
            fault = None if at is None else len(encode(text[:at])) - 1
            tagged.append(Tagged(encode(text), BOTCHED, fault))
        return tasks, tagged

    batches = Ahead(prepare, recipe.schedule.steps, run.device)

    def step(number: int, _: random.Random) -> Losses:
        tasks, tagged = batches(number)
        if "cycle" in tasks:
            tasks["cycle"] = _ways_back(model, tasks["cycle"], run)
        losses = reconstruction_losses(model.train(recipe.dropout), tasks, run)
        losses |= tagging_losses(model, tagged, run)
        return {name: weights.get(name, 1.0) * loss for name, loss in losses.items()}

    run.fit("cae-t5", model, recipe.schedule, step)
    run.save(model.config, model)


def corrupt(tokens: Tokens, mask_id: int, rng: random.Random) -> Tokens:
    """Masks a share of the tokens, and now and then puts a random one in instead."""

    def noise() -> int:
        return mask_id if rng.random() < 0.9 else rng.randrange(3, mask_id - 99)

    return [noise() if rng.random() < NOISE else token for token in tokens[:-1]] + tokens[-1:]


def _ways_back(model: CaeT5Model, tasks: Sequence[Task], run: Run) -> list[Task]:
    """The cycle: rewrites into the other attribute with no gradient, to learn the way back."""
    ids, mask = run.pad([task.source for task in tasks])
    other = ids.new_tensor([1 - task.code for task in tasks])
    written = model.eval().generate(ids, mask, other, _CYCLE_HEAT)
    torch.clear_autocast_cache()  # or the weights that it cast without gradients would be reused
    return [task._replace(source=text) for task, text in zip(tasks, written, strict=True)]


def _sides(recipe: CaeT5Recipe) -> list[list[Pieces]]:
    """The unpaired sentences under each control code, or nothing."""
    if recipe.data:
        rows, label = labelled_rows(recipe.data, recipe.classes), LABEL
    else:
        rows = [row for name in recipe.unpaired for row in training_rows(name)]
        label = recipe.attribute
    return [
        _sentences(row.text for row in rows if round(row.labels.get(label, -1)) == code)
        for code in ((CIVIL, TOXIC) if rows else ())
    ]


def _sentences(texts: Iterable[str]) -> list[Pieces]:
    found = (extent.of(text) for text in texts for extent in sentences(text))
    # "[NAME]" and the like are where a corpus has blanked something out.
    usable = (pieces(text) for text in found if len(text) <= _LONGEST_CHARS and "[" not in text)
    return [text for text in usable if len(bare_words(text)) > 1]


def _vocabulary(texts: Sequence[Pieces]) -> str:
    counts = Counter(word for text in texts for word in map(str.strip, text) if word[0].isalpha())
    return " ".join(word for word, count in counts.most_common(_VOCABULARY_SIZE) if count > 1)


def _names(texts: Iterable[str]) -> str:
    counts = Counter(word for text in texts if not text.islower() for word in _INNER.findall(text))
    capitalised = (word for word, count in counts.items() if count > 2 * counts[word.lower()] + 1)
    return " ".join(sorted(word.lower() for word in capitalised if word.istitle()))
