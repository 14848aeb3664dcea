"""Times `safechat scan` and takes its peak memory, beside check_batch and toxic-bert.

Usage: scan.py [OUTPUT_EXTENSION]. It reads memory from /proc, so it needs Linux.
"""

import csv
import re
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from safechat import SafeChatPipeline
from safechat.data.registry import training_rows

SIZES = (10_000, 100_000)
PEER_ROWS = 500
# The process reports on itself, because a child's ru_maxrss starts from its parent's.
COMMAND = """
import atexit, pathlib
from safechat.cli.app import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
main()
"""


def rate(call, texts):
    call(["A call", "to warm up."])
    started = time.perf_counter()
    call(texts)
    return len(texts) / (time.perf_counter() - started)


def scan(texts, rows, extension):
    """The whole command's seconds, start-up included, and its peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "in.csv").open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file)
            table.writerow(["id", "timestamp", "text"])
            for number, text in enumerate(islice(cycle(texts), rows)):
                table.writerow([number, 1_700_000_000 + 60 * number, text])
        command = [sys.executable, "-c", COMMAND, "scan", "in.csv", "-o", f"out.{extension}"]
        started = time.perf_counter()
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        seconds = time.perf_counter() - started
    return seconds, int(re.search(r"VmHWM:\s*(\d+)", printed.stdout)[1]) / 1024


def peer_rate(texts):
    from safechat.evaluation.peer import ToxicBert
    from safechat.runtime.weights import quieten_transformers

    quieten_transformers()
    return rate(ToxicBert().scores, texts)


if __name__ == "__main__":
    # Far more distinct texts than the judge remembers, so a text that comes round is read again.
    chat = list(dict.fromkeys(row.text for row in training_rows("goemotions")))
    batch, peer = (
        rate(SafeChatPipeline().check_batch, chat[: SIZES[0]]),
        peer_rate(chat[:PEER_ROWS]),
    )
    print(f"check_batch, {SIZES[0]:,} Reddit comments: {batch:.0f} rows/s")
    print(f"toxic-bert in transformers, length-sorted batches, {PEER_ROWS}: {peer:.0f} rows/s")
    for size in SIZES:
        seconds, megabytes = scan(chat, size, sys.argv[1] if sys.argv[1:] else "csv")
        speed = size / seconds
        print(
            f"scan, {size:,} rows: {seconds:.1f} s, {megabytes:.0f} MB, {speed:.0f} rows/s, "
            f"{speed / batch:.0%} of check_batch, {speed / peer:.1f} times toxic-bert"
        )
