"""toxic-bert at its fastest on a CPU: fused, in int8, on ONNX Runtime. Run it to serve it."""

import asyncio
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from aiohttp import web

from safechat.runtime.storage import cache_dir
from safechat.runtime.tokens import load_tokenizer

FOLDER = cache_dir() / "int8-toxic-bert"


def export():
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoTokenizer

    from safechat.evaluation.peer import ToxicBert

    peer = ToxicBert()
    peer.model.set_attn_implementation("eager")
    AutoTokenizer.from_pretrained(peer.folder).save_pretrained(FOLDER)
    with tempfile.TemporaryDirectory() as scratch:
        plain, fused = Path(scratch, "plain.onnx"), Path(scratch, "fused.onnx")
        shapes = ({1: torch.export.Dim.DYNAMIC},)
        ids = torch.ones(1, 9, dtype=torch.long)
        torch.onnx.export(peer.model, (ids,), plain, dynamic_shapes=shapes, verbose=False)
        model = optimize_model(str(plain), "bert", num_heads=12, hidden_size=768, opt_level=0)
        print("fused:", {op: n for op, n in model.get_fused_operator_statistics().items() if n})
        del model.model.graph.value_info[:]
        model.save_model_to_file(str(fused))
        quantize_dynamic(fused, FOLDER / "model.onnx", extra_options={"DefaultTensorType": 1})


def load(threads):
    if not (FOLDER / "model.onnx").exists():
        export()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(FOLDER / "model.onnx", options)
    tokenizer = load_tokenizer(FOLDER)
    tokenizer.enable_truncation(512)

    def score(text):
        (logits,) = session.run(None, {"input_ids": np.array([tokenizer.encode(text).ids])})
        return float(1 / (1 + np.exp(-logits.max())))

    return score


def serve(port, handler):
    """A "plain" handler calls the model; a "tuned" one runs a single-threaded call on each core."""
    score, threads = load(2 if handler == "plain" else 1), ThreadPoolExecutor(2)

    async def check(request):
        text = (await request.json())["text"]
        result = score(text) if handler == "plain" else await in_thread(text)
        return web.json_response({"score": result})

    def in_thread(text):
        return asyncio.wrap_future(threads.submit(score, text))

    app = web.Application()
    app.add_routes([web.post("/v1/check", check)])
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None)


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2])
