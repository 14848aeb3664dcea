import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from processes import safechat

from safechat import SafeChatPipeline
from safechat.adlm.runner import Decoder
from safechat.adlm.sampling import log_softmax
from safechat.errors import AdapterError, CompileError, InputError, ModelNotFoundError
from safechat.runtime import cache
from safechat.runtime.adapters import SHIPPED, BaseModelRef
from safechat.runtime.batching import pack
from safechat.runtime.engine import Placement


def test_an_entry_is_built_once_and_again_when_damaged(tiny_gpt2, empty_cache, capfd):
    def logits(placement):
        decoder = Decoder(BaseModelRef(name=str(tiny_gpt2)), None, placement)
        return log_softmax(next(decoder.steps(list(range(40)))))

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(logits, [Placement()] * 2)
    assert capfd.readouterr().err.count("preparing") == 1
    assert np.array_equal(first, second)
    np.testing.assert_allclose(first, logits(Placement(compile=False)), atol=0.02)

    weights = max(empty_cache.rglob("*.data"), key=lambda path: path.stat().st_size)
    weights.write_bytes(bytes(weights.stat().st_size))
    assert np.array_equal(logits(Placement()), first)
    assert "damaged" in capfd.readouterr().err


def test_a_backbone_with_no_onnx_form_runs_in_torch_and_says_so(
    tiny_gpt2, empty_cache, monkeypatch, caplog
):
    def refuse(command, **_):
        report = json.dumps(["ExportError", "It does not export to ONNX."])
        cache.Path(command[-1], cache.ERROR_FILE).write_text(report)

    monkeypatch.setattr(cache.subprocess, "run", refuse)
    decoder = Decoder(BaseModelRef(name=str(tiny_gpt2)), None, Placement())
    assert next(decoder.steps([1, 2, 3])).shape == (512,)
    assert "will run in torch" in caplog.text


def test_a_cache_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SAFECHAT_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(CompileError, match="SAFECHAT_CACHE_DIR"):
        SafeChatPipeline().check("hello")


def test_first_use_without_a_network_says_what_to_do(tmp_path):
    cut_off = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": tmp_path, "SAFECHAT_CACHE_DIR": tmp_path}
    result = safechat("check", "hello", env=cut_off)
    assert result.returncode == 1
    assert "safechat download" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_model_that_the_hub_does_not_know_is_named(remote, tmp_path):
    remote.then(status=404, headers={"X-Error-Code": "RepoNotFound"})
    hub = {"HF_ENDPOINT": remote.url, "HF_HUB_CACHE": tmp_path}
    result = safechat("download", "--backbone", "nobody/nothing", env=hub)
    assert result.returncode == 1
    assert "'nobody/nothing' is neither a folder nor a model" in result.stderr


def test_a_folder_must_hold_a_model_and_no_pickle(tiny_gpt2, tmp_path):
    def load(folder):
        SafeChatPipeline(folder, adapter=False, compile=False).load()

    with pytest.raises(ModelNotFoundError, match="neither a folder"):
        load(tmp_path / "missing")
    with pytest.raises(ModelNotFoundError, match=r"no config\.json"):
        load(tmp_path)
    shutil.copy(tiny_gpt2 / "config.json", tmp_path)
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(ModelNotFoundError, match="no pickles"):
        load(tmp_path)


def test_a_faulty_adapter_is_refused(tmp_path):
    def check(folder):
        SafeChatPipeline(judge=folder).check("hello")

    with pytest.raises(AdapterError, match="not a readable adapter"):
        check(tmp_path)
    with pytest.raises(AdapterError, match="not a valid judge adapter"):
        check(SHIPPED / "cae-t5")
    shutil.copy(SHIPPED / "judge/config.json", tmp_path)
    (tmp_path / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(AdapterError, match="is damaged"):
        check(tmp_path)
    (tmp_path / "config.json").write_text('{"format_version": 2}')
    with pytest.raises(AdapterError, match="Upgrade safechat"):
        check(tmp_path)


def test_an_unknown_device_is_named():
    with pytest.raises(InputError, match="device 'gpu'"):
        SafeChatPipeline(device="gpu").check("hello")


def test_packing_keeps_each_sequence_whole():
    sequences = [[7, 8], [1, 2, 3, 4], [5], [6, 6, 6]]
    ids, positions, owners = pack(sequences, 5)
    assert len(ids) == 2
    for index, sequence in enumerate(sequences):
        assert ids[owners == index].tolist() == sequence
        assert positions[owners == index].tolist() == list(range(len(sequence)))
