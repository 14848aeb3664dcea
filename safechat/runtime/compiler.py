"""The compile subprocess: `python -m safechat.runtime.compiler METHOD FOLDER < arguments.json`."""

import json
import logging
import sys
import warnings
from pathlib import Path

import onnxruntime
import torch
from rich.console import Console
from torch import Tensor, nn

from safechat.errors import CompileError, ExportError, SafeChatError
from safechat.runtime.cache import ERROR_FILE
from safechat.runtime.engine import FACTS_FILE
from safechat.runtime.graphs import Graph, build
from safechat.runtime.quantise import quantise
from safechat.runtime.tokens import TOKENIZER_FILE
from safechat.runtime.weights import quieten_transformers


class _Flat(nn.Module):
    """Gives every module one signature, so that its free axes are declared in one way."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: list[Tensor]) -> object:
        return self.module(*inputs)


def export(graph: Graph, path: Path) -> None:
    if graph.quantise:
        quantise(graph.module, graph.quantise)
    examples = [given.example for given in graph.inputs]
    shapes = [dict.fromkeys(given.free_axes, torch.export.Dim.DYNAMIC) for given in graph.inputs]
    try:
        program = torch.onnx.export(
            _Flat(graph.module).eval(), (examples,), dynamic_shapes=(shapes,), verbose=False
        )
    except torch.onnx.OnnxExporterError as error:
        raise _no_onnx_form(error) from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which are most of the graph's size
    program.save(path, external_data=True)
    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        names = [node.name for node in session.get_inputs()]
        session.run(None, {name: x.numpy() for name, x in zip(names, examples, strict=True)})
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise _no_onnx_form(error) from error


def _no_onnx_form(error: Exception) -> ExportError:
    cause = str(error.__cause__ or error).strip().partition("\n")[0]
    return ExportError(f"It does not export to ONNX ({cause}).")


def main(method: str, folder: Path) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    quieten_transformers()
    console = Console(stderr=True)
    try:
        bundle = build(method, json.load(sys.stdin))
        (folder / TOKENIZER_FILE).write_text(bundle.tokenizer.to_str(), "utf-8")
        (folder / FACTS_FILE).write_text(json.dumps(bundle.facts), "utf-8")
        for number, (name, graph) in enumerate(bundle.graphs.items(), 1):
            console.print(f"  compiling part {number} of {len(bundle.graphs)}: {name}")
            with console.status(""), torch.no_grad():
                export(graph, folder / f"{name}.onnx")
    except (SafeChatError, OSError) as error:
        kind = type(error) if isinstance(error, SafeChatError) else CompileError
        for path in folder.iterdir():
            path.unlink()
        (folder / ERROR_FILE).write_text(json.dumps([kind.__name__, str(error)]), "utf-8")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
