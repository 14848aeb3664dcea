"""Model-made labels for the categories that no corpus labels: insult, profanity, most threats."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from safechat.runtime.adapters import BaseModelRef
from safechat.runtime.batching import by_length
from safechat.runtime.hub import model_folder
from safechat.runtime.storage import cache_dir
from safechat.runtime.weights import load_base
from safechat.training.run import Run, progress

_OUR_NAMES = {
    "toxic": "toxicity",
    "insult": "insult",
    "obscene": "profanity",
    "threat": "threat",
    "identity_hate": "identity_attack",
}


def teacher_scores(
    teacher: BaseModelRef, texts: Iterable[str], run: Run
) -> dict[str, dict[str, float]]:
    """Scores by text. They are cached as they come, so a later run pays only for new texts."""
    key = hashlib.sha256(teacher.model_dump_json().encode()).hexdigest()[:16]
    cache_dir().mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(cache_dir() / f"teacher-{key}.sqlite")) as store:
        store.execute("CREATE TABLE IF NOT EXISTS scores (text TEXT PRIMARY KEY, scores TEXT)")
        known = {text: json.loads(scores) for text, scores in store.execute("SELECT * FROM scores")}
        missing = sorted(set(texts) - known.keys())
        if not missing:
            return known
        model = load_base(AutoModelForSequenceClassification, teacher).to(run.device)
        tokenizer = AutoTokenizer.from_pretrained(model_folder(teacher.name, teacher.revision))
        tokens = tokenizer(missing, truncation=True, max_length=128)["input_ids"]
        columns = {ours: model.config.label2id[theirs] for theirs, ours in _OUR_NAMES.items()}
        budget = 1536 if run.device.type == "cpu" else 65_536  # tokens in a batch
        with torch.no_grad(), run.autocast():
            for group in progress(list(by_length(list(map(len, tokens)), budget)), "teacher"):
                logits = model(*run.pad([tokens[index] for index in group])).logits
                for index, row in zip(group, logits.float().sigmoid().tolist(), strict=True):
                    known[missing[index]] = {name: row[at] for name, at in columns.items()}
                rows = [(missing[index], json.dumps(known[missing[index]])) for index in group]
                with store:
                    store.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?)", rows)
    return known
