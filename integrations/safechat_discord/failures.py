"""Keeps the bot going after a failure, and tells of it without quoting anyone."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
import discord
from discord.app_commands import AppCommandError, CheckFailure

from safechat.errors import for_a_log
from safechat_discord.posting import whisper

# discord.py has retried by the time it raises one of these, so nothing here retries again.
DISCORD_FAILED = (discord.HTTPException, aiohttp.ClientError, OSError)

log = logging.getLogger(__name__)


def cause_of(error: BaseException) -> str:
    if isinstance(error, discord.Forbidden):
        return "the bot lacks a permission (see /safechat status)"
    if isinstance(error, discord.HTTPException):
        return f"Discord answered {error.status} (code {error.code})"
    return "Discord was unreachable" if isinstance(error, DISCORD_FAILED) else "the bot failed"


@contextmanager
def surviving(task: str) -> Iterator[None]:
    """Logs a failure without its message, which may quote a user, and carries on."""
    try:
        yield
    except Exception as error:
        _log(task, error)


async def command_failed(interaction: discord.Interaction, error: AppCommandError) -> None:
    """In place of discord.py's handler, which logs the message and leaves the caller waiting."""
    if not isinstance(error, CheckFailure):  # the check has answered already
        _log("run a command", error.__cause__ or error)
        with surviving("answer a failed command"):
            await whisper(interaction, "That did not work. Try again.")


def _log(task: str, error: BaseException) -> None:
    if isinstance(error, DISCORD_FAILED):
        log.warning("Could not %s: %s", task, cause_of(error))
    else:
        log.error("Could not %s: %s", task, for_a_log(error))
