"""Runs a scan's batches on Ray Data. The archive is read and written on this machine alone."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from safechat.archives.judging import Case, Finding, Task, judge_batch
from safechat.archives.writers import batched
from safechat.errors import InputError, SafeChatError

_BATCHES_PER_CPU = 32  # sent at once, which bounds this machine's memory


def on_ray(address: str, task: Task, batches: Iterable[list[Case]]) -> Iterator[list[Finding]]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
        import ray.data
    except ImportError as error:
        raise InputError('--ray needs Ray: in safechat\'s folder, pip install ".[ray]"') from error
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"Could not join a Ray cluster at {address}: {error}") from error
    try:
        settings = ray.data.DataContext.get_current()
        settings.execution_options.preserve_order = True
        settings.enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        cpus = max(int(ray.cluster_resources().get("CPU", 1)), 1)
        gpus = 0 if task.device == "cpu" else 1
        for group in batched(map(json.dumps, batches), _BATCHES_PER_CPU * cpus):
            work = ray.data.from_items(group, override_num_blocks=len(group))
            for row in work.map(partial(_work, task), num_cpus=1, num_gpus=gpus).iter_rows():
                if row["error"]:
                    raise SafeChatError(f"On a Ray worker: {row['error']}")
                yield json.loads(row["findings"])
    finally:
        ray.shutdown()


def _work(task: Task, row: Mapping[str, str]) -> dict[str, str]:
    os.environ.setdefault("SAFECHAT_THREADS", "1")  # Ray starts a worker for each core
    try:
        return {"findings": json.dumps(judge_batch(task, json.loads(row["item"]))), "error": ""}
    except SafeChatError as error:
        return {"findings": "", "error": str(error)}
