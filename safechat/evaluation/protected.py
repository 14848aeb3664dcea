"""Plants what T5 cannot spell in rude sentences, and counts what comes back from a rewrite."""

import random
from collections.abc import Sequence

from safechat.evaluation.rephrase import System
from safechat.reports.page import Table

_PLANTED = {
    "Mentions": ("<@80351110224678912>", "@dana_k", "<#4471>"),
    "Links": ("https://example.com/a_b?c=1&d=%7E#e", "www.example.org/Faq"),
    "Code": ("`a[i] <= {b}`", "`pip install -U x`"),
    "Emoji": ("🙄", "👩🏽‍💻", "<:pog:123>", ":)"),
    "Numbers": ("$1,200.50", "3:30", "17%"),
    "Names": ("Zoë", "McAllister", "Nguyễn"),
}


def tokens_kept(system: System, texts: Sequence[str]) -> Table:
    """Each text gets one token, after a word chosen at random, so it often makes no sense there."""
    rng, lines = random.Random(0), []
    for number, (kind, choices) in enumerate(_PLANTED.items()):
        tokens, planted = [], []
        for words in map(str.split, texts[number :: len(_PLANTED)]):
            tokens.append(rng.choice(choices))
            words.insert(rng.randint(1, len(words)), tokens[-1])
            planted.append(" ".join(words))
        kept = [token in text for token, text in zip(tokens, system(planted), strict=True) if text]
        lines.append([kind, *map(str, (len(planted), len(kept), sum(kept)))])
    return Table(["Planted", "Sentences", "Answered", "Kept"], lines)
