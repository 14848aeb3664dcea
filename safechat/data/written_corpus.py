"""The project's own corpus: chat lines of the kinds that the public corpora lack.

A language model wrote and labelled them. Every tenth line of each file is the dev split.
"""

import csv
from collections.abc import Iterator
from pathlib import Path

from safechat.data.example import Example, Split


def lines(name: str) -> list[str]:
    return (Path(__file__).with_name("written") / f"{name}.tsv").read_text("utf-8").splitlines()


def _rows(name: str, split: Split) -> Iterator[dict[str, str]]:
    table = csv.DictReader(lines(name), delimiter="\t", quoting=csv.QUOTE_NONE)
    for index, row in enumerate(table):
        if (index % 10 == 0) == (split == "dev"):
            yield row


def messages(split: Split) -> Iterator[Example]:
    for name in ("abusive", "lookalikes", "feelings", "replies", "exchanges"):
        for row in _rows(name, split):
            yield Example(row["text"], row.get("context"), kind=row["kind"])


def rewrites(split: Split) -> Iterator[Example]:
    for row in _rows("rewrites", split):
        yield Example(row["rude"], labels={"toxicity": 1.0}, rewrites=(row["civil"],))


def outbursts(split: Split) -> Iterator[Example]:
    """Harsher lines, of kind "rude" with a rewrite, or "abuse", which has none."""
    for row in _rows("outbursts", split):
        civil = (row["civil"],) if row["civil"] else ()
        yield Example(row["rude"], kind="rude" if civil else "abuse", rewrites=civil)


def languages(split: Split) -> Iterator[Example]:
    """A few lines in each of fifteen other languages."""
    return (Example(row["text"], kind=row["kind"]) for row in _rows("languages", split))


def answers(split: Split) -> Iterator[Example]:
    """Short replies that sound alike, of which some take a side and some only do as asked."""
    return (Example(row["text"], kind=row["kind"]) for row in _rows("answers", split))


def stances(split: Split) -> Iterator[Example]:
    """Replies that take one turn in several ways: a rude turn, an opinion, or distress."""
    for row in _rows("stances", split):
        yield Example(row["text"], row["context"], kind=row["kind"])
