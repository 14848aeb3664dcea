"""`safechat eval judge`."""

from pathlib import Path
from typing import Annotated

import typer

import safechat
from safechat.cli.options import (
    ColumnOption,
    DeviceOption,
    JudgeOption,
    LabelColumnOption,
    PolicyOption,
    RoleOption,
)
from safechat.cli.terminal import show

commands = typer.Typer()


@commands.command("judge")
def evaluate(
    peer: Annotated[bool, typer.Option(help="Also measure toxic-bert, which is slower.")] = True,
    report: Annotated[Path, typer.Option(help="The HTML report.")] = Path("runs/judge.html"),
    data: Annotated[Path | None, typer.Option(help="Measure on your own labelled file.")] = None,
    column: ColumnOption = None,
    label_column: LabelColumnOption = None,
    role: RoleOption = "user",
    policy: PolicyOption = None,
    judge: JudgeOption = None,
    device: DeviceOption = "cpu",
) -> None:
    """Measure on the evaluation splits, with 95% bootstrap intervals."""
    if data:
        from safechat.data.user_files import labelled_rows
        from safechat.evaluation.own_labels import measure, side_by_side

        rows = labelled_rows(data, column=column, label_column=label_column)
        pipe = safechat.SafeChatPipeline(policy=policy, device=device, judge=judge)
        show(side_by_side({"safechat": measure(pipe, rows, role)}).markdown())
        return
    if column or label_column or policy or role != "user":
        raise typer.BadParameter("--column, --label-column, --role and --policy go with --data.")

    from safechat.evaluation.judge.report import sections
    from safechat.reports.page import write_page

    scorer = None
    if peer:
        from safechat.evaluation.peer import ToxicBert
        from safechat.runtime.weights import quieten_transformers

        quieten_transformers()
        scorer = ToxicBert(device).scores
    done = []
    for section in sections(safechat.SafeChatPipeline(device=device, judge=judge), scorer):
        done.append(section)
        if section.table and not section.plots:
            show(f"\n{section.title}\n\n{section.table.markdown()}")
    write_page(report, "The judge", done)
    show(f"\nThe plots and the worst errors are in {report}")
