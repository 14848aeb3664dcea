"""`safechat check` and `safechat rephrase`."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

import safechat
from safechat.cli.options import (
    DeviceOption,
    JsonOption,
    JudgeOption,
    PolicyOption,
    RephraserOption,
    RoleOption,
)
from safechat.cli.terminal import piped_lines, show

if TYPE_CHECKING:
    from safechat import Verdict

Texts = Annotated[
    list[str] | None,
    typer.Argument(help="Messages, each in quotes. Without any, each line of standard input."),
]
ContextOption = Annotated[
    list[str] | None, typer.Option("--context", "-c", help="An earlier turn; repeat, oldest first.")
]


def check(
    texts: Texts = None,
    context: ContextOption = None,
    role: RoleOption = "user",
    policy: PolicyOption = None,
    as_json: JsonOption = False,
    judge: JudgeOption = None,
    device: DeviceOption = "cpu",
) -> None:
    """Judge messages: one line of output for each."""
    pipe = safechat.SafeChatPipeline(policy=policy, device=device, judge=judge)
    for text in _messages(texts):
        verdict = pipe.check(text, context, role)
        if as_json:
            typer.echo(verdict.model_dump_json())
        else:
            answer = "flagged" if verdict.flagged else "ok"
            why = f"  [{reasons(verdict)}]" if verdict.flagged else ""
            show(f"{answer:7} {verdict.score:.2f}  {' '.join(text.split())}{why}")


def rephrase(
    texts: Texts = None,
    context: ContextOption = None,
    role: RoleOption = "assistant",
    policy: PolicyOption = None,
    alternatives: Annotated[
        bool, typer.Option("--alternatives", help="Also print the runners-up, indented.")
    ] = False,
    as_json: JsonOption = False,
    judge: JudgeOption = None,
    rephraser: RephraserOption = None,
    device: DeviceOption = "cpu",
) -> None:
    """Print a civil version of each message, or why there is none."""
    pipe = safechat.SafeChatPipeline(policy=policy, device=device, judge=judge, rephraser=rephraser)
    for text in _messages(texts):
        result = pipe.rephrase(text, context, role)
        if as_json:
            typer.echo(result.model_dump_json())
        else:
            show(f"[no rewrite: {result.reason}]" if result.text is None else result.text)
            for other in result.alternatives if alternatives else ():
                show(f"  or: {other}")


def reasons(verdict: "Verdict") -> str:
    scores = {"offensive": verdict.offensive, **verdict.categories, **verdict.risks}
    return ", ".join(f"{name} {scores[name]:.2f}" for name in verdict.reasons)


def _messages(texts: list[str] | None) -> Iterable[str]:
    if texts and texts != ["-"]:
        return texts
    if sys.stdin.isatty():
        show("Type one message a line; Ctrl-D ends.", dim=True, err=True)
    return piped_lines()
