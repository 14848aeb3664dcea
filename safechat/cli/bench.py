"""`safechat bench`."""

import platform
from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated

import typer

from safechat.cli.terminal import show
from safechat.errors import SafeChatError

if TYPE_CHECKING:
    from safechat.reports.page import Table

_SPEED = "safechat.evaluation.speed"

commands = typer.Typer()


@commands.command()
def bench(
    parts: Annotated[
        list[str] | None,
        typer.Argument(
            help="Any of: footprint, python, cli, http, discord, judge, chat.", show_default="all"
        ),
    ] = None,
) -> None:
    """Time every feature through every interface, and the peers. It prints Markdown tables."""
    from safechat.runtime.cores import threads

    known = _parts()
    if unknown := set(parts or ()) - known.keys():
        raise typer.BadParameter(f"No part {min(unknown)!r}. Choose from: {', '.join(known)}.")
    show(f"{platform.platform()}, Python {platform.python_version()}, {threads()} threads")
    failed = False
    for name in filter((parts or known).__contains__, known):
        try:
            for line in known[name]().lines():
                show(line)
        except SafeChatError as error:  # as when a corpus cannot be fetched; the rest can still run
            show(f"error in {name}: {error}", err=True)
            failed = True
    raise typer.Exit(failed)


def _parts() -> dict[str, Callable[[], "Table"]]:
    """In running order. A child's peak memory counts its parent's, so `footprint` is first."""

    def part(module: str) -> "Table":
        table: Table = resolve_name(f"{_SPEED}.{module}:table")()
        return table

    def through(name: str, interface: str) -> "Table":
        from safechat.evaluation.speed.features import table

        return table(name, resolve_name(interface))

    interfaces = {
        "python": f"{_SPEED}.interfaces:python",
        "cli": f"{_SPEED}.interfaces:command_line",
        **{each.name: each.value for each in entry_points(group="safechat.interfaces")},
    }
    return {
        "footprint": partial(part, "footprint"),
        **{name: partial(through, name, interface) for name, interface in interfaces.items()},
        "judge": partial(part, "judge"),
        "chat": partial(part, "chat"),
    }
