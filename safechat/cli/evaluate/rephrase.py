"""`safechat eval rephrase`."""

import typer

commands = typer.Typer()
