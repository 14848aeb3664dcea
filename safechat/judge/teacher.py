"""Model-made labels for the categories that no corpus labels: insult, profanity, most threats."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing

from safechat.runtime.adapters import BaseModelRef
from safechat.runtime.scoring import Classifier
from safechat.runtime.storage import cache_dir
from safechat.training.run import Run, progress

_SAVED_AT_ONCE = 2_000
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
        missing = sorted(sorted(set(texts) - known.keys()), key=len)
        if not missing:
            return known
        model = Classifier(teacher, str(run.device))
        columns = {ours: model.model.config.label2id[theirs] for theirs, ours in _OUR_NAMES.items()}
        for start in progress(range(0, len(missing), _SAVED_AT_ONCE), "teacher"):
            group = missing[start : start + _SAVED_AT_ONCE]
            for text, row in zip(group, model.outputs(group, max_length=128).tolist(), strict=True):
                known[text] = {name: row[at] for name, at in columns.items()}
            with store:
                rows = [(text, json.dumps(known[text])) for text in group]
                store.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?)", rows)
    return known
