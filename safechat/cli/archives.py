"""`safechat scan | calibrate`."""

import typer

commands = typer.Typer()
