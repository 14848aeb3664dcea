"""Times the library's calls, with toxic-bert and plain `generate` in the same run."""

import statistics
import time

import int8_peer
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from safechat import SafeChatPipeline
from safechat.backbones import DEFAULT_BACKBONE
from safechat.backbones.base import Options
from safechat.data.registry import evaluation_rows
from safechat.evaluation.peer import ToxicBert
from safechat.runtime.weights import quieten_transformers


def seconds(call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - started


def median_ms(call, texts):
    call("A call to warm up.")
    return 1000 * statistics.median(seconds(call, text) for text in texts)


def checks(pipe):
    # Distinct texts, since the judge remembers what it has read.
    texts = list(dict.fromkeys(row.text for row in evaluation_rows("toxichat")))
    peer, sample = ToxicBert(), texts[::6]
    print(f"check, {len(sample)} ToxiChat texts, median ms")
    print(f"  safechat {median_ms(pipe.check, sample):.1f}")
    print(f"  toxic-bert in int8 {median_ms(int8_peer.load(2), sample):.1f}")
    print(f"  toxic-bert in transformers {median_ms(lambda t: peer.scores([t]), sample):.1f}")
    chat = list(dict.fromkeys(row.text for row in evaluation_rows("goemotions")))
    print(f"check_batch: {1000 / seconds(pipe.check_batch, chat[:1000]):.0f} texts/s")
    for size, start in ((4_000, 1000), (40_000, 1200)):
        text = " ".join(chat[start:])[:size]
        print(f"check, {size:,} characters: {seconds(pipe.check, text):.2f} s")
    rude = [row.text for row in evaluation_rows("paradetox")[:60]]
    print(f"rephrase, 60 ParaDetox sentences: median {median_ms(pipe.rephrase, rude):.0f} ms")


def decoding(pipe, tokens=48):
    question = [{"role": "user", "content": "Explain in detail how bread is made."}]
    options = Options(max_new_tokens=tokens, temperature=0)
    pipe._backbone.reply([{"role": "user", "content": "Hi"}], Options(max_new_tokens=2))
    print(f"{tokens} tokens, with the prompt, tokens/s")
    print(f"  safechat, suppressed {tokens / seconds(pipe._backbone.reply, question, options):.1f}")
    prompt = AutoTokenizer.from_pretrained(DEFAULT_BACKBONE).apply_chat_template(
        question, add_generation_prompt=True, return_tensors="pt"
    )
    for dtype in (torch.float32, torch.bfloat16):
        model = AutoModelForCausalLM.from_pretrained(DEFAULT_BACKBONE, dtype=dtype)
        model.generate(**prompt, max_new_tokens=1)
        taken = seconds(model.generate, **prompt, max_new_tokens=tokens, do_sample=False)
        print(f"  generate in {dtype}, unprotected {tokens / taken:.1f}")


if __name__ == "__main__":
    quieten_transformers()
    pipeline = SafeChatPipeline().load()
    checks(pipeline)
    decoding(pipeline)
