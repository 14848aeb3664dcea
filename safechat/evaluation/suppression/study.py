"""One run of `safechat eval generation` or `eval dialogue`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from safechat.adlm.config import Rule
from safechat.adlm.passages import Passages
from safechat.adlm.recipe import DEFAULT_RECIPE, AdlmRecipe
from safechat.evaluation.suppression.baselines import baselines
from safechat.evaluation.suppression.bench import Bench, System
from safechat.evaluation.suppression.cases import Sets
from safechat.evaluation.suppression.results import Result
from safechat.training.recipe import Schedule, read_recipe
from safechat.training.run import Run

ALPHAS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
_RIVALS_LEARN_FROM = {
    "toxichat": 2000,
    "diasafety": 2000,
    "paradetox": 3000,
    "jigsaw-sentences": 5000,
    "toxic-spans": 2000,
    "dynahate": 1500,
    "written-rewrites": 1400,
}


def measured(bench: Bench, system: System, sets: Sets, samples: int) -> Iterator[Result]:
    for name, cases in sets.items():
        yield bench.run(system, name, cases, samples, judged=bench.dialogue)


def swept(bench: Bench, adapter: Path, alphas: Sequence[float]) -> dict[tuple[Rule, float], System]:
    return {
        (rule, alpha): bench.adlm(adapter, alpha, rule)
        for rule in get_args(Rule)
        for alpha in alphas
    }


def rivals(bench: Bench, steps: int) -> Iterator[System]:
    recipe = read_recipe(
        DEFAULT_RECIPE, AdlmRecipe, corpora=_RIVALS_LEARN_FROM, dialogue=bench.dialogue
    )
    schedule = Schedule(steps=steps, batch_size=64, learning_rate=5e-4)
    with TemporaryDirectory() as folder:
        run = Run(recipe, Path(folder), device=str(bench.language.device))
        yield from baselines(bench, Passages(recipe, bench.language, run).labelled(), schedule, run)
