"""Who may call: holders of an API key or, where there is none, this machine's own programs."""

import hashlib
import hmac
import os
from ipaddress import ip_address

from aiohttp import web
from yarl import URL

from safechat_server.refusals import HttpError

KEYS_VARIABLE = "SAFECHAT_API_KEYS"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def _digest(key: str) -> bytes:
    """Of one length, so that comparing tells nothing of a key's."""
    return hashlib.sha256(key.strip().encode(errors="replace")).digest()


class Access:
    def __init__(self) -> None:
        keys = os.environ.get(KEYS_VARIABLE, "").split(",")
        self._digests = [_digest(key) for key in keys if key.strip()]

    @property
    def has_keys(self) -> bool:
        return bool(self._digests)

    def check_origin(self, request: web.Request) -> None:
        """Without a key, any web page could reach loopback, directly or by rebinding its name."""
        if self.has_keys:
            return
        own = f"http://{request.host}"
        try:
            local = is_loopback(URL(own).host)
        except ValueError:
            local = False
        if not local or request.headers.get("Origin", own) != own:
            advice = f"Set {KEYS_VARIABLE} to serve another Host or Origin than loopback's own."
            raise HttpError(403, advice, "foreign_origin")

    def check_key(self, request: web.Request) -> None:
        if not self.has_keys:
            return
        offered = (
            request.headers.get("Authorization", "").partition(" ")[2],
            request.headers.get("X-Api-Key", ""),
            request.headers.get("X-Goog-Api-Key", ""),
            request.query.get("key", ""),
        )
        digests = [_digest(key) for key in offered if key]
        if not sum(hmac.compare_digest(a, b) for a in digests for b in self._digests):
            raise HttpError(
                401,
                "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`.",
                "invalid_api_key",
                headers={"WWW-Authenticate": "Bearer"},
            )
