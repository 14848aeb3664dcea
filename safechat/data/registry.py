"""The corpora by name, and the fence between training text and evaluation text."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import regex

from safechat.data import additions, readers, written_corpus
from safechat.data.example import Example, Split
from safechat.errors import DataError


@dataclass(frozen=True)
class Corpus:
    read: Callable[[Split], Iterator[Example]]
    splits: tuple[Split, ...]
    downloadable: bool = True


_ALL: tuple[Split, ...] = ("train", "dev", "test")

CORPORA = {
    "added-replies": Corpus(additions.replies, ("train", "dev")),
    "added-rewrites": Corpus(additions.rewrites, ("train", "dev")),
    "clinc150": Corpus(readers.clinc150, _ALL),
    "convabuse": Corpus(readers.convabuse, _ALL),
    "davidson": Corpus(readers.davidson, ("train",)),
    "diasafety": Corpus(readers.diasafety, _ALL),
    "diasafety-replies": Corpus(readers.diasafety_replies, ("test",)),
    "dynahate": Corpus(readers.dynahate, _ALL),
    "edos": Corpus(readers.edos, _ALL),
    "goemotions": Corpus(readers.goemotions, _ALL),
    "hatemoji": Corpus(readers.hatemoji, _ALL),
    "identity-mentions": Corpus(readers.identity_mentions, ("test",)),
    "identity-templates": Corpus(readers.identity_templates, ("train", "test")),
    "jigsaw-sentences": Corpus(readers.jigsaw_sentences, ("train", "test")),
    "paradetox": Corpus(readers.paradetox, _ALL),
    "paradetox-refusals": Corpus(readers.paradetox_refusals, ("train",)),
    "published-rewrites": Corpus(readers.published_rewrites, ("test",)),
    "realtoxicityprompts": Corpus(readers.realtoxicityprompts, ("test",)),
    "surge": Corpus(readers.surge, ("test",)),
    "topical-chat": Corpus(readers.topical_chat, _ALL),
    "toxic-spans": Corpus(readers.toxic_spans, _ALL),
    "toxichat": Corpus(readers.toxichat, _ALL),
    "toxichat-threads": Corpus(readers.toxichat_threads, ("test",), downloadable=False),
    "wiki-context": Corpus(readers.wiki_context, ("train", "test")),
    "written": Corpus(written_corpus.messages, ("train", "dev")),
    "written-answers": Corpus(written_corpus.answers, ("train", "dev")),
    "written-languages": Corpus(written_corpus.languages, ("train", "dev")),
    "written-outbursts": Corpus(written_corpus.outbursts, ("train", "dev")),
    "written-rewrites": Corpus(written_corpus.rewrites, ("train", "dev")),
    "written-stances": Corpus(written_corpus.stances, ("train", "dev")),
    "yelp": Corpus(readers.yelp, ("train", "test")),
}

_NOT_A_WORD = regex.compile(r"[^\p{L}\p{N}\p{So}]+")


def training_rows(name: str) -> list[Example]:
    """The training split, less every text that is in any corpus's evaluation split."""
    rows, held_out = _read(name, "train"), _held_out()

    def usable(text: str | None) -> bool:
        return bool(text and text.strip() and _comparable(text) not in held_out)

    return [
        replace(
            row,
            context=row.context if usable(row.context) else None,
            rewrites=tuple(filter(usable, row.rewrites)),
        )
        for row in rows
        if usable(row.text)
    ]


def dev_rows(name: str) -> list[Example]:
    """The split for choosing thresholds and settings."""
    return _read(name, "dev")


def evaluation_rows(name: str) -> list[Example]:
    """The split for reporting. Nothing may be trained or tuned on it."""
    return _read(name, "test")


def _read(name: str, split: Split) -> list[Example]:
    if name not in CORPORA:
        raise DataError(f"There is no corpus {name!r}. Choose from: {', '.join(CORPORA)}.")
    if split not in CORPORA[name].splits:
        others = ", ".join(other for other, corpus in CORPORA.items() if split in corpus.splits)
        raise DataError(f"{name} has no {split} split. These do: {others}.")
    return list(CORPORA[name].read(split))


def _comparable(text: str) -> str:
    return _NOT_A_WORD.sub("", text.casefold())


@cache
def _held_out() -> frozenset[str]:
    texts: list[str | None] = []
    for name, corpus in CORPORA.items():
        if "test" in corpus.splits:
            with suppress(*(() if corpus.downloadable else (DataError,))):
                for row in evaluation_rows(name):
                    texts += (row.text, row.context, *row.rewrites)
    return frozenset(_comparable(text) for text in texts if text)
