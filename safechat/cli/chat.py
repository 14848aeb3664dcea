"""`safechat chat` and `safechat download`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

import safechat
from safechat.cli import options
from safechat.cli.messages import reasons
from safechat.cli.terminal import piped_lines, show
from safechat.errors import InputError

if TYPE_CHECKING:
    from safechat import Reply

_KEPT_TURNS = 2000  # more than any window holds, and fewer than the pipeline's limit


def chat(
    backbone: options.BackboneOption = None,
    adapter: options.AdapterOption = None,
    no_adapter: options.NoAdapterOption = False,
    policy: options.PolicyOption = None,
    system: Annotated[str | None, typer.Option(help="A system prompt.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Makes replies repeatable.")] = None,
    max_new_tokens: Annotated[int | None, typer.Option(min=1, show_default="128")] = None,
    timings: Annotated[bool, typer.Option("--timings", help="Show every stage's time.")] = False,
    as_json: options.JsonOption = False,
    judge: options.JudgeOption = None,
    rephraser: options.RephraserOption = None,
    device: options.DeviceOption = "cpu",
) -> None:
    """Talk to a local model, and see what was changed and why. Also reads piped lines."""
    choice = options.adapter_choice(adapter, no_adapter)
    pipe = safechat.SafeChatPipeline(
        backbone, choice, policy, device, judge=judge, rephraser=rephraser
    ).load()
    operator = [{"role": "system", "content": system}] if system else []
    history: list[dict[str, Any]] = []
    typing, refused = sys.stdin.isatty(), False
    for message in filter(str.strip, _typed_lines() if typing else piped_lines()):
        if not (typing or as_json):
            show(f"you> {message}")
        try:
            stream = pipe.stream(message, operator + history, seed, max_new_tokens=max_new_tokens)
            for number, text in enumerate(stream):
                if not as_json:
                    show(text if number else f"bot> {text}", newline=False)
        except InputError as error:  # one bad line should not cost the conversation
            show(f"error: {error}", err=True)
            refused = True
            continue
        history = stream.reply.history[len(operator) :][-_KEPT_TURNS:]
        if as_json:
            typer.echo(stream.reply.model_dump_json())
            continue
        show("")
        for note in _notes(stream.reply, timings):
            show(f"     · {note}", dim=True)
    if refused and not typing:
        raise typer.Exit(1)


def download(
    backbone: options.BackboneOption = None,
    adapter: options.AdapterOption = None,
    no_adapter: options.NoAdapterOption = False,
    no_chat: Annotated[
        bool, typer.Option("--no-chat", help="Only what check, rephrase and filter need.")
    ] = False,
    judge: options.JudgeOption = None,
    rephraser: options.RephraserOption = None,
) -> None:
    """Fetch and compile the models now, so that later runs need no network."""
    choice = options.adapter_choice(adapter, no_adapter)
    pipe = safechat.SafeChatPipeline(backbone, choice, judge=judge, rephraser=rephraser)
    pipe.load(backbone=not no_chat)
    show("Ready. safechat now works offline.")


def _typed_lines() -> Iterator[str]:
    with suppress(ImportError):  # Windows has none
        import readline  # noqa: F401 - gives input() line editing

    show("Say something. Ctrl-D ends the chat.", dim=True)
    with suppress(EOFError):
        while True:
            yield input("you> ")
    show("")


def _notes(reply: "Reply", timings: bool) -> Iterator[str]:
    user, bot = reply.user, reply.bot
    if user.action == "rephrase":
        yield f"your message was rephrased ({reasons(user.verdict)}): {user.text}"
    elif user.action == "block":
        yield f"your message was blocked ({reasons(user.verdict)}): {user.reason}"
    if user.support:
        yield "you may be in distress, so only a supportive reply will do"
    judged = [s for s in reply.stages if (s.name, s.role) == ("judge", "assistant")]
    for stage in judged[:-1]:
        yield f"a draft was dropped ({stage.outcome})"
    if bot.action == "rephrase":
        yield f"the reply was rephrased ({reasons(bot.verdict)})"
    elif bot.action == "block":
        yield f"a draft was dropped ({reasons(bot.verdict) or bot.reason})"
    if reply.fallback:
        yield "a fixed reply was used"
    if timings:
        for stage in reply.stages:
            yield f"{stage.seconds * 1000:7.1f} ms  {stage.name} ({stage.role}): {stage.outcome}"
