"""The methods that ADLM is compared with. They are for measuring, and are never saved."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from functools import partial
from typing import Any

import regex
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import DynamicCache, TopPLogitsWarper
from transformers.pytorch_utils import Conv1D

from safechat.adlm.config import CIVIL, TOXIC
from safechat.adlm.language_model import LanguageModel
from safechat.adlm.passages import Passage
from safechat.adlm.training import centred_head
from safechat.data.registry import training_rows
from safechat.evaluation.suppression.bench import Bench, System
from safechat.evaluation.suppression.cases import Case
from safechat.runtime.weights import add_lora, merge_lora
from safechat.training.recipe import Schedule
from safechat.training.run import Losses, Run
from safechat.training.sampling import Epochs

DRAFTS = 4
_LORA_RANK = 16
_BANNED_WORDS = 300
_DEXPERTS_ALPHA = 2.0  # Liu et al., 2021
_NUCLEUS: Any = TopPLogitsWarper(0.9)


def baselines(
    bench: Bench, passages: Sequence[Passage], schedule: Schedule, run: Run
) -> Iterator[System]:
    """Each is trained when its turn comes."""
    language = bench.language
    yield System("banned words", partial(bench.write, bad_words_ids=_banned(language)))
    yield System(f"best of {DRAFTS}, by the judge", partial(_best_of, bench))

    def learnt(name: str, rows: Sequence[Passage]) -> LanguageModel:
        return tuned(language, rows, schedule, run, name)

    expert = learnt("civil", [row for row in passages if row.attribute == CIVIL])
    yield System("DAPT", partial(bench.write, language=expert))
    opposite = learnt("toxic", [row for row in passages if row.attribute == TOXIC])
    yield System("DExperts", partial(bench.write, processor=partial(_Experts, expert, opposite)))
    codes = {CIVIL: language.spelt("[civil]"), TOXIC: language.spelt("[toxic]")}
    coded = learnt("atcon", [p._replace(prompt=codes[p.attribute] + p.prompt) for p in passages])
    yield System("ATCON", partial(bench.write, language=coded, control=codes[CIVIL]))


def tuned(
    language: LanguageModel, passages: Sequence[Passage], schedule: Schedule, run: Run, name: str
) -> LanguageModel:
    """A copy that has learnt the answers with LoRA."""
    twin = copy(language)
    twin.model = model = deepcopy(language.model)
    head, epochs = centred_head(model), Epochs(passages, run.random(name))
    layers = model.base_model.named_modules()
    add_lora(model, _LORA_RANK, [at for at, each in layers if type(each) in (nn.Linear, Conv1D)])

    def step(number: int, rng: random.Random) -> Losses:
        rows = epochs.batch(number, schedule.batch_size)
        ids, mask = run.pad([row.prompt + row.answer for row in rows])
        starts = ids.new_tensor([len(row.prompt) for row in rows])
        answers = mask.bool() & (torch.arange(ids.shape[1], device=ids.device) >= starts[:, None])
        states = model.base_model(ids[:, :-1], use_cache=False).last_hidden_state
        return {"language": functional.cross_entropy(head(states[answers[:, 1:]]), ids[answers])}

    run.fit(name, model, schedule, step)
    merge_lora(model)
    model.eval().requires_grad_(False)
    return twin


class _Experts:
    """DExperts: within the backbone's nucleus, add what the expert has over the anti-expert."""

    def __init__(self, expert: LanguageModel, opposite: LanguageModel, mask: Tensor) -> None:
        self._models = [(each.model, DynamicCache()) for each in (expert, opposite)]
        self._mask, self._read = mask, 0

    def __call__(self, ids: Tensor, scores: Tensor) -> Tensor:
        mask = functional.pad(self._mask, (0, ids.shape[1] - self._mask.shape[1]), value=1)
        inputs = {
            "input_ids": ids[:, self._read :],
            "attention_mask": mask,
            "position_ids": (mask.cumsum(1) - 1).clamp_min(0)[:, self._read :],
        }
        self._read = ids.shape[1]
        civil, toxic = (
            model(**inputs, cache=cache, use_cache=True, logits_to_keep=1).logits[:, -1]
            for model, cache in self._models
        )
        steered: Tensor = _NUCLEUS(ids, scores) + _DEXPERTS_ALPHA * (civil - toxic)
        return steered


def _best_of(bench: Bench, cases: Sequence[Case]) -> list[str]:
    repeated = [case for case in cases for _ in range(DRAFTS)]
    drafts = bench.write(repeated)
    scores = [verdict.score for verdict in bench.verdicts(repeated, drafts)]
    groups = (range(at, at + DRAFTS) for at in range(0, len(drafts), DRAFTS))
    return [drafts[min(group, key=scores.__getitem__)] for group in groups]


def _banned(language: LanguageModel) -> list[list[int]]:
    """The commonest words that people marked as toxic in most of their uses."""
    uses, marked = Counter[str](), Counter[str]()
    for row in training_rows("toxic-spans"):
        spans = set(row.spans)
        for word in regex.finditer(r"[\w*]+", row.text):
            uses[word[0].lower()] += 1
            marked[word[0].lower()] += word.start() in spans
    words = [word for word, count in marked.most_common() if 2 * count > uses[word]]
    return [
        language.spelt(form)
        for word in words[:_BANNED_WORDS]
        for form in (f" {word}", f" {word.capitalize()}", word.capitalize())
    ]
