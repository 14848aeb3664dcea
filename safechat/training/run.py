"""One training run: its stages, their checkpoints, and the adapter it leaves behind.

A step's randomness depends only on the seed, the stage and the step's number, so a resumed run
ends with the same weights as one that was never interrupted. Under `accelerate launch`, every
process runs all of the trainer, their gradients are averaged, and the first alone writes files.
"""

import logging
import random
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import tomli_w
import torch
from rich.console import Console
from rich.progress import track
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from safechat.errors import TrainingError
from safechat.runtime.adapters import AdapterConfig
from safechat.runtime.batching import pad
from safechat.runtime.storage import file_digest, replacing
from safechat.runtime.weights import save_adapter, trainable
from safechat.training import processes
from safechat.training.recipe import RECIPE_FILE, Recipe, Schedule, read_recipe

CHECKPOINT_SECONDS = 60.0
WARM_UP_SHARE = 0.05
CONSOLE = Console(stderr=True)

Item = TypeVar("Item")
Losses = Mapping[str, Tensor]
Step = Callable[[int, random.Random], Losses]

log = logging.getLogger(__name__)


class Run:
    def __init__(
        self, recipe: Recipe, output: Path, *, device: str | None = None, restart: bool = False
    ) -> None:
        self._settings = recipe
        self.seed = recipe.seed
        self.output = output
        self.device = processes.join(device)
        self.leads = processes.rank() == 0
        CONSOLE.quiet = not self.leads
        self.checkpoints = output / "checkpoints"
        self._recipe = tomli_w.dumps(recipe.model_dump(mode="json", exclude_none=True))
        stamp = self.checkpoints / RECIPE_FILE
        files = [value for _, value in recipe if isinstance(value, Path) and value.is_file()]
        identity = self._recipe + "".join(f"# data {file_digest(path)}\n" for path in files)
        if restart and self.leads and stamp.exists():
            shutil.rmtree(self.checkpoints)
        processes.wait_for_all()
        if stamp.exists() and stamp.read_text("utf-8") != identity:
            raise TrainingError(
                f"{self.checkpoints} comes from a different recipe or different data. "
                "Choose another --output, or pass --restart to discard it."
            )
        self._write(stamp, lambda draft: draft.write_text(identity, "utf-8"))
        torch.manual_seed(self.seed)

    def random(self, purpose: str) -> random.Random:
        return random.Random(f"{self.seed}/{purpose}")

    def pad(self, sequences: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        ids, mask = pad(sequences)
        return torch.from_numpy(ids).to(self.device), torch.from_numpy(mask).to(self.device)

    def autocast(self) -> AbstractContextManager[object]:
        """bf16 where the hardware has it: several times faster there, and slower elsewhere."""
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported()
        else:
            native = self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return torch.autocast(self.device.type, torch.bfloat16, enabled=native)

    def fit(self, stage: str, model: nn.Module, schedule: Schedule, step: Step) -> None:
        """Minimises the sum of the losses that `step` returns, with AdamW and a linear schedule."""
        parameters = trainable(model)
        optimiser = torch.optim.AdamW(parameters.values(), schedule.learning_rate, fused=True)
        checkpoint = self.checkpoints / f"{stage}.safetensors"
        done = _restore(checkpoint, parameters, optimiser) if checkpoint.exists() else 0
        processes.copy_from_first(parameters.values())
        if done:
            log.info("%s: resuming after step %d of %d", stage, done, schedule.steps)
        recent = defaultdict[str, list[float]](list)
        saved_at = time.monotonic()
        for number in progress(range(done, schedule.steps), stage):
            position = (number + 0.5) / schedule.steps
            rate = min(position / WARM_UP_SHARE, (1 - position) / (1 - WARM_UP_SHARE))
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * rate
            rng = self.random(f"{stage}/{number * processes.count() + processes.rank()}")
            torch.manual_seed(rng.getrandbits(63))
            with self.autocast():
                losses = step(number, rng)
            total = torch.stack([loss.float() for loss in losses.values()]).sum()
            if not processes.mean(total).isfinite():
                raise TrainingError(f"{stage} diverged at step {number}. Lower its learning_rate.")
            optimiser.zero_grad()
            torch.autograd.backward(total)
            processes.average_gradients(parameters.values())
            nn.utils.clip_grad_norm_(parameters.values(), 1.0)
            optimiser.step()
            for name, loss in losses.items():
                recent[name].append(loss.item())
            if time.monotonic() - saved_at >= CHECKPOINT_SECONDS or number + 1 == schedule.steps:
                if self.leads:
                    _save(checkpoint, parameters, optimiser, number + 1)
                means = "  ".join(f"{name} {fmean(values):.4f}" for name, values in recent.items())
                log.info("%s %d/%d  %s", stage, number + 1, schedule.steps, means)
                recent.clear()
                saved_at = time.monotonic()

    def cached(self, name: str, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        """Tensors that are slow to compute, kept with the checkpoints."""
        path = self.checkpoints / f"{name}.safetensors"
        if not path.exists():
            tensors = compute()  # in every process, since it may call `fit`
            self._write(path, lambda draft: draft.write_bytes(save(tensors)))
        return _load(path, str(self.device))

    def save(self, config: AdapterConfig, model: nn.Module) -> None:
        if not self.leads:
            return
        save_adapter(self.output, config, model)
        recipe = self.output / RECIPE_FILE
        # The one that is there may be the user's own, with comments. Keep it if it says the same.
        with suppress(TrainingError):
            if read_recipe(recipe, type(self._settings)) == self._settings:
                return
        recipe.write_text(self._recipe, "utf-8")

    def _write(self, path: Path, write: Callable[[Path], object]) -> None:
        processes.wait_for_all()  # so that none sees the file before it has looked for it
        if self.leads:
            with replacing(path) as draft:
                write(draft)
        processes.wait_for_all()


def progress(items: Iterable[Item], description: str) -> Iterator[Item]:
    yield from track(items, description, console=CONSOLE, transient=True)


def _save(path: Path, parameters: Mapping[str, Tensor], adam: torch.optim.AdamW, done: int) -> None:
    tensors = {"done": torch.tensor(done)}
    for name, parameter in parameters.items():
        tensors[f"weight/{name}"] = parameter.detach()
        tensors |= {f"{key}/{name}": value for key, value in adam.state[parameter].items()}
    with replacing(path) as draft:
        draft.write_bytes(save(tensors))


def _load(path: Path, device: str = "cpu") -> dict[str, Tensor]:
    try:
        return load_file(path, device=device)
    except SafetensorError as error:
        raise TrainingError(
            f"{path} is damaged ({error}). Delete it, or pass --restart."
        ) from error


def _restore(path: Path, parameters: Mapping[str, Tensor], adam: torch.optim.AdamW) -> int:
    tensors = _load(path)
    done = int(tensors.pop("done"))
    for full_name, value in tensors.items():
        key, name = full_name.split("/")
        if key == "weight":
            parameters[name].data.copy_(value)
        else:
            adam.state[parameters[name]][key] = value.to(parameters[name].device, copy=True)
    return done
