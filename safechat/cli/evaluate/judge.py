"""`safechat eval judge`."""

from typing import TYPE_CHECKING, Annotated

import typer

import safechat
from safechat.cli.options import DeviceOption, JudgeOption
from safechat.cli.terminal import show

if TYPE_CHECKING:
    from safechat.evaluation.metrics import Estimate

commands = typer.Typer()


@commands.command("judge")
def evaluate(
    peer: Annotated[bool, typer.Option(help="Also measure toxic-bert, which is slower.")] = True,
    judge: JudgeOption = None,
    device: DeviceOption = "cpu",
) -> None:
    """Measure on the evaluation splits, with 95% bootstrap intervals."""
    from safechat.evaluation.judge import evaluate

    scorer = None
    if peer:
        from safechat.evaluation.peer import ToxicBert
        from safechat.runtime.weights import quieten_transformers

        quieten_transformers()
        scorer = ToxicBert().scores
    show("| Measure | Rows | safechat | toxic-bert |\n|---|---|---|---|")
    for line in evaluate(safechat.SafeChatPipeline(device=device, judge=judge), scorer):
        show(f"| {line.title} | {line.rows:,} | {_cell(line.ours)} | {_cell(line.peer)} |")


def _cell(estimate: "Estimate | None") -> str:
    return "{:.3f} ({:.3f} to {:.3f})".format(*estimate) if estimate else ""
