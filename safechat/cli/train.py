"""`safechat train judge | cae-t5 | adlm`."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import safechat
from safechat.cli.options import ColumnOption, LabelColumnOption
from safechat.cli.terminal import show

if TYPE_CHECKING:
    from safechat.training.recipe import Recipe
    from safechat.training.run import Run

# Each method's subpackage, its recipe class, and the shipped adapter whose recipe is the default.
_METHODS = {
    "judge": ("judge", "JudgeRecipe", "judge"),
    "cae-t5": ("cae_t5", "CaeT5Recipe", "cae-t5"),
    "adlm": ("adlm", "AdlmRecipe", "adlm-smollm2-360m"),
}


def train(
    method: Annotated[Literal["judge", "cae-t5", "adlm"], typer.Argument(help="What to train.")],
    recipe: Annotated[
        Path | None, typer.Option(help="A TOML recipe.", show_default="the shipped adapter's")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="The adapter's folder.", show_default="runs/METHOD")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(help="A base model, by hub name or folder, for the recipe's.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="Your own labelled file to learn from.")] = None,
    column: ColumnOption = None,
    label_column: LabelColumnOption = None,
    judge: Annotated[
        Path | None, typer.Option(help="The judge to adapt.", show_default="the shipped one")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="A seed, for the recipe's.")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Discard the checkpoints.")] = False,
    device: Annotated[
        str | None,
        typer.Option(help="A torch device.", show_default="cpu, or what accelerate launch gives"),
    ] = None,
) -> None:
    """Train an adapter. After an interruption, the same command carries on."""
    adapting = method == "judge" and data is not None
    if adapting and backbone:
        raise typer.BadParameter("A judge adapted to --data keeps its base. Leave out --backbone.")
    if not adapting and (judge or column or label_column):
        raise typer.BadParameter("--judge, --column and --label-column go with `judge --data`.")

    from rich.logging import RichHandler

    from safechat.runtime.adapters import SHIPPED
    from safechat.runtime.weights import quieten_transformers
    from safechat.training.recipe import RECIPE_FILE, read_recipe
    from safechat.training.run import CONSOLE, Run

    quieten_transformers()
    log = logging.getLogger("safechat")
    log.addHandler(RichHandler(console=CONSOLE, show_path=False, show_level=False))
    log.setLevel(logging.INFO)
    given = {"seed": seed, "data": data, "column": column, "label_column": label_column}
    overrides: dict[str, object] = {key: value for key, value in given.items() if value is not None}
    start_run = partial(Run, output=output or Path("runs", method), device=device, restart=restart)
    if adapting:
        _adapt_judge(judge or SHIPPED / "judge", recipe, overrides, start_run)
        return
    package, recipe_class, shipped = _METHODS[method]
    trainer = import_module(f"safechat.{package}.training")
    overrides |= {"base": {"name": backbone}} if backbone else {}
    if method == "adlm" and data and not recipe:  # or the teacher's line would blur the user's own
        overrides |= {"teacher": None, "own_samples": None, "emphasis": 0}
    path = recipe or getattr(trainer, "DEFAULT_RECIPE", SHIPPED / shipped / RECIPE_FILE)
    settings = read_recipe(path, getattr(trainer, recipe_class), **overrides)
    run = start_run(settings)
    trainer.train(settings, run)
    if run.leads:
        show(f"Saved the adapter in {run.output}")


def _adapt_judge(
    start: Path,
    recipe: Path | None,
    overrides: Mapping[str, object],
    start_run: "Callable[[Recipe], Run]",
) -> None:
    from safechat.data.packaged import general_rows
    from safechat.evaluation.own_labels import measure, side_by_side
    from safechat.judge.adapting import adapt, adapting_recipe

    settings = adapting_recipe(start, recipe, **overrides)
    learnt, held = settings.rows()
    run = start_run(settings)
    adapt(start, learnt, settings, run)
    if not run.leads:
        return
    pipes = {
        name: safechat.SafeChatPipeline(judge=folder, device=str(run.device), compile=False)
        for name, folder in (("Before", start), ("After", run.output))
    }
    samples = {
        f"On the {len(held):,} of your messages that were held out": held,
        "On general chat, written and labelled by a language model": general_rows(),
    }
    parts = [f"Learnt from {len(learnt):,} messages. Figures are for the default policy."]
    for title, rows in samples.items():
        table = side_by_side({name: measure(pipe, rows) for name, pipe in pipes.items()})
        parts += (f"{title}, with 95% intervals:", table.markdown())
    report = "\n\n".join(parts) + "\n"
    (run.output / "report.md").write_text(report, "utf-8")
    show(f"{report}\nSaved the adapter in {run.output}. Use it with --judge, or judge= in Python.")
