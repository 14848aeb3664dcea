"""A recipe is the TOML file that decides a training run: base model, data, schedules and seed."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import PositiveFloat, PositiveInt, ValidationError

from safechat.errors import TrainingError, describe
from safechat.runtime.adapters import BaseModelRef, Settings

RECIPE_FILE = "recipe.toml"


class Schedule(Settings):
    steps: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat


class Recipe(Settings):
    seed: int = 0
    base: BaseModelRef


AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)


def read_recipe(path: Path | None, kind: type[AnyRecipe], **overrides: object) -> AnyRecipe:
    try:
        written = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        return kind.model_validate(written | overrides)
    except ValidationError as error:
        raise TrainingError(f"Fix the recipe {path}: {describe(error)}") from error
    except (OSError, ValueError) as error:
        raise TrainingError(f"Could not read the recipe {path}: {error}") from error
