"""`safechat bench`."""

import typer

commands = typer.Typer()
