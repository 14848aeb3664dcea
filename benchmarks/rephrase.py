"""One sentence through `rephrase`, checks and all, against `generate` alone on the same weights."""

import time
from statistics import fmean, median

import torch

from safechat import SafeChatPipeline
from safechat.cae_t5.config import CIVIL, START, CaeT5Config
from safechat.cae_t5.model import CaeT5Model
from safechat.data.registry import dev_rows
from safechat.rewriting import CHOICES
from safechat.runtime.adapters import SHIPPED, open_adapter
from safechat.runtime.hub import model_folder
from safechat.runtime.tokens import load_tokenizer
from safechat.runtime.weights import quieten_transformers
from safechat.text.words import model_view

SENTENCES, WARM_UP = 60, 3


def timed(call, text):
    start = time.perf_counter()
    result = call(text)
    return 1000 * (time.perf_counter() - start), result


def plain_generate(beams):
    """The merged T5 as transformers would run it, with the control code as its start token."""
    adapter = open_adapter(SHIPPED / "cae-t5", CaeT5Config)
    model, base = CaeT5Model.from_adapter(adapter), adapter.config.base
    tokenizer = load_tokenizer(model_folder(base.name, base.revision))
    table = model.t5.decoder.embed_tokens.weight.clone()
    table[START] = model._opening(torch.tensor([CIVIL]))[0, 0]
    model.t5.decoder.embed_tokens = torch.nn.Embedding.from_pretrained(table)

    def generate(text):
        ids = torch.tensor([tokenizer.encode(model_view(text)).ids])
        options = {"num_beams": beams, "num_return_sequences": beams}
        if beams > 1:
            options["early_stopping"] = True
        with torch.inference_mode():
            rows = model.t5.generate(ids, max_new_tokens=ids.shape[1] + 8, **options)
        return tokenizer.decode_batch(rows.tolist())

    return generate


def main():
    quieten_transformers()
    pipe, ours = SafeChatPipeline(), {}
    for row in dev_rows("paradetox"):
        milliseconds, result = timed(pipe.rephrase, row.text)
        if result.changes:  # a refusal or a civil sentence would flatter the time
            ours[row.text] = milliseconds
        if len(ours) == SENTENCES + WARM_UP:
            break
    times = {"`rephrase`, with verification": list(ours.values())[WARM_UP:]}
    for beams in (CHOICES, 1):
        generate = plain_generate(beams)
        times[f"`generate`, {beams} wide"] = [timed(generate, text)[0] for text in ours][WARM_UP:]
    own = fmean(next(iter(times.values())))
    print(f"| {SENTENCES} ParaDetox sentences | Median | Mean | Ratio |\n|---|---|---|---|")
    for name, each in times.items():
        print(
            f"| {name} | {median(each):.0f} ms | {fmean(each):.0f} ms | {fmean(each) / own:.1f}× |"
        )


if __name__ == "__main__":
    main()
