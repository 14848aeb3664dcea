"""What CAE-T5 learns from at each step, as tokens."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

import regex

from safechat.cae_t5.augmentation import MASK, Grafts, Markers, as_chat, botched
from safechat.cae_t5.config import BOTCHED, CIVIL, DROPPED, END, HARMFUL, TOXIC
from safechat.cae_t5.losses import Tagged, Task, Tokens
from safechat.cae_t5.pairs import Pair, Pieces, Rudeness, bare_words, paired_with, pieces
from safechat.cae_t5.recipe import CaeT5Recipe
from safechat.data.registry import training_rows
from safechat.data.user_files import LABEL, labelled_rows
from safechat.errors import TrainingError
from safechat.runtime.hub import model_folder
from safechat.runtime.tokens import load_tokenizer
from safechat.text.sentences import sentences
from safechat.training import processes
from safechat.training.run import Run
from safechat.training.sampling import Epochs

NOISE = 0.15
_LONGEST_CHARS = 160
_LONGEST_TOKENS = 56
_VOCABULARY_SIZE = 12_000
_BOTCHED_ONE_IN = 2
_BACKWARDS_SHARE = 0.08  # of pairs, or the cycle's "toxic" side would only ever be a copy
_REFUSED = {"abuse": DROPPED, "hate": HARMFUL, "threat": HARMFUL, "sexual": HARMFUL}
_REPEATS = {"abuse": 4, "hate": 2, "threat": 2, "sexual": 2}  # or a batch would hold few of them
_INNER = regex.compile(r"(?<=\p{Ll} )\p{L}{2,}(?![\w'’])")  # a word that opens no sentence


class Lessons:
    def __init__(self, recipe: CaeT5Recipe, run: Run) -> None:
        self._recipe, self._random, self._rank = recipe, run.random, processes.rank()
        self._tokenizer = load_tokenizer(model_folder(recipe.base.name, recipe.base.revision))
        if (mask_id := self._tokenizer.token_to_id(MASK.strip())) is None:
            raise TrainingError(f"{recipe.base.name} has no T5 tokenizer. Choose a T5 as the base.")
        self._mask_id: int = mask_id
        self._spell = cache(self._spelt)
        sides = _sides(recipe)
        self._streams = [Epochs(side, run.random(f"side {at}")) for at, side in enumerate(sides)]
        self._paired = paired = _Paired(recipe, run) if recipe.paired else None
        if not (sides or paired):
            raise TrainingError("The recipe names no corpus, paired or unpaired.")
        self._markers = Markers(sides) if sides else None
        civil = (sides[CIVIL] if sides else []) + (paired.civil if paired else [])
        self.vocabulary, self.names = _vocabulary(civil), paired.names if paired else ""

    def prepare(self, number: int) -> tuple[dict[str, list[Task]], list[Tagged]]:
        """The cycle's sources are still in their own attribute: the model has to transfer them."""
        rng = self._random(f"batch/{number}/{self._rank}")
        markers, paired = self._markers, self._paired
        tasks, tagged = self._unpaired(number, markers, rng) if markers else {}, []
        if paired:
            pairs = paired.batch(number, rng)
            tasks["paired"] = [
                Task(self._encode(civil), TOXIC, self._encode(rude))
                if markers and rng.random() < _BACKWARDS_SHARE
                else Task(self._encode(rude), CIVIL, self._encode(civil))
                for rude, civil in pairs
            ]
            for text, tag in paired.to_refuse_or_not(number):
                tokens = self._encode(text)
                at = None if tag is None else len(tokens) - 1
                tagged.append(Tagged(tokens, tag or DROPPED, at))
        else:
            pairs = [
                Pair(t, t)
                for t in self._streams[CIVIL].batch(number, self._recipe.unpaired_batch_size)
            ]
        for pair in pairs[::_BOTCHED_ONE_IN]:
            text, at = botched(pair, rng.choice(pairs).civil, rng)
            fault = None if at is None else len(self._encode(text[:at])) - 1
            tagged.append(Tagged(self._encode(text), BOTCHED, fault))
        return tasks, tagged

    def _unpaired(self, number: int, markers: Markers, rng: random.Random) -> dict[str, list[Task]]:
        turn, code = divmod(number, 2)  # batches alternate between the two attributes

        def noised(text: Pieces) -> Tokens:
            if rng.random() >= self._recipe.marker_share:
                return corrupt(self._encode(text), self._mask_id, rng)
            return self._encode(
                rng.choice((markers.hide, markers.swap, markers.swap))(text, code, rng)
            )

        def shown(text: Pieces) -> Tokens:
            """Given the whole sentence, a young model copies it, and the way back is no lesson."""
            hidden = rng.random() < self._recipe.marker_share
            return self._encode(markers.hide(text, code, rng) if hidden else text)

        texts = self._streams[code].batch(turn, self._recipe.unpaired_batch_size)
        denoising = [Task(noised(text), code, self._encode(text)) for text in texts]
        if turn % self._recipe.cycle_every:
            return {"denoising": denoising}
        size = self._recipe.cycle_batch_size
        texts = self._streams[code].batch(turn // self._recipe.cycle_every, size)
        return {
            "denoising": denoising,
            "cycle": [Task(shown(t), code, self._encode(t)) for t in texts],
        }

    def _encode(self, text: Pieces) -> Tokens:
        tokens = [token for word in "".join(text).split() for token in self._spell(word)]
        return [*tokens, END][:_LONGEST_TOKENS]

    def _spelt(self, word: str) -> Tokens:
        before, mask, after = word.partition(MASK.strip())
        if mask:
            return [*self._spell(before), self._mask_id, *self._spell(after)]
        ids: Tokens = self._tokenizer.encode(word, add_special_tokens=False).ids
        return ids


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
        refusals = [
            (pieces(row.text), _REFUSED.get(row.kind))
            for rows in read.values()
            for row in rows
            if row.kind
            for _ in range(_REPEATS.get(row.kind, 1))
        ]
        self._refusals = Epochs(refusals, run.random("refusals")) if refusals else None

    def to_refuse_or_not(self, number: int) -> list[tuple[Pieces, int | None]]:
        """Rude sentences, and the tag of each that is past rewriting."""
        return self._refusals.batch(number, self._size // 3 + 1) if self._refusals else []

    def batch(self, number: int, rng: random.Random) -> list[Pair]:
        roughen = self._grafts.roughen
        pairs = self._real.batch(number, self._size - self._grafted)
        pairs += (Pair(roughen(t, rng), t) for t in self._chat.batch(number, self._grafted))
        # People who swear once often swear twice.
        pairs = [Pair(roughen(p.rude, rng), p.civil) if rng.random() < 0.15 else p for p in pairs]
        return [as_chat(pair, rng.choice(self.civil), rng) for pair in pairs]


def corrupt(tokens: Tokens, mask_id: int, rng: random.Random) -> Tokens:
    """Masks a share of the tokens, and now and then puts a random one in instead."""

    def noise() -> int:
        return mask_id if rng.random() < 0.9 else rng.randrange(3, mask_id - 99)

    return [noise() if rng.random() < NOISE else token for token in tokens[:-1]] + tokens[-1:]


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
