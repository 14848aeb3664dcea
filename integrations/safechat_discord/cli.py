"""`safechat discord`."""

from typing import Annotated

import typer

from safechat.cli import options


def discord(
    chat: Annotated[bool, typer.Option("--chat", help="Also answer mentions and DMs.")] = False,
    database: Annotated[
        str | None,
        typer.Option(
            envvar="SAFECHAT_DATABASE_URL",
            help="A SQLite file, or a postgresql:// URL.",
            show_default="a file in your data folder",
        ),
    ] = None,
    shard_count: Annotated[int | None, typer.Option(min=1, help="Over all processes.")] = None,
    shard: Annotated[list[int] | None, typer.Option(min=0, help="One to run; repeat.")] = None,
    backbone: options.BackboneOption = None,
    adapter: options.AdapterOption = None,
    no_adapter: options.NoAdapterOption = False,
    policy: options.PolicyOption = None,
    judge: options.JudgeOption = None,
    rephraser: options.RephraserOption = None,
    device: options.DeviceOption = "cpu",
) -> None:
    """Run the Discord bot, with the token in DISCORD_TOKEN."""
    from safechat import SafeChatPipeline
    from safechat_discord.bot import run

    if shard and max(shard) >= (shard_count or 0):
        raise typer.BadParameter("Each --shard must be below --shard-count.")
    if backbone and not chat:
        raise typer.BadParameter("--backbone is the model that answers under --chat. Add --chat.")
    choice = options.adapter_choice(adapter, no_adapter)
    pipe = SafeChatPipeline(backbone, choice, policy, device, judge=judge, rephraser=rephraser)
    run(pipe, database, chat=chat, shard_count=shard_count, shard_ids=shard)
