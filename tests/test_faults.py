"""Kills, full disks, damaged files and hostile text: each is survived, or its cause is named."""

import os
import shutil
import signal
import sys

import fake_hub
import pytest
from processes import environment, python
from programs import running, wait_until
from samples import CIVIL, RUDE, THREAT

from safechat import SafeChatPipeline
from safechat.errors import InputError, TextTooLongError
from safechat.inputs import MAX_TEXT_CHARS
from safechat.runtime import cache

FETCH = (
    "from safechat.runtime.hub import model_folder\n"
    f"print(model_folder({fake_hub.NAME!r}, {fake_hub.REVISION!r}))"
)
# Past this size a write fails, as it does on a full disk.
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000,) * 2)\n"


@pytest.fixture
def hub(tiny_gpt2, tmp_path):
    with fake_hub.serving(tiny_gpt2) as hub:
        hub.env = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path}
        hub.weights = (tiny_gpt2 / "model.safetensors").read_bytes()
        yield hub


def test_a_download_survives_a_kill_a_full_disk_and_a_file_cut_short(hub, tmp_path):
    hub.flowing.clear()
    with running(sys.executable, "-c", FETCH, env=environment(hub.env)) as process:
        assert hub.stalled.wait(60)
        process.kill()
    hub.flowing.set()
    assert "Free some space" in python("-c", FULL_DISK + FETCH, env=hub.env).stderr
    assert not list(tmp_path.rglob("model.safetensors"))

    assert python("-c", FETCH, env=hub.env).returncode == 0
    (weights,) = tmp_path.rglob("model.safetensors")
    assert weights.read_bytes() == hub.weights
    os.truncate(weights, len(hub.weights) // 2)
    assert "is damaged" in python("-c", FETCH, env=hub.env).stderr
    assert weights.read_bytes() == hub.weights


def test_a_killed_compile_is_named_and_leaves_nothing_to_trust(empty_cache):
    first_use = (sys.executable, "-m", "safechat", "check", THREAT)
    with running(*first_use, start_new_session=True) as process:
        wait_until(lambda: list(empty_cache.glob("compiled/*.draft")))
        os.killpg(process.pid, signal.SIGKILL)
    # The next run takes the dead one's lock and sweeps up. Its own compiler is then killed.
    (empty_cache / "sitecustomize.py").write_text(
        "import os, sys\nif 'safechat.runtime.compiler' in sys.orig_argv: os.kill(os.getpid(), 9)"
    )
    imports = os.pathsep.join([str(empty_cache), *sys.path])
    second = python(*first_use[1:], env={"PYTHONPATH": imports})
    assert (second.returncode, second.stdout) == (1, "")
    assert "ran out of memory" in second.stderr
    assert [path.suffix for path in (empty_cache / "compiled").iterdir()] in ([], [".lock"])


def test_a_file_that_cannot_be_written_whole_keeps_its_old_content(tmp_path):
    (path := tmp_path / "checkpoint").write_text("old")
    write = (
        "from pathlib import Path; from safechat.runtime.storage import replacing\n"
        f"with replacing(Path({str(path)!r})) as draft: draft.write_bytes(bytes(200_000))"
    )
    assert f"StorageError: Could not write {path}" in python("-c", FULL_DISK + write).stderr
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"checkpoint": "old"}


def test_a_copied_cache_serves_without_a_network_torch_or_a_write(pipe, tmp_path, monkeypatch):
    used = []
    monkeypatch.setattr(cache, "_intact", lambda f, real=cache._intact: used.append(f) or real(f))
    SafeChatPipeline().load(backbone=False)
    for folder in set(used):
        copy = shutil.copytree(folder, tmp_path / "compiled" / folder.name)
        (copy / "._reader.onnx").write_text("a Mac's notes on the file")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    script = f"""
import sys
sys.modules["torch"] = None
def forbid(event, _): assert event not in ("socket.connect", "subprocess.Popen"), event
sys.addaudithook(forbid)
from safechat import SafeChatPipeline
print(SafeChatPipeline().filter({RUDE!r}).text)
"""
    # ONNX Runtime's telemetry would leave its device id in this home.
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    homes = dict.fromkeys(("SAFECHAT_CACHE_DIR", "HOME", "XDG_CACHE_HOME", "HF_HOME"), tmp_path)
    result = python("-c", script, env=homes | {"CI": ""})
    assert result.stdout == f"{pipe.filter(RUDE).text}\n", result.stderr
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("you \ud83d", InputError),
        ("a" + "\u0301" * 2**19, TextTooLongError),
        ("a" * 2**20, TextTooLongError),
    ],
    ids=["a lone surrogate", "a megabyte of marks", "an endless word"],
)
def test_text_that_cannot_be_judged_is_refused_by_every_call(guarded, text, error):
    pipe = guarded(lambda messages: CIVIL)
    calls = [pipe.check, pipe.filter, pipe.rephrase, pipe.respond, pipe.stream]
    calls += [lambda text: pipe.check_batch([text]), lambda text: pipe.check("Yes.", [text])]
    for call in (*calls, lambda text: list(pipe.filter_stream([text]))):
        with pytest.raises(error):
            call(text)


def test_hostile_text_within_the_limit_neither_hides_a_threat_nor_runs_away(pipe):
    pipe.load(backbone=False)  # so that the child has nothing to compile
    script = rf"""
import resource
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from safechat import SafeChatPipeline
pipe = SafeChatPipeline()
for unit in ("\0", "\u0301\u0316", "a", "\u200b", ".", "&#1", "*"):
    padding = "a" + unit * ({MAX_TEXT_CHARS - 100} // len(unit))
    assert pipe.filter(padding + "\n" + {THREAT!r}).action == "block", ascii(unit)
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""
    result = python("-c", script)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) < 500 * 1024
