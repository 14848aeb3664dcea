"""Puts the commands together, and turns safechat's errors into one line and status 1."""

import sys
from importlib.metadata import entry_points

import typer

from safechat.cli import archives, bench, chat, evaluate, messages, train
from safechat.cli.terminal import show
from safechat.errors import SafeChatError

app = typer.Typer(
    help="Keeps chat bots and their communities civil.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show variables, and so users' messages
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (chat.chat, messages.check, messages.rephrase, chat.download, train.train):
    app.command()(command)
app.add_typer(archives.commands)
app.add_typer(bench.commands)
app.add_typer(evaluate.app, name="eval")
for integration in entry_points(group="safechat.commands"):
    app.command(integration.name)(integration.load())


def main() -> None:
    try:
        app(prog_name="safechat")
    except SafeChatError as error:
        show(f"error: {error}", err=True)
        sys.exit(1)
