"""`safechat eval rephrase | transfer`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import safechat
from safechat.cli.options import DeviceOption, JudgeOption, RephraserOption
from safechat.cli.terminal import show

commands = typer.Typer()

RowsOption = Annotated[
    int | None, typer.Option(min=1, help="Use only this many rows of each set.", show_default="all")
]


@commands.command()
def rephrase(
    dev: Annotated[bool, typer.Option("--dev", help="Use the dev splits, to choose by.")] = False,
    rows: RowsOption = None,
    baselines: Annotated[bool, typer.Option(help="Also measure the other systems.")] = True,
    verify: Annotated[bool, typer.Option(help="Without, the model's first try counts.")] = True,
    output: Annotated[Path | None, typer.Option(help="Keep the rewrites, as JSON Lines.")] = None,
    judge: JudgeOption = None,
    rephraser: RephraserOption = None,
    device: DeviceOption = "cpu",
) -> None:
    """Measure rewrites with outside scorers, beside baselines and published systems."""
    from safechat.evaluation.protected import tokens_kept
    from safechat.evaluation.rephrase import Outputs, Panel, compare, rude_sets
    from safechat.evaluation.transfer import Transfer
    from safechat.runtime.adapters import SHIPPED
    from safechat.runtime.storage import replacing
    from safechat.runtime.weights import quieten_transformers
    from safechat.training.run import progress

    quieten_transformers()
    pipe = safechat.SafeChatPipeline(device=device, judge=judge, rephraser=rephraser)

    def verified(texts: Sequence[str]) -> Outputs:
        return [pipe.rephrase(text).text for text in progress(texts, "rewriting")]

    sets = {title: all_rows[:rows] for title, all_rows in rude_sets(dev).items()}
    system = verified if verify else Transfer(rephraser or SHIPPED / "cae-t5", device)
    lines = []
    for found in compare(system, sets, Panel(device), baselines=baselines):
        show(found.table().markdown() + "\n")
        for at, row in enumerate(found.rows):
            line = {"set": found.title, "text": row.text, "hateful": bool(found.hateful[at])}
            lines.append(
                json.dumps(line | {name: texts[at] for name, texts in found.outputs.items()})
            )
    show(tokens_kept(system, [row.text for row in sets["ParaDetox"]]).markdown())
    if output:
        with replacing(output) as draft:
            draft.write_text("\n".join(lines) + "\n", "utf-8")


@commands.command()
def transfer(
    adapter: Annotated[Path, typer.Argument(help="A folder from `safechat train cae-t5`.")],
    corpus: Annotated[str, typer.Option(help="A corpus with an evaluation split.")] = "yelp",
    attribute: Annotated[str, typer.Option(help="The label to turn over.")] = "positive",
    rows: RowsOption = None,
    device: DeviceOption = "cpu",
) -> None:
    """Measure a CAE-T5 that was trained between two other attributes, in both directions."""
    from safechat.evaluation.transfer import Transfer, evaluate
    from safechat.runtime.weights import quieten_transformers

    quieten_transformers()
    show(evaluate(Transfer(adapter, device), corpus, attribute, device, rows).markdown())
