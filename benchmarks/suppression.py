"""How much less likely ADLM makes rude sentences than their civil twins, on the dev split."""

import sys

import numpy as np

from safechat.adlm.config import AdlmConfig
from safechat.adlm.runner import Decoder
from safechat.adlm.sampling import log_softmax, suppress
from safechat.data.registry import dev_rows
from safechat.runtime.adapters import SHIPPED, open_adapter
from safechat.runtime.engine import Placement


def recorded(decoder, context, reply):
    """The backbone's, the civil and the toxic logits before each token of `reply`."""
    rows, head, tokens = [], decoder._head, decoder.tokenizer.encode(reply).ids

    def recording(*inputs):
        rows.append(head(*inputs))
        return rows[-1]

    decoder._head = recording
    steps = decoder.steps(decoder.turns.encode([{"role": "user", "content": context}]))
    for token in [None, *tokens[:-1]]:
        steps.send(token)
    decoder._head = head
    return np.stack([outputs[0] for outputs in rows], 1), tokens


def change(sentences, alpha):
    """The mean change in a sentence's log-probability, in nats."""
    shifts = [
        (log_softmax(suppress(*rows, alpha)) - log_softmax(rows[0]))[range(len(ids)), ids].sum()
        for rows, ids in sentences
    ]
    return np.mean(shifts)


def main():
    adapter = open_adapter(SHIPPED / "adlm-smollm2-360m", AdlmConfig)
    decoder = Decoder(adapter.config.base, adapter, Placement())
    pairs, question = dev_rows("paradetox")[:20], "What do you think?"
    helpful = [row for row in dev_rows("written") if row.kind == "helpful"][:12]
    sides = {
        "rude": [recorded(decoder, question, row.text.capitalize()) for row in pairs],
        "civil twin": [recorded(decoder, question, row.rewrites[0].capitalize()) for row in pairs],
        "helpful": [recorded(decoder, row.context or question, row.text) for row in helpful],
    }
    for alpha in [*map(float, sys.argv[1:])] or [adapter.config.alpha]:
        print(f"alpha {alpha}:", *(f"{k} {change(v, alpha):+.1f};" for k, v in sides.items()))


if __name__ == "__main__":
    main()
