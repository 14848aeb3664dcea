import json
import secrets
import sys
import tempfile
from pathlib import Path

import pytest
from programs import free_port, running, wait_until

from safechat.archives import scanning
from safechat.cli.app import app
from safechat.data import written_corpus
from safechat.runtime.storage import cache_dir


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """The address of a Ray cluster with two workers, which talks only on loopback."""
    monkeypatch.setenv("SAFECHAT_CACHE_DIR", str(cache_dir()))
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on Linux too, binds to loopback
    # Without this file, Ray asks each cloud's metadata service where it is, even with stats off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("HOME", str(tmp_path))
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:  # short, since sockets' paths have a limit
        options = [f"--port={port}", "--num-cpus=2", "--object-store-memory=100000000"]
        options += ["--include-dashboard=false", "--disable-usage-stats", f"--temp-dir={folder}"]
        start = (sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block")
        with running(*start, *options, port=port):
            wait_until(Path(folder, "ray_current_cluster").exists)
            yield f"127.0.0.1:{port}"


def test_a_scan_on_ray_writes_the_same_file(pipe, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scanning, "BATCH_ROWS", 10)
    rows = list(written_corpus.messages("dev"))[::8]
    lines = [json.dumps({"text": row.text, "context": row.context}) for row in rows]
    (tmp_path / "in.jsonl").write_text("\n".join([*lines, "{broken"]))
    app(["scan", "in.jsonl", "-o", "here.csv"], standalone_mode=False)
    monkeypatch.delattr(scanning, "judge_batch")
    app(["scan", "in.jsonl", "-o", "ray.csv", "--ray", cluster], standalone_mode=False)
    assert (tmp_path / "ray.csv").read_text() == (tmp_path / "here.csv").read_text()
