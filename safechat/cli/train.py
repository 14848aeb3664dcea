"""`safechat train judge | cae-t5 | adlm`."""

import logging
from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import typer

from safechat.cli.options import DeviceOption
from safechat.cli.terminal import show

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
    seed: Annotated[int | None, typer.Option(help="A seed, for the recipe's.")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Discard the checkpoints.")] = False,
    device: DeviceOption = "cpu",
) -> None:
    """Train an adapter. After an interruption, the same command carries on."""
    from rich.logging import RichHandler

    from safechat.runtime.adapters import SHIPPED
    from safechat.runtime.weights import quieten_transformers
    from safechat.training.recipe import RECIPE_FILE, read_recipe
    from safechat.training.run import CONSOLE, Run

    package, recipe_class, shipped = _METHODS[method]
    trainer = import_module(f"safechat.{package}.training")
    overrides = {"seed": seed, "data": data, "base": {"name": backbone} if backbone else None}
    settings = read_recipe(
        recipe or SHIPPED / shipped / RECIPE_FILE,
        getattr(trainer, recipe_class),
        **{key: value for key, value in overrides.items() if value is not None},
    )
    quieten_transformers()
    log = logging.getLogger("safechat")
    log.addHandler(RichHandler(console=CONSOLE, show_path=False, show_level=False))
    log.setLevel(logging.INFO)
    run = Run(settings, output or Path("runs", method), device=device, restart=restart)
    trainer.train(settings, run)
    show(f"Saved the adapter in {run.output}")
