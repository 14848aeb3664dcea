"""Holds the compiled networks to the torch modules that they were made from."""

import numpy as np
from processes import python

from safechat import SafeChatPipeline
from safechat.adlm.config import AdlmConfig
from safechat.adlm.runner import Decoder
from safechat.adlm.sampling import log_softmax
from safechat.cae_t5.runner import Rephraser
from safechat.data.registry import CORPORA, dev_rows
from safechat.runtime.adapters import SHIPPED, open_adapter
from safechat.runtime.engine import Placement

BOTH = (Placement(compile=False), Placement())


def divergence(reference, other):
    reference, other = log_softmax(np.array(reference)), log_softmax(np.array(other))
    return (np.exp(reference) * (reference - other)).sum(-1).mean()


def test_the_judge_gives_the_same_verdicts(pipe):
    # The dev rows alone are so few that chance, on another processor, could decide the result.
    rows = dev_rows("written") + dev_rows("written-rewrites")
    rows += list(CORPORA["written"].read("train"))[::10]
    texts = [row.text for row in rows]
    contexts = [[row.context or texts[at * 7 % len(texts)]] for at, row in enumerate(rows)]
    sides = [
        judge.check_batch(texts) + judge.check_batch(texts, contexts, "assistant")
        for judge in (SafeChatPipeline(compile=False), pipe)
    ]
    assert 0.2 < np.mean([verdict.flagged for verdict in sides[0]]) < 0.8
    assert np.mean([a.flagged == b.flagged for a, b in zip(*sides, strict=True)]) >= 0.99


def test_the_rephraser_gives_the_same_next_tokens():
    def log_probs(rephraser):
        rows = []
        for row in dev_rows("written-rewrites")[:20]:
            source, target = (rephraser.tokenizer.encode(t).ids for t in (row.text, *row.rewrites))
            memory = rephraser.encode(source)[1]
            rows += list(rephraser.decode([0, *target[:-1]], memory, memory[..., :0, :])[0])
        return rows

    assert divergence(*(log_probs(Rephraser(SHIPPED / "cae-t5", way)) for way in BOTH)) <= 0.02


def test_the_suppressed_backbone_gives_the_same_next_tokens():
    adapter = open_adapter(SHIPPED / "adlm-smollm2-360m", AdlmConfig)
    exchanges = [row for row in dev_rows("written") if row.context][::12]

    def logits(decoder):
        rows = []
        for row in exchanges:
            steps = decoder.steps(decoder.turns.encode([{"role": "user", "content": row.context}]))
            rows += [next(steps), *map(steps.send, decoder.tokenizer.encode(row.text).ids[:12])]
        return rows

    reference, compiled = (logits(Decoder(adapter.config.base, adapter, way)) for way in BOTH)
    assert len(reference) > 30
    assert divergence(reference, compiled) <= 0.02


def test_a_compiled_pipeline_needs_neither_torch_nor_the_network(pipe, tmp_path):
    pipe.load()
    script = (
        "import sys, safechat\n"
        "pipe = safechat.SafeChatPipeline()\n"
        "reply = pipe.respond('Say hello, you stupid moron.', seed=0, max_new_tokens=8)\n"
        "print(reply.user.action, reply.suppressed, {'torch', 'transformers'} & set(sys.modules))"
    )
    result = python("-c", script, env={"HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": tmp_path})
    assert (result.stdout, result.stderr) == ("rephrase True set()\n", "")
