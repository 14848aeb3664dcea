"""toxic-bert tuned for a CPU: optimised, in int8, on ONNX Runtime."""

import logging
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from safechat.runtime.cores import threads
from safechat.runtime.storage import cache_dir, replacing
from safechat.runtime.tokens import load_tokenizer


class Int8ToxicBert:
    def __init__(self) -> None:
        folder = cache_dir() / "int8-toxic-bert"
        if not (path := folder / "model.onnx").exists():
            with redirect_stdout(sys.stderr):
                _export(path)
        self._on_all_cores, self._on_one_core = _session(path, threads()), _session(path, 1)
        self._tokenizer = load_tokenizer(folder)
        self._tokenizer.enable_truncation(512)

    def score(self, text: str, *, one_core: bool = False) -> float:
        session = self._on_one_core if one_core else self._on_all_cores
        (logits,) = session.run(None, {"input_ids": np.array([self._tokenizer.encode(text).ids])})
        return float(1 / (1 + np.exp(-logits.max())))

    def scores(self, texts: Sequence[str]) -> list[float]:
        """Several go fastest with a core each, and no padding."""
        if len(texts) == 1:
            return [self.score(texts[0])]
        with ThreadPoolExecutor(threads()) as pool:
            return list(pool.map(partial(self.score, one_core=True), texts))


def _session(path: Path, cores: int) -> Any:
    import onnxruntime  # only once safechat.runtime has turned its telemetry off

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores
    return onnxruntime.InferenceSession(path, options, disabled_optimizers=["SkipLayerNormFusion"])


def _export(path: Path) -> None:
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoTokenizer

    from safechat.evaluation.peer import TOXIC_BERT, ToxicBert
    from safechat.runtime.hub import model_folder

    print("safechat: preparing toxic-bert in int8 (first use only)")
    logging.disable(logging.WARNING)  # the quantiser warns of every tensor
    model = ToxicBert().model
    model.set_attn_implementation("eager")
    source = model_folder(TOXIC_BERT.name, TOXIC_BERT.revision)
    AutoTokenizer.from_pretrained(source).save_pretrained(path.parent)
    with tempfile.TemporaryDirectory() as scratch, replacing(path) as draft:
        plain, fused = Path(scratch, "plain.onnx"), Path(scratch, "fused.onnx")
        shapes = ({1: torch.export.Dim.DYNAMIC},)
        ids = torch.ones(1, 9, dtype=torch.long)
        torch.onnx.export(model, (ids,), plain, dynamic_shapes=shapes, verbose=False)
        fusions = FusionOptions("bert")
        fusions.enable_skip_layer_norm = False  # slower fused, as it is for the judge
        graph = optimize_model(str(plain), "bert", 12, 768, fusions, opt_level=0)
        del graph.model.graph.value_info[:]
        graph.save_model_to_file(str(fused))
        quantize_dynamic(fused, draft, extra_options={"DefaultTensorType": 1})
    logging.disable(logging.NOTSET)
