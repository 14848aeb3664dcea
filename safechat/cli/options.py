"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

PolicyOption = Annotated[
    str | None,
    typer.Option("--policy", help="A preset (support, gaming, strict) or a TOML file."),
]
DeviceOption = Annotated[str, typer.Option("--device", help="cpu, or a torch device such as cuda.")]
RoleOption = Annotated[Literal["user", "assistant"], typer.Option(help="Whose standard applies.")]
ColumnOption = Annotated[
    str | None, typer.Option("--column", help="The column of messages, where that is unclear.")
]
LabelColumnOption = Annotated[
    str | None, typer.Option("--label-column", help="The column of labels, where that is unclear.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object for each message.")]
JudgeOption = Annotated[Path | None, typer.Option("--judge", help="A judge you trained.")]
RephraserOption = Annotated[
    Path | None, typer.Option("--rephraser", help="A rephraser you trained.")
]
BackboneOption = Annotated[
    str | None,
    typer.Option(
        "--backbone", help="A hub name or a folder.", show_default="SmolLM2-360M-Instruct"
    ),
]
AdapterOption = Annotated[
    Path | None, typer.Option("--adapter", help="An ADLM adapter you trained for the backbone.")
]
NoAdapterOption = Annotated[bool, typer.Option("--no-adapter", help="Decode without suppression.")]


def adapter_choice(adapter: Path | None, no_adapter: bool) -> Path | Literal[False] | None:
    if adapter and no_adapter:
        raise typer.BadParameter("Give --adapter or --no-adapter, not both.")
    return False if no_adapter else adapter
