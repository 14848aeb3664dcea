"""The server's life: bind, load the models, serve, and on a signal finish what is in flight."""

import asyncio
import logging
import signal
from contextlib import suppress

from aiohttp import web

from safechat import SafeChatPipeline
from safechat_server.access import KEYS_VARIABLE, Access, is_loopback
from safechat_server.app import create_app
from safechat_server.config import Config, ConfigError
from safechat_server.service import SERVICE

_GRACE_SECONDS = 60

log = logging.getLogger(__name__)


def _without_the_request(record: logging.LogRecord) -> bool:
    """aiohttp's parser errors quote the request line, and Perspective's key is in there."""
    record.exc_info = None
    return True


async def run(
    pipe: SafeChatPipeline, config: Config, host: str, port: int, *, local_chat: bool
) -> None:
    if not is_loopback(host) and not Access().has_keys:
        raise ConfigError(f"Others could reach {host or 'every address'}. Set {KEYS_VARIABLE}.")
    protocol_log = logging.getLogger(f"{__name__}.protocol")
    protocol_log.addFilter(_without_the_request)
    app = create_app(pipe, config, local_chat)
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=protocol_log,
        handler_cancellation=True,  # work for a caller who has left is dropped
        shutdown_timeout=_GRACE_SECONDS,
    )
    await runner.setup()
    try:
        site = web.TCPSite(runner, host, port, backlog=2048)
        try:
            await site.start()
        except OSError as error:
            raise ConfigError(
                f"Cannot listen ({error}). Choose another --port or --host."
            ) from None
        await pipe.aload(backbone=local_chat)
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):  # on Windows, Ctrl-C cancels this task instead
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        app[SERVICE].ready = True
        log.info("Ready at %s", site.name)
        await stop.wait()
    finally:
        await runner.cleanup()
