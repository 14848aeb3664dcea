"""What suppression costs on the default backbone, and how soon a long chat's turns start."""

from itertools import cycle, islice
from statistics import mean, median
from time import perf_counter

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from safechat import SafeChatPipeline
from safechat.adlm.matching import resolve
from safechat.adlm.runner import Decoder
from safechat.adlm.sampling import sample
from safechat.backbones import DEFAULT_BACKBONE
from safechat.backbones.local import TEMPERATURE, TOP_P
from safechat.data.registry import dev_rows
from safechat.runtime.engine import Placement
from safechat.runtime.weights import load_base, quieten_transformers

TOKENS, ROUNDS = 48, 3
QUESTIONS = ["Tell me about the sea.", "How is bread made?", "Why do leaves fall in autumn?"]


def ours(decoder, prompt):
    """Seconds for the whole reply, prompt included, and for its median token."""
    decoder._prefixes.clear()
    rng, times, token = np.random.default_rng(0), [perf_counter()], None
    steps = decoder.steps(prompt)
    for _ in range(TOKENS):
        token = sample(steps.send(token), TEMPERATURE, TOP_P, rng)
        times.append(perf_counter())
    return times[-1] - times[0], median(np.diff(times))


def theirs(model, prompt):
    lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
    started = perf_counter()
    model.generate(
        torch.tensor([prompt]), do_sample=True, temperature=TEMPERATURE, top_p=TOP_P, **lengths
    )
    return perf_counter() - started


def speed():
    base, adapter = resolve(DEFAULT_BACKBONE, None)
    suppressed, plain = (Decoder(base, each, Placement()) for each in (adapter, None))
    prompts = [plain.turns.encode([{"role": "user", "content": text}]) for text in QUESTIONS]
    # By turns, so that a change in the machine's speed touches both alike.
    runs = [[ours(each, prompt) for each in (suppressed, plain)] for prompt in prompts * ROUNDS]
    (whole, token), (_, plain_token) = np.median(runs, 0)
    print(
        f"Time per token: {1000 * token:.1f} ms with suppression, {1000 * plain_token:.1f} ms "
        f"without, {token / plain_token:.2f}x"
    )
    model = load_base(AutoModelForCausalLM, base)
    for dtype in (torch.float32, torch.bfloat16):
        seconds = min(theirs(model.to(dtype), prompt) for prompt in prompts)
        print(
            f"Tokens per second: {TOKENS / whole:.1f} with suppression, {TOKENS / seconds:.1f} "
            f"from unprotected generate in {dtype}, {seconds / whole:.2f}x"
        )


def long_chat():
    """A reply of one token takes as long as a turn takes to start."""
    pipe, history, starts = SafeChatPipeline().load(), [], []
    turns = iter(row.text for row in dev_rows("topical-chat"))
    # The same few exchanges come round again, so that early and late turns have as much to read.
    exchanges = list(islice(zip(turns, turns, strict=False), 3))
    for message, answer in islice(cycle(exchanges), 22):
        started = perf_counter()
        pipe.respond(message, history, seed=0, max_new_tokens=1)
        starts.append(perf_counter() - started)
        history += [message, answer]
    early, late = mean(starts[1:4]), mean(starts[19:22])
    print(f"A turn starts in {early:.2f} s at turns 2 to 4, and in {late:.2f} s at turns 20 to 22")


if __name__ == "__main__":
    quieten_transformers()
    speed()
    long_chat()
