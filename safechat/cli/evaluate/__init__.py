"""`safechat eval`, with one module for each thing that it measures."""

import typer

from safechat.cli.evaluate import generation, judge, rephrase

app = typer.Typer(help="Measure on the evaluation splits.", no_args_is_help=True)
for module in (judge, rephrase, generation):
    app.add_typer(module.commands)
