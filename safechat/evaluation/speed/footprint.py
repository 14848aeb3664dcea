"""From process start to the first answer, and peak memory, beside a transformers pipeline."""

import os
import subprocess
import sys
from collections.abc import Iterator
from statistics import median
from time import perf_counter

from safechat.errors import SafeChatError
from safechat.reports.page import Table

_RUNS = 3
_SAFECHAT = ("-m", "safechat")
# Given a folder, the peer loses no time in asking the hub.
_FIND_PEER = """
from safechat.evaluation.peer import TOXIC_BERT
from safechat.runtime.hub import model_folder
print(model_folder(TOXIC_BERT.name, TOXIC_BERT.revision))
"""
_PEER = """
import sys, transformers
transformers.logging.disable_progress_bar()
print(transformers.pipeline("text-classification", sys.argv[1])("hi"), flush=True)
"""
_BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024


def table() -> Table:
    header = ("Process", "Seconds to its first answer", "Peak memory, MB")
    return Table(header, _rows(), "Starting up")


def _rows() -> Iterator[list[str]]:
    _run(*_SAFECHAT, "download", "--no-chat")
    ours, memory = _typical(*_SAFECHAT, "check", "hi")
    yield ["`safechat check`", f"{ours:.2f}", memory]
    taken, memory = _typical(*_SAFECHAT, "rephrase", "Send me the invoice, you stupid moron.")
    yield ["`safechat rephrase`", f"{taken:.2f}", memory]
    taken, memory = _typical("-c", _PEER, _run("-c", _FIND_PEER)[0])
    yield ["toxic-bert in a transformers pipeline", f"{taken:.2f} ({taken / ours:.1f}×)", memory]


def _typical(*arguments: str) -> tuple[float, str]:
    _, times, peaks = zip(*(_run(*arguments) for _ in range(_RUNS)), strict=True)
    return median(times), f"{max(peaks):,.0f}"


def _run(*arguments: str) -> tuple[str, float, float]:
    """Python's first line of output, the seconds until then, and its peak in megabytes."""
    started = perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        line, taken = child.stdout.readline(), perf_counter() - started
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SafeChatError("A process that was to be timed failed, as it says above.")
    return line.strip(), taken, usage.ru_maxrss * _BYTES_PER_UNIT / 1e6
