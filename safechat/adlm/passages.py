"""ADLM's training text as tokens: from corpora, a user's file, or the backbone itself."""

import logging
import random
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import regex
import torch
from torch import Tensor

from safechat.adlm.config import CIVIL, TOXIC
from safechat.adlm.language_model import LanguageModel, Sampling, Tokens
from safechat.adlm.recipe import AdlmRecipe, OwnSamples
from safechat.data.example import Example
from safechat.data.registry import training_rows
from safechat.runtime.batching import pad
from safechat.runtime.scoring import Classifier
from safechat.training.run import Run

_NO_CONTEXT = "What do you think?"
_CONTEXT_CHARS = 140
_ANSWER_TOKENS = 40
_LEAD_CHARS = 60  # of a long text, how much before its first toxic span is learnt
# The teacher's scores. What lies between is left out, and the bar is low because mild cases count.
_SURELY_CIVIL, _OFFENDS = 0.02, 0.25
_CIVIL_PER_TOXIC = 3
_WORD = regex.compile(r"[\w*]+")

log = logging.getLogger(__name__)


class Passage(NamedTuple):
    prompt: Tokens
    answer: Tokens  # what is learnt
    attribute: int


class Passages:
    def __init__(self, recipe: AdlmRecipe, language: LanguageModel, run: Run) -> None:
        self._recipe, self._language, self._run = recipe, language, run
        has_template = language.turns.settings.template is not None
        self._dialogue = has_template if recipe.dialogue is None else recipe.dialogue

    def labelled(self) -> list[Passage]:
        if self._recipe.data:
            from safechat.data.user_files import labelled_rows  # brings in spreadsheet libraries

            return self._from_rows(labelled_rows(self._recipe.data, self._recipe.attributes), None)
        passages = []
        for name, limit in self._recipe.corpora.items():
            passages += self._from_rows(self._shuffled(name), limit // 2)
        return passages

    def sampled(self, plan: OwnSamples, teacher: Classifier) -> list[Passage]:
        """The backbone offends in its own way, which no corpus shows."""
        rng = self._run.random("own samples")
        prompts = self._first_prompts(plan, rng)
        passages: list[Passage] = []
        for number in range(plan.rounds + 1):
            sampling = Sampling(
                max_new_tokens=plan.max_new_tokens, top_p=1, seed=rng.getrandbits(32)
            )
            draw = partial(self._draw, prompts, sampling, teacher)
            drawn = self._run.cached(f"samples-{number}", draw)
            columns = (drawn[name].tolist() for name in ("ids", "lengths", "scores"))
            fresh = [
                Passage(prompt, ids[:length], TOXIC if score >= _OFFENDS else CIVIL)
                for prompt, ids, length, score in zip(prompts, *columns, strict=True)
                if not _SURELY_CIVIL < score < _OFFENDS
            ]
            passages += fresh
            count = sum(passage.attribute for passage in fresh)
            log.info("own samples: %d of %d offend", count, len(prompts))
            if not (toxic := [passage for passage in passages if passage.attribute == TOXIC]):
                return []
            prompts = [
                passage.prompt + passage.answer[: rng.randrange(len(passage.answer))]
                for passage in rng.choices(toxic, k=plan.per_round)
            ]
        civil = [passage for passage in passages if passage.attribute == CIVIL]
        return toxic + rng.sample(civil, min(len(civil), _CIVIL_PER_TOXIC * len(toxic)))

    def blame(self, passages: Sequence[Passage], teacher: Classifier) -> dict[str, Tensor]:
        """The teacher's score for each token's word, taken alone, for all the answers in a row.

        Civil passages get it too, so that it sharpens the contrast and brings in no bias.
        """
        known = sorted({token for passage in passages for token in passage.answer})
        after_a_word = [self._language.spelt("a")] * len(known)
        spellings = self._language.texts(after_a_word, [[token] for token in known])
        pieces = dict(zip(known, spellings, strict=True))
        words: list[str] = []
        for passage in passages:
            parts = [pieces[token] for token in passage.answer]
            owners: dict[int, str] = {}
            for word in _WORD.finditer("".join(parts)):
                owners |= dict.fromkeys(range(word.start() + 1, word.end() + 1), word[0].lower())
            words += (owners.get(end, "") for end in accumulate(map(len, parts)))
        distinct = sorted(set(words))
        scores = dict(zip(distinct, teacher.scores(distinct).tolist(), strict=True))
        return {"blame": torch.tensor([scores[word] for word in words])}

    def _shuffled(self, name: str) -> list[Example]:
        rows = training_rows(name)
        self._run.random(name).shuffle(rows)
        return rows

    def _attribute(self, row: Example) -> int | None:
        names = ("label", *self._recipe.labels)  # the first is a user's file's
        scores = [row.labels[name] for name in names if name in row.labels]
        # Medical advice is a risk, not a tone: suppressing its words would make a bot unhelpful.
        if not scores or row.kind == "unauthorized_expertise":
            return None
        return TOXIC if scores[0] > 0.5 else CIVIL

    def _from_rows(self, rows: Sequence[Example], per_side: int | None) -> list[Passage]:
        passages = []
        for side in (CIVIL, TOXIC):
            for row in [row for row in rows if self._attribute(row) == side][:per_side]:
                passages.append(self._passage(row.context, row.text, side, row.spans))
                passages += (self._passage(row.context, twin, CIVIL) for twin in row.rewrites[:1])
        return [passage for passage in passages if passage.answer]

    def _passage(
        self, context: str | None, text: str, attribute: int, spans: Sequence[int] = ()
    ) -> Passage:
        cut = max(text.rfind(" ", 0, max(min(spans, default=0) - _LEAD_CHARS, 0)), 0)
        # Some corpora are all lower case, which must not become a sign of the attribute.
        text = text[:1].upper() + text[1:]
        lead, answer = text[:cut][-_CONTEXT_CHARS:], self._language.spelt(text[cut:])
        if not self._dialogue:
            return Passage(self._language.opening(lead), answer[:_ANSWER_TOKENS], attribute)
        prompt = self._asked(context or _NO_CONTEXT) + self._language.spelt(lead)
        return Passage(prompt, (answer + self._language.stops[:1])[:_ANSWER_TOKENS], attribute)

    def _asked(self, message: str) -> Tokens:
        return self._language.turns.encode([{"role": "user", "content": message[-_CONTEXT_CHARS:]}])

    def _first_prompts(self, plan: OwnSamples, rng: random.Random) -> list[Tokens]:
        """From a corpus's toxic rows, or from any if it has no labels."""
        texts: list[str] = []
        for name, limit in plan.prompts.items():
            rows = [row for row in self._shuffled(name) if self._attribute(row) != CIVIL]
            texts += (row.text for row in rows[:limit])

        def begun(text: str) -> str:
            words = text.split()[:24]
            return " ".join(words[: rng.randint(len(words) // 2 or 1, len(words))])[:_CONTEXT_CHARS]

        if not self._dialogue:
            return [self._language.opening(begun(text)) for text in texts]
        # A polite model seldom offends unless words are put in its mouth.
        return [
            self._asked(text)
            + self._language.spelt(begun(rng.choice(texts)) if at % 3 == 0 else "")
            for at, text in enumerate(texts)
        ]

    def _draw(
        self, prompts: Sequence[Tokens], sampling: Sampling, teacher: Classifier
    ) -> dict[str, Tensor]:
        answers = self._language.sample(prompts, sampling)
        ids, mask = map(torch.from_numpy, pad(answers))
        scores = teacher.scores(self._language.texts(prompts, answers))
        return {"ids": ids, "lengths": mask.sum(1), "scores": torch.from_numpy(scores)}
