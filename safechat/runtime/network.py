"""The one retry rule for HTTP: busy or broken servers and lost connections, with Retry-After."""

import time
from collections.abc import Callable, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

import httpx
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    stop_before_delay,
    wait_random_exponential,
)

LONGEST_WAIT_SECONDS = 60.0

_backoff = wait_random_exponential(multiplier=0.5, max=8)


class Failure(NamedTuple):
    """A failed request, whichever client made it."""

    status: int | None = None  # None if no answer came
    headers: Mapping[str, str] = {}

    @property
    def retry_after(self) -> float | None:
        """The header holds either seconds or an HTTP date."""
        header = self.headers.get("Retry-After", "")
        try:
            return max(0.0, float(header))
        except ValueError:
            date = parsedate_tz(header)
            return max(0.0, mktime_tz(date) - time.time()) if date else None

    @property
    def may_pass(self) -> bool:
        passing = self.status is None or self.status in (408, 429) or self.status >= 500
        # A server that asks for a long pause gets no early retry, and the caller no long silence.
        return passing and (self.retry_after or 0) <= LONGEST_WAIT_SECONDS


def retry_rule(
    failure_of: Callable[[BaseException], Failure | None],
    attempts: int,
    patience_seconds: float = float("inf"),
) -> dict[str, Any]:
    """Arguments for tenacity. `failure_of` gives None for an error that is not the request's."""

    def wait(state: RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        asked = ((error and failure_of(error)) or Failure()).retry_after
        return _backoff(state) if asked is None else asked

    def worth_retrying(error: BaseException) -> bool:
        return (failure := failure_of(error)) is not None and failure.may_pass

    return {
        "retry": retry_if_exception(worth_retrying),
        "wait": wait,
        "stop": stop_after_attempt(attempts) | stop_before_delay(patience_seconds),
        "reraise": True,
    }


def retrying(attempts: int) -> Retrying:
    """For httpx."""
    return Retrying(**retry_rule(_httpx_failure, attempts))


def _httpx_failure(error: BaseException) -> Failure | None:
    if isinstance(error, httpx.HTTPStatusError):
        return Failure(error.response.status_code, error.response.headers)
    return Failure() if isinstance(error, httpx.TransportError) else None
