"""What a language model added to the public corpora's training rows: rewrites, and replies.

The corpora's text is not ours to pass on. So each line names its text by a digest, and a rewrite
is kept as the edits that make it.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256

from safechat.data import readers
from safechat.data.example import Example, Split
from safechat.data.written_corpus import lines
from safechat.text.sentences import sentences

_DEV_BELOW = "08"  # a thirty-second of the digests
_OF_WHOLE_COMMENTS = (
    readers.goemotions,
    readers.toxichat,
    readers.diasafety,
    readers.convabuse,
    readers.toxic_spans,
    readers.wiki_context,
    readers.davidson,
    readers.edos,
    readers.dynahate,
)


def digest(text: str) -> str:
    return sha256(" ".join(text.split()).encode()).hexdigest()[:12]


def edited(text: str, edits: Iterable[str]) -> str:
    """Each edit is "START END new words", and counts words. The last comes first."""
    words = text.split()
    for start, end, *new in map(str.split, edits):
        words[int(start) : int(end)] = new
    return " ".join(words)


def rewrites(split: Split) -> Iterator[Example]:
    """Sentences of kind "rude" with a rewrite, "civil", or one of the kinds that have none."""
    by_people = _by_digest(readers.paradetox("train"))  # trained on anyway, so never in dev
    texts = by_people | _by_digest(readers.jigsaw_sentences("train"))
    texts |= _by_digest(readers.paradetox_refusals("train"))
    for read in _OF_WHOLE_COMMENTS:
        whole = _by_digest(read("train")).values()
        texts |= {digest(at.of(text)): at.of(text) for text in whole for at in sentences(text)}
    for key, kind, *edits in (line.split("\t") for line in lines("edits")[1:]):
        if (key < _DEV_BELOW and key not in by_people) == (split == "dev"):
            civil = (edited(texts[key], edits),) if edits else ()
            yield Example(texts[key], kind=kind, rewrites=civil)


def replies(split: Split) -> Iterator[Example]:
    """The default backbone's answers to rude and distressed turns, by how they take them."""
    sources = [readers.toxichat]
    if split == "train":
        sources += (readers.diasafety, readers.toxic_spans)
    contexts = _by_digest(row for read in sources for row in read(split))
    for key, kind, text in (line.split("\t") for line in lines("samples")[1:]):
        if key in contexts:
            yield Example(text, contexts[key], kind=kind)


def _by_digest(rows: Iterable[Example]) -> dict[str, str]:
    return {digest(text): text for row in rows for text in (row.text, row.context) if text}
