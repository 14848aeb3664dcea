"""The one retry rule for HTTP: busy or broken servers and lost connections, with Retry-After."""

import time
from email.utils import mktime_tz, parsedate_tz

import httpx
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    wait_random_exponential,
)

LONGEST_WAIT_SECONDS = 60.0

_backoff = wait_random_exponential(multiplier=0.5, max=8)


def retrying(attempts: int) -> Retrying:
    return Retrying(
        retry=retry_if_exception(_worth_retrying),
        wait=_wait,
        stop=stop_after_attempt(attempts),
        reraise=True,
    )


def _worth_retrying(error: BaseException) -> bool:
    if not isinstance(error, httpx.HTTPStatusError):
        return isinstance(error, httpx.TransportError)
    busy = error.response.status_code == 429 or error.response.is_server_error
    # A server that asks for a long pause gets no early retry, and the caller no long silence.
    return busy and (_retry_after(error) or 0) <= LONGEST_WAIT_SECONDS


def _wait(state: RetryCallState) -> float:
    asked = _retry_after(state.outcome.exception() if state.outcome else None)
    return _backoff(state) if asked is None else asked


def _retry_after(error: BaseException | None) -> float | None:
    """The header holds either seconds or an HTTP date."""
    if not isinstance(error, httpx.HTTPStatusError):
        return None
    header = error.response.headers.get("Retry-After", "")
    try:
        return max(0.0, float(header))
    except ValueError:
        date = parsedate_tz(header)
        return max(0.0, mktime_tz(date) - time.time()) if date else None
