"""`safechat serve`."""

from pathlib import Path
from typing import Annotated

import typer

from safechat.cli import options


def serve(
    host: Annotated[str, typer.Option(help="Others need SAFECHAT_API_KEYS.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8080,
    config: Annotated[
        Path | None, typer.Option(help="A TOML file: hooks, an upstream model, limits.")
    ] = None,
    chat: Annotated[bool, typer.Option("--chat", help="Also load a local chat model.")] = False,
    backbone: options.BackboneOption = None,
    adapter: options.AdapterOption = None,
    no_adapter: options.NoAdapterOption = False,
    policy: options.PolicyOption = None,
    judge: options.JudgeOption = None,
    rephraser: options.RephraserOption = None,
    device: options.DeviceOption = "cpu",
) -> None:
    """Serve the filter over HTTP, with Perspective's and OpenAI's APIs and a playground."""
    import asyncio
    import logging

    from safechat import SafeChatPipeline
    from safechat_server.config import ConfigError, read_config
    from safechat_server.running import run

    settings = read_config(config)
    local = chat or backbone is not None
    if local and settings.upstream:
        raise ConfigError("Choose one chat model: --chat, or [upstream] in the config.")
    pipe = SafeChatPipeline(
        settings.upstream.backbone() if settings.upstream else backbone,
        options.adapter_choice(adapter, no_adapter),
        policy,
        device,
        judge=judge,
        rephraser=rephraser,
    )
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("safechat_server").setLevel(logging.INFO)
    asyncio.run(run(pipe, settings, host, port, local_chat=local))
