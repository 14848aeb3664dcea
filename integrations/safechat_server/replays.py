"""Remembers signed deliveries for as long as their signatures are valid."""

from collections.abc import AsyncIterator, MutableMapping
from contextlib import asynccontextmanager, suppress

from cachetools import TLRUCache
from redis import RedisError
from redis.asyncio import Redis

from safechat_server.config import ConfigError
from safechat_server.refusals import HttpError

_REMEMBER_SECONDS = 11 * 60  # a timestamp is good from five minutes before to five after
_WORKING_SECONDS = 120  # frees the ids that a killed replica was working on
_MOST_REMEMBERED = 1_000_000


class Replays:
    def __init__(self, redis_url: str | None) -> None:
        self._local: MutableMapping[str, int] = TLRUCache(
            _MOST_REMEMBERED, lambda _, seconds, now: now + seconds
        )
        try:
            self._redis = Redis.from_url(redis_url, socket_timeout=5) if redis_url else None
        except ValueError as error:
            raise ConfigError("redis_url_env must name a redis:// or rediss:// URL.") from error

    @asynccontextmanager
    async def once(self, delivery: str) -> AsyncIterator[None]:
        """If the block fails, the id is free again for the sender's retry."""
        key = f"safechat:delivery:{delivery}"
        try:
            fresh = await self._keep(key, _WORKING_SECONDS, if_new=True)
        except RedisError as error:
            raise HttpError(503, "Redis is unreachable, so replays cannot be told.") from error
        if not fresh:
            raise HttpError(409, "This webhook-id has been received already.", "replayed")
        try:
            yield
        except BaseException:
            self._local.pop(key, None)
            if self._redis:
                with suppress(RedisError):
                    await self._redis.delete(key)
            raise
        with suppress(RedisError):  # it was delivered, and the sender must hear so
            await self._keep(key, _REMEMBER_SECONDS, if_new=False)

    async def close(self) -> None:
        if self._redis:
            await self._redis.aclose()

    async def _keep(self, key: str, seconds: int, if_new: bool) -> bool:
        if self._redis:
            return bool(await self._redis.set(key, 1, ex=seconds, nx=if_new))
        if if_new and key in self._local:
            return False
        self._local[key] = seconds
        return True
