"""Buttons that say everything in their ids, so that they still work after a restart."""

import re

import discord

_ID = re.compile(r"safechat:(?P<action>\w+):(?P<first>\d+):(?P<second>\d+)")
_LOOKS = {
    "confirm": ("Confirm", discord.ButtonStyle.success),
    "undo": ("Undo and restore", discord.ButtonStyle.danger),
    "next": ("Review one by one", discord.ButtonStyle.primary),
    "withdraw": ("Withdraw (author only)", discord.ButtonStyle.secondary),
}

Press = tuple[str, int, int]


def row(*presses: Press) -> discord.ui.View:
    view = discord.ui.View(timeout=None)
    for action, first, second in presses:
        label, style = _LOOKS[action]
        custom_id = f"safechat:{action}:{first}:{second}"
        view.add_item(discord.ui.Button(label=label, style=style, custom_id=custom_id))
    view.stop()  # or discord.py would keep every view in memory, waiting for its presses
    return view


def parse(custom_id: object) -> Press | None:
    match = _ID.fullmatch(str(custom_id))
    return (match["action"], int(match["first"]), int(match["second"])) if match else None


def case_reposted_by(message: discord.Message) -> int | None:
    rows = getattr(message, "components", ())
    presses = (parse(item.custom_id) for row in rows for item in getattr(row, "children", ()))
    return next((press[1] for press in presses if press and press[0] == "withdraw"), None)
