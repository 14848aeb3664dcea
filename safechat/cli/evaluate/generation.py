"""`safechat eval generation | dialogue`."""

import typer

commands = typer.Typer()
