"""Keeps the bot going after a failure, and tells of it without quoting anyone."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
import discord

from safechat.errors import for_a_log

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
    except DISCORD_FAILED as error:
        log.warning("Could not %s: %s", task, cause_of(error))
    except Exception as error:
        log.error("Could not %s: %s", task, for_a_log(error))
