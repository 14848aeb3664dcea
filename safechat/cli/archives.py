"""`safechat scan | calibrate`."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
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
    RephraserOption,
    RoleOption,
)
from safechat.cli.terminal import show
from safechat.errors import InputError

commands = typer.Typer()

OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace an output that is already there.")
]


@commands.command()
def scan(
    file: Annotated[
        Path, typer.Argument(help="CSV, TSV, xlsx, JSON, JSON Lines, Parquet or plain text.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="Its extension chooses the format.")
    ],
    column: ColumnOption = None,
    rephrase: Annotated[bool, typer.Option("--rephrase", help="Add civil rewrites.")] = False,
    report: Annotated[Path | None, typer.Option(help="Also write this HTML page.")] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Judge on this Ray cluster.")
    ] = None,
    overwrite: OverwriteOption = False,
    policy: PolicyOption = None,
    judge: JudgeOption = None,
    rephraser: RephraserOption = None,
    device: DeviceOption = "cpu",
) -> None:
    """Judge an archive of messages. After an interruption, the same command carries on."""
    from safechat.archives import cluster, scanning
    from safechat.archives.judging import Task
    from safechat.data.user_files import UserFile

    _require_free([output, report] if report else [output], file, overwrite)
    pipe = safechat.SafeChatPipeline(policy=policy, judge=judge)
    stamped = pipe.policy.model_copy(update={"judge": pipe.judge_stamp}).model_dump_json()
    folders = [str(path.expanduser().absolute()) if path else None for path in (judge, rephraser)]
    task = Task(stamped, folders[0], folders[1], rephrase, device)
    archive = UserFile(file, column)
    show(f"Reading messages from the column {archive.text_column!r}.", dim=True, err=True)
    runner = partial(cluster.on_ray, ray) if ray else scanning.on_this_machine
    tally = scanning.scan(archive, output, task, runner)
    for error in tally.errors:
        show(f"{file}, {error}.", err=True)
    show(f"{tally.summary()} Wrote {output}")
    if tally.unread:
        show(f"Rows that could not be judged: {tally.unread:,}. See the output's error column.")
    if report:
        from safechat.archives.report import write_report

        write_report(report, file, tally, pipe.policy)
        show(f"Wrote {report}")


@commands.command()
def calibrate(
    labelled: Annotated[Path, typer.Argument(help="Messages, each labelled yes or no.")],
    false_alarms: Annotated[
        float | None,
        typer.Option(help="The share of harmless messages to flag at most.", show_default="0.02"),
    ] = None,
    recall: Annotated[
        float | None, typer.Option(help="Or the share of offending messages to catch at least.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The policy file.")] = Path(
        "policy.toml"
    ),
    overwrite: OverwriteOption = False,
    column: ColumnOption = None,
    label_column: LabelColumnOption = None,
    role: RoleOption = "user",
    policy: PolicyOption = None,
    judge: JudgeOption = None,
    device: DeviceOption = "cpu",
) -> None:
    """Fit a policy's thresholds to your own labels."""
    import tomli_w

    from safechat.data.user_files import held_out, labelled_rows
    from safechat.evaluation.calibration import Goal, calibrated
    from safechat.evaluation.own_labels import measure, side_by_side, truth_of
    from safechat.policy import as_policy
    from safechat.runtime.storage import replacing

    if false_alarms is not None and recall is not None:
        raise typer.BadParameter("Give --false-alarms or --recall, not both.")
    goal = Goal("false alarms", 0.02 if false_alarms is None else false_alarms)
    goal = goal if recall is None else Goal("recall", recall)
    if not 0 <= goal.error_rate < 1:
        raise typer.BadParameter(f"Give {goal.measure} as a share between 0 and 1: 0.05 is 5%.")
    _require_free([output], labelled, overwrite)
    fitting, held = held_out(labelled_rows(labelled, column=column, label_column=label_column))
    start = as_policy(policy or "default").model_copy(update={"judge": None})
    pipe = safechat.SafeChatPipeline(policy=start, device=device, judge=judge)
    fitted = calibrated(pipe, fitting, goal, role)

    show(f"Fitted to {len(fitting):,} messages, for {goal.measure} of {goal.rate:.1%}.")
    deciding = int((truth_of(fitting) == (goal.measure == "recall")).sum())
    if goal.error_rate * (deciding + 1) < 1:
        show(f"Only {deciding:,} of them bear on that rate, which is too few to promise it.")
    for name, rule in fitted.rules(role).items():
        if rule != start.rules(role)[name]:
            show(f"  {role}.{name}: {start.rules(role)[name].threshold:g} to {rule.threshold:g}")
    show(f"\nOn the {len(held):,} that were held out, with 95% intervals:")
    figures = {"Before": measure(pipe, held, role), "After": measure(pipe, held, role, fitted)}
    show(side_by_side(figures).markdown())
    try:
        with replacing(output) as draft:
            draft.write_text(tomli_w.dumps(fitted.model_dump(exclude_none=True)), "utf-8")
    except OSError as error:
        raise InputError(f"Could not write {output}: {error}") from error
    show(f"\nWrote {output}. Use it with --policy, or policy= in Python.")


def _require_free(outputs: Sequence[Path], source: Path, overwrite: bool) -> None:
    for first, second in combinations([source, *outputs], 2):
        linked = first.exists() and second.exists() and first.samefile(second)
        if linked or first.resolve() == second.resolve():
            what = "the input" if first is source else "the output"
            raise InputError(f"{second} is {what}, and would be overwritten. Choose another name.")
    for path in outputs:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")
