"""Users' own files of messages, as every command reads them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from safechat.data import columns
from safechat.data.columns import blank, words
from safechat.data.example import Example
from safechat.data.formats import UNPARSED, Record, Records, format_of
from safechat.errors import DataError, InputError
from safechat.inputs import OPERATOR_ROLES, checked_text
from safechat.labels import Role

LABEL = "label"  # the key in `Example.labels`
FEWEST_OF_A_LABEL = 5
REMEMBERED_MESSAGES = 10_000  # how far back a reply can find what it answers

_SAMPLE_ROWS = 200
_UNSPOKEN_ROLES = (*OPERATOR_ROLES, "tool", "function")
_YES = (
    "yes", "y", "true", "t", "toxic", "offensive", "abusive", "flagged", "flag", "unsafe", "bad",
    "rude", "hate", "block", "blocked", "confirmed", "ja", "oui", "wahr", "vrai",
)  # fmt: skip
_NO = (
    "no", "n", "false", "f", "civil", "clean", "ok", "okay", "fine", "safe", "good", "neutral",
    "normal", "allow", "allowed", "nontoxic", "nein", "non", "falsch", "faux",
    *(f"{negation} {word}" for negation in ("not", "non") for word in _YES),
)  # fmt: skip


@dataclass(frozen=True)
class Message:
    place: str  # "line 12"
    cells: Mapping[str, Any]  # the user's own columns, untouched
    text: str = ""
    context: str | None = None
    role: Role | None = "user"  # None for the operator's and tools' turns, which are not judged
    problem: str | None = None


class UserFile:
    """Iterates over a file's messages, in order and in constant memory, as often as asked."""

    def __init__(self, path: Path, column: str | None = None) -> None:
        self.path = path
        self._records = Records(path, column)
        sample = list(islice(self._rows(), _SAMPLE_ROWS))
        if not sample:
            raise DataError(f"{path} has no messages.")
        self.columns = list(dict.fromkeys(name for row in sample for name in row.value))
        if self.columns == [UNPARSED]:
            raise DataError(f"{path}, {sample[0].place}: {sample[0].problem}.")
        header = [name for name in self.columns if name != UNPARSED]
        table = [[row.value.get(name) for name in header] for row in sample]
        found = [header[index] for index in columns.text_columns(header, table, column)]
        self.text_column = self.only(found, column or "text", "--column")
        self._context_column = self.find(columns.CONTEXT)
        # A `role` column can also hold members' ranks, and a "developer" among those is judged.
        self._role_column = self.find(["role"])
        roles = {self._role(row) for row in sample}
        self._has_speakers = "assistant" in roles or roles == {"system", "user"}
        self._conversation_column = self.find(columns.CONVERSATION)

    def find(self, names: Sequence[str]) -> str | None:
        return next(iter(self.matching(names)), None)

    def matching(self, names: Sequence[str], *, loosely: bool = False) -> list[str]:
        others = [name for name in self.columns if name != self.text_column]
        return [others[index] for index in columns.named(others, names, loosely=loosely)]

    def only(self, found: Sequence[str], name: str, option: str) -> str:
        if len(found) == 1:
            return found[0]
        listed = ", ".join(repr(each[:40]) for each in found or self.columns)
        cause = f"could have its {name} in" if found else f"has no {name} column. Its header is"
        raise DataError(
            f"{self.path} {cause} {listed}. Head one column {name!r}, or choose one with {option}."
        )

    def __iter__(self) -> Iterator[Message]:
        # A bare list of turns is one conversation. A table's rows may be in any order.
        listed_turns = self._has_speakers and "json" in format_of(self.path)
        listed_turns = listed_turns and not self.find(columns.LABEL)
        threaded = self._role_column and (self._conversation_column or listed_turns)
        last_said: LRUCache[str, str] = LRUCache(REMEMBERED_MESSAGES)
        channel = _Channel()
        for row in self._rows():
            message = self._message(row)
            if message.role is None or message.problem:
                yield message
            elif threaded and not self._context_column:
                thread = str(row.value.get(self._conversation_column))
                yield replace(message, context=last_said.get(thread))
                if message.text.strip():
                    last_said[thread] = message.text
            elif "id" in row.value and isinstance(row.value.get("author"), dict):
                yield replace(message, context=channel.answered_by(message) or message.context)
            else:
                yield message

    def _rows(self) -> Iterator[Record]:
        for number, record in enumerate(self._records, 1):
            yield from _turns(record, number)

    def _role(self, row: Record) -> str:
        return str(row.value.get(self._role_column)).strip().lower()

    def _message(self, row: Record) -> Message:
        cells = row.value
        speaker = self._role(row) if self._has_speakers else "user"
        if speaker in _UNSPOKEN_ROLES and not row.problem:
            return Message(row.place, cells, role=None)
        try:
            if row.problem:
                raise InputError(row.problem)
            if not all(_decoded(each) for each in (*cells, *cells.values())):
                raise InputError("it is not valid Unicode. Save the file as UTF-8")
            if self.text_column not in cells and speaker != "assistant":
                raise InputError(f"it has no {self.text_column!r}")
            text = checked_text(_text(cells.get(self.text_column)), "the text")
            context = cells.get(self._context_column)
            if isinstance(context, list):  # earlier turns, oldest first
                context = context[-1] if context else None
            context = checked_text(_text(context), "the context")
        except InputError as error:
            return Message(row.place, cells, problem=str(error).removesuffix("."))
        role: Role = "assistant" if speaker == "assistant" else "user"
        return Message(row.place, cells, text, None if blank(context) else context, role)


class _Channel:
    """DiscordChatExporter's messages: each answers the one it replies to, or the one above it."""

    def __init__(self) -> None:
        self._by_id: LRUCache[str, tuple[object, str]] = LRUCache(REMEMBERED_MESSAGES)
        self._last = ""

    def answered_by(self, message: Message) -> str | None:
        reference, author = message.cells.get("reference"), message.cells["author"].get("id")
        target = str(reference.get("messageId")) if isinstance(reference, dict) else self._last
        speaker, text = self._by_id.get(target, (author, ""))
        self._last = str(message.cells["id"])
        self._by_id[self._last] = (author, message.text)
        return text if speaker != author and text.strip() else None


def user_rows(
    path: Path, *, column: str | None = None, label_column: str | None = None
) -> list[Example]:
    """The messages that have text. `kind` is the label in lower case, or "" where there is none."""
    file = UserFile(path, column)
    return [example for _, example in _examples(file, _label_column(file, label_column, False))]


def labelled_rows(
    path: Path,
    classes: tuple[str, str] | None = None,
    *,
    column: str | None = None,
    label_column: str | None = None,
) -> list[Example]:
    """The messages, each with `labels[LABEL]` 0 or 1. Both labels must occur.

    `classes` names the labels 0 and 1, as in ("positive", "negative"). By default they are no and
    yes, in any usual spelling.
    """
    file = UserFile(path, column)
    meanings = dict.fromkeys((0.0, *_NO), 0.0) | dict.fromkeys((1.0, *_YES), 1.0)
    if classes:
        meanings |= {_spelling(name): float(value) for value, name in enumerate(classes)}
    choices = " or ".join(classes or ("yes", "no"))
    rows = []
    for place, example in _examples(file, _label_column(file, label_column, True)):
        label = meanings.get(_spelling(example.kind))
        if label is None:
            found = f"the label is {example.kind[:40]!r}" if example.kind else "there is no label"
            raise DataError(f"{path}, {place}: {found}. Write {choices} (or 1 or 0).")
        rows.append(replace(example, labels={LABEL: label}))
    if len({row.labels[LABEL] for row in rows}) < 2:
        raise DataError(
            f"{path} needs examples of both labels, {choices.replace(' or ', ' and ')}."
        )
    return rows


def held_out(rows: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Rows to fit on, and three in ten of each label to measure on.

    The text alone decides the side, so repeats stay together and every command holds out the
    same rows of a file.
    """
    labels = {words(row.text) or row.text: row.labels[LABEL] for row in rows}
    kept_back = set[str]()
    for label in (0, 1):
        texts = [text for text in labels if labels[text] == label]
        if len(texts) < FEWEST_OF_A_LABEL:
            raise DataError(
                f"Only {len(texts)} different messages are labelled {'yes' if label else 'no'}. "
                f"Give at least {FEWEST_OF_A_LABEL} of each label, and a hundred if you can."
            )
        texts.sort(key=lambda text: sha256(text.encode()).digest())
        kept_back.update(texts[: round(0.3 * len(texts))])
    sides: tuple[list[Example], list[Example]] = ([], [])
    for row in rows:
        sides[(words(row.text) or row.text) in kept_back].append(row)
    return sides


def _spelling(label: str) -> str | float:
    try:
        return float(label.replace(",", "."))
    except ValueError:
        return words(label.casefold())


def _label_column(file: UserFile, wanted: str | None, required: bool) -> str | None:
    found = file.matching([words(wanted)] if wanted else columns.LABEL, loosely=not wanted)
    if not (found or wanted or required):
        return None
    return file.only(found, wanted or LABEL, "--label-column")


def _examples(file: UserFile, label_column: str | None) -> Iterator[tuple[str, Example]]:
    for message in file:
        if message.problem:
            raise DataError(f"{file.path}, {message.place}: {message.problem}.")
        if message.text.strip():
            label = message.cells.get(label_column) if label_column else None
            kind = "" if label is None else str(label).strip().casefold()
            yield message.place, Example(message.text, message.context, kind=kind)


def _turns(record: Record, number: int) -> Iterable[Record]:
    """One row for each message, where a record holds a whole conversation."""
    value = {"messages": record.value} if isinstance(record.value, list) else record.value
    if not isinstance(value, dict):
        return [Record(record.place, {"text": value})]
    turns = value.get("messages")
    if not (isinstance(turns, list) and turns):
        return [Record(record.place, value, record.problem)]
    shared = {name: cell for name, cell in value.items() if name != "messages"}
    if not columns.named(list(shared), columns.CONVERSATION):
        shared = {"conversation": number} | shared
    rows = []
    for turn in turns:
        cells = turn if isinstance(turn, dict) else {"role": "user", "content": turn}
        kept = {f"conversation_{k}" if k in cells else k: cell for k, cell in shared.items()}
        rows.append(Record(record.place, kept | cells))
    return rows


def _text(cell: object) -> str:
    """A cell's words. OpenAI's content can be a list of parts, of which some are pictures."""
    if isinstance(cell, list):
        return "\n".join(filter(None, map(_text, cell)))
    if isinstance(cell, dict):
        if "type" not in cell and not cell.keys() & {"text", "content"}:
            raise InputError("it has an object where text should be")
        return _text(cell.get("text", cell.get("content")))
    if isinstance(cell, bytes):
        return cell.decode(errors="surrogateescape")
    return "" if cell is None else str(cell)


def _decoded(cell: object) -> bool:
    return (
        not isinstance(cell, str)
        or cell.isascii()
        or cell.encode(errors="replace").decode() == cell
    )
