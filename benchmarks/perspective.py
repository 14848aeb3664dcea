"""Compares the Perspective endpoint's scores with those that Perspective itself gave."""

import numpy as np

from safechat import SafeChatPipeline
from safechat.data.registry import evaluation_rows
from safechat.evaluation.metrics import auc
from safechat_server.perspective import ATTRIBUTES

THRESHOLDS = (0.5, 0.7, 0.9)


def report(title, theirs, ours):
    # The threshold that flags as many texts as Perspective's did.
    shares = [np.mean(theirs >= threshold) for threshold in THRESHOLDS]
    carried = [f"{np.quantile(ours, 1 - s):.2f}" if s * len(ours) >= 10 else "" for s in shares]
    figures = f"{np.corrcoef(theirs, ours)[0, 1]:.2f} | {auc(theirs >= 0.5, ours):.2f}"
    print(f"| {title} | {len(ours):,} | {figures} | {' | '.join(carried)} |")


def main():
    pipe = SafeChatPipeline()
    for corpus in ("wiki-context", "realtoxicityprompts"):
        rows = evaluation_rows(corpus)
        verdicts = pipe.check_batch(row.text for row in rows)
        for name, read in ATTRIBUTES.items():
            label = (
                "perspective" if (corpus, name) == ("wiki-context", "TOXICITY") else name.lower()
            )
            pairs = [
                (row.labels[label], read(verdict.categories))
                for row, verdict in zip(rows, verdicts, strict=True)
                if label in row.labels
            ]
            if pairs:
                report(f"{corpus} | {name}", *np.array(pairs).T)


if __name__ == "__main__":
    main()
