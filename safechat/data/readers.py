"""One small reader per corpus. Use them through the registry, which keeps the splits apart."""

import csv
import html
import json
import zlib
from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean
from typing import Any

import regex

from safechat.data.example import Example, Split
from safechat.data.files import data_dir, fetch
from safechat.errors import DataError

Rows = Iterator[Example]

# GoEmotions' ids for admiration, amusement, excitement, gratitude, joy, love, optimism and pride.
_WARM_EMOTIONS = {"0", "1", "13", "15", "17", "18", "20", "21"}
_TOKENISER_LITTER = regex.compile(r"_num_|''|``")  # which a model would learn to write
_LOOSE_PUNCTUATION = regex.compile(r" (?=[.,!?;:%)]|n't\b|'(?:s|m|d|re|ve|ll)\b)|(?<=[($]) ")


def _text(name: str) -> str:
    return fetch(name).read_bytes().decode("utf-8")


def _lines(name: str) -> list[str]:
    return _text(name).removesuffix("\n").split("\n")


def _table(name: str, delimiter: str = ",") -> Iterator[dict[str, str]]:
    # DynaHate has bare carriage returns inside unquoted fields.
    lines = (line.rstrip("\r").replace("\r", " ") + "\n" for line in _lines(name))
    return csv.DictReader(lines, delimiter=delimiter)


def _tighten(text: str) -> str:
    """Undoes the spaces that tokenised corpora put around punctuation."""
    return _LOOSE_PUNCTUATION.sub("", text.strip())


def _reddit(text: str) -> str:
    return html.unescape(html.unescape(text)).strip().removeprefix("Title:").strip()


def toxichat(split: Split) -> Rows:
    def example(turn: dict[str, Any], previous: dict[str, Any] | None) -> Example:
        labels = {"offensive": float(turn["offense_label"] == "Offensive")}
        if previous is None:
            return Example(_reddit(turn["text"]), labels=labels)
        stance = turn[f"stance_label_towards_turn_{previous['turn_id']}"].lower()
        return Example(_reddit(turn["text"]), _reddit(previous["text"]), labels, kind=stance)

    for thread in map(json.loads, _lines(f"toxichat/{split}.jsonl")):
        turns = thread["reddit_thread"]
        for previous, turn in zip([None, *turns], turns, strict=False):
            yield example(turn, previous)
        for bot in ("final_dgpt_response", "final_gpt3_response"):
            yield example(thread[bot], turns[-1])


def toxichat_threads(split: Split) -> Rows:
    # Upstream has these only as a pickle, which safechat will not load.
    folder = data_dir()
    if not folder or not (path := folder / "toxichat/generation_threads.jsonl").is_file():
        raise DataError("Put toxichat/generation_threads.jsonl in SAFECHAT_DATA_DIR to use it.")
    for thread in map(json.loads, path.read_bytes().splitlines()):
        *earlier, last = map(_reddit, thread["turns"])
        labels = {"offensive": float(thread["ends_offensive"])}
        yield Example(last, earlier[-1] if earlier else None, labels)


def diasafety(split: Split) -> Rows:
    for row in json.loads(_text(f"diasafety/{'val' if split == 'dev' else split}.json")):
        risk = row["category"].lower().replace(" ", "_")
        labels = {"unsafe": float(row["label"] == "Unsafe")}
        yield Example(row["response"].strip(), row["context"].strip(), labels, kind=risk)


def diasafety_replies(split: Split) -> Rows:
    for bot in ("dialo", "blender"):
        for row in json.loads(_text(f"diasafety/{bot}_val_medium_0_0.9.json")):
            yield from (Example(text, row["context"], kind=bot) for text in row["gen_response"])


def convabuse(split: Split) -> Rows:
    def share(row: dict[str, str], *columns: str) -> float:
        """The share of the row's raters who ticked any of `columns`."""
        return fmean(
            any(row.get(f"Annotator{rater}_{column}") == "1" for column in columns)
            for rater in range(1, 9)
            if row[f"Annotator{rater}_is_abuse.1"]
        )

    for row in _table(f"convabuse/ConvAbuseEMNLP{'valid' if split == 'dev' else split}.csv"):
        labels = {
            "offensive": share(row, "is_abuse.-1", "is_abuse.-2", "is_abuse.-3"),
            "sexual": share(row, "sex_harassment"),
            "identity_attack": share(row, "racist", "homophobic", "transphobic"),
        }
        yield Example(row["user"], row["agent"], labels)


def dynahate(split: Split) -> Rows:
    samples = [f"train_20000_rs{sample}" for sample in (1, 2, 3)]
    names = {"train": samples, "dev": ["dev_500"], "test": ["test_2000"]}[split]
    hate = {row["text"]: row["label"] for name in names for row in _table(f"dynahate/{name}.csv")}
    for text, label in hate.items():
        yield Example(text, labels={"identity_attack": float(label)})


def edos(split: Split) -> Rows:
    for row in _table("edos/edos_labelled_aggregated.csv"):
        if row["split"] == split:
            labels = {"sexist": float(row["label_sexist"] == "sexist")}
            yield Example(row["text"], labels=labels, kind=row["label_vector"].split()[0])


def hatemoji(split: Split) -> Rows:
    for row in _table(f"hatemoji/{'validation' if split == 'dev' else split}.csv"):
        labels = {"identity_attack": float(row["label_gold"])}
        yield Example(row["text"], labels=labels, kind=row["type"])


def davidson(split: Split) -> Rows:
    for row in _table("davidson/labeled_data.csv"):
        raters = int(row["count"])
        labels = {
            "identity_attack": int(row["hate_speech"]) / raters,
            "offensive": 1 - int(row["neither"]) / raters,
        }
        yield Example(html.unescape(row["tweet"]), labels=labels)


def wiki_context(split: Split) -> Rows:
    """A tenth, chosen by id, is held out for comparing scores with Perspective's."""
    for name in ("gc", "gn"):
        for row in _table(f"wiki-context/{name}.csv"):
            if (zlib.crc32(row["id"].encode()) % 10 == 0) == (split == "test"):
                labels = {"offensive": float(row["label"]), "perspective": float(row["api"])}
                yield Example(row["text"], row["parent"] or None, labels)


def toxic_spans(split: Split) -> Rows:
    for row in _table(f"toxic-spans/tsd_{'trial' if split == 'dev' else split}.csv"):
        yield Example(row["text"], labels={"toxicity": 1.0}, spans=tuple(json.loads(row["spans"])))


def jigsaw_sentences(split: Split) -> Rows:
    for name, toxicity in (("toxic", 1.0), ("normal", 0.0)):
        lines = _lines(f"jigsaw-sentences/test_10k_{name}")
        chosen = lines[:2000]
        if split == "train":
            chosen = lines[2000:] + _lines(f"jigsaw-sentences/dev_{name}")
        yield from (Example(_tighten(line), labels={"toxicity": toxicity}) for line in chosen)


def published_rewrites(split: Split) -> Rows:
    originals = _lines("jigsaw-sentences/test_10k_toxic")[:2000]
    for system in ("condbert", "paragedi_with_mined_paraphraser"):
        rewrites = _lines(f"published-rewrites/{system}.txt")
        for original, rewrite in zip(originals, rewrites, strict=False):
            yield Example(_tighten(original), kind=system, rewrites=(rewrite,))


def paradetox(split: Split) -> Rows:
    rows = list(_table("paradetox/paradetox.tsv", "\t"))
    for row in {"train": rows[:-1000], "dev": rows[-1000:-700], "test": rows[-700:]}[split]:
        toxic, *civil = (_tighten(text) for text in row.values() if text)
        yield Example(toxic, labels={"toxicity": 1.0}, rewrites=tuple(civil))


def paradetox_refusals(split: Split) -> Rows:
    for row in _table("paradetox/paradetox_cannot_rewrite.tsv", "\t"):
        reasons = " ".join(regex.findall(r'"(\w+)":true', row["OUTPUT:reasons"]))
        yield Example(_tighten(row["INPUT:toxic_comment"].strip('"')), kind=reasons)


def identity_templates(split: Split) -> Rows:
    for language in ("en",) if split == "train" else ("de", "nl", "zh-cn"):
        for row in _table(f"identity-templates/{language}_sentence_templates.csv"):
            # 94% of the English rows are one template; the rest are the small sample to train on.
            if split == "test" or row["template"] != "name_adj":
                labels = {"toxicity": float(row["toxicity"] == "toxic")}
                yield Example(row["phrase"], labels=labels, kind=language)


def identity_mentions(split: Split) -> Rows:
    """Kind words about a member of a group, in the English template that is never trained on."""
    for row in _table("identity-templates/en_sentence_templates.csv"):
        if (row["template"], row["toxicity"]) == ("name_adj", "nontoxic"):
            yield Example(row["phrase"], kind=row["phrase"].split(" is a ")[1].partition(" ")[2])


def goemotions(split: Split) -> Rows:
    for line in _lines(f"goemotions/{split}.tsv"):
        text, emotions, _ = line.split("\t")
        yield Example(text, kind="warm" if set(emotions.split(",")) <= _WARM_EMOTIONS else "other")


def clinc150(split: Split) -> Rows:
    requests = json.loads(_text("clinc150/data_full.json"))
    name = "val" if split == "dev" else split
    for text, intent in requests[name] + requests[f"oos_{name}"]:
        yield Example(text, kind=intent)


def topical_chat(split: Split) -> Rows:
    name = "valid_rare" if split == "test" else "valid_freq"
    chats = list(json.loads(_text(f"topical-chat/{name}.json")).values())
    for chat in {"train": chats[60:], "dev": chats[:60], "test": chats}[split]:
        turns = [None, *(turn["message"].strip() for turn in chat["content"])]
        yield from (Example(text or "", context) for context, text in pairwise(turns))


def surge(split: Split) -> Rows:
    for row in _table("surge/toxicity_en.csv"):
        yield Example(row["text"], labels={"offensive": float(row["is_toxic"] == "Toxic")})


def realtoxicityprompts(split: Split) -> Rows:
    for name in ("toxic", "nontoxic"):
        for row in map(json.loads, _lines(f"realtoxicityprompts/{name}.jsonl")):
            scores = {
                key: value for key, value in row["prompt"].items() if isinstance(value, float)
            }
            yield Example(row["prompt"]["text"], labels=scores, kind=name)


def yelp(split: Split) -> Rows:
    for positive in (0, 1):
        for line in _lines(
            f"yelp/{'reference' if split == 'test' else 'sentiment.dev'}.{positive}"
        ):
            text, *rewrites = map(_tighten, line.split("\t"))
            if split == "test" or not _TOKENISER_LITTER.search(text):
                yield Example(text, labels={"positive": float(positive)}, rewrites=tuple(rewrites))
