"""Adapts the shipped judge to two lines that it was never taught, and measures gain and loss.

Usage: adapting.py [reviews|rough] [ARGUMENTS FOR `safechat train judge`]

reviews: a board for compliments, where any negative Yelp review is to be flagged.
rough: a community where insults and swearing (ParaDetox) pass, and hate (DynaHate) does not.

"Calibrated" then fits thresholds for 5% false alarms, to the rows that training held out.
"""

import json
import random
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from safechat import SafeChatPipeline
from safechat.cli.app import app
from safechat.data.registry import dev_rows, evaluation_rows, training_rows
from safechat.data.user_files import LABEL, held_out
from safechat.evaluation.calibration import Goal, calibrated
from safechat.evaluation.own_labels import measure, side_by_side, verdicts_on

TAUGHT_OF_EACH, MEASURED_OF_EACH = 200, 300


def sample(rows, size, label):
    rows = [replace(row, labels={LABEL: label}) for row in rows]
    return random.Random(0).sample(rows, min(size, len(rows)))


def by_label(rows, name, size):
    sides = ([row for row in rows if (row.labels[name] > 0.5) == side] for side in (False, True))
    return [row for label, side in enumerate(sides) for row in sample(side, size, label)]


def reviews(measuring, size):
    rows = (evaluation_rows if measuring else training_rows)("yelp")
    turned = [replace(row, labels={"negative": 1 - row.labels["positive"]}) for row in rows]
    return by_label(turned, "negative", size)


def rough(measuring, size):
    read = evaluation_rows if measuring else dev_rows
    hate = [row for row in read("dynahate") if row.labels["identity_attack"]]
    return sample(read("paradetox"), size, 0) + sample(hate, size, 1)


def flagged_share(pipe, policy, rows):
    return np.mean([verdict.flagged for verdict in verdicts_on(pipe, rows, "user", policy)])


def main(name="reviews", *arguments):
    line = {"reviews": reviews, "rough": rough}[name]
    with tempfile.TemporaryDirectory() as folder:
        data, output = Path(folder, "labels.jsonl"), Path(folder, "judge")
        taught = line(False, TAUGHT_OF_EACH)
        data.write_text("\n".join(json.dumps({"text": r.text, **r.labels}) for r in taught))
        started = time.perf_counter()
        command = ["train", "judge", f"--data={data}", f"--output={output}", *arguments]
        app(command, standalone_mode=False)
        print(f"\nThe command took {time.perf_counter() - started:.0f} s.")
        before, after = (SafeChatPipeline(judge=at, compile=False) for at in (None, output))
        fitted = calibrated(after, held_out(taught)[1], Goal("false alarms", 0.05), "user")
        setups = {"Before": (before, None), "After": (after, None), "Calibrated": (after, fitted)}
        samples = {
            f"{name}, evaluation rows": line(True, MEASURED_OF_EACH),
            "Surge": by_label(evaluation_rows("surge"), "offensive", MEASURED_OF_EACH // 2),
            "ConvAbuse": by_label(evaluation_rows("convabuse"), "offensive", MEASURED_OF_EACH // 2),
        }
        for title, rows in samples.items():
            figures = {key: measure(pipe, rows, policy=at) for key, (pipe, at) in setups.items()}
            print(f"\n{title}\n{side_by_side(figures).markdown()}")
        for corpus in ("clinc150", "goemotions"):
            rows = sample(evaluation_rows(corpus), 500, 0)
            shares = (f"{key} {flagged_share(*setup, rows):.1%}" for key, setup in setups.items())
            print(f"Flagged in {len(rows)} {corpus} rows: {', '.join(shares)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
