"""Reading lines and printing users' text, which must never be taken for terminal codes."""

import re
import sys
from collections.abc import Iterator

import typer

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def piped_lines() -> Iterator[str]:
    """Standard input, as it arrives. Bytes that are not UTF-8 become U+FFFD."""
    for line in sys.stdin.buffer:
        yield line.decode("utf-8-sig", "replace").rstrip("\r\n")


def show(text: str, *, dim: bool = False, err: bool = False, newline: bool = True) -> None:
    typer.secho(_CONTROL.sub("\ufffd", text), dim=dim or None, err=err, nl=newline)
