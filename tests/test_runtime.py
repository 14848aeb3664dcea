import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from processes import safechat

from safechat import SafeChatPipeline
from safechat.adlm.runner import Decoder
from safechat.adlm.sampling import log_softmax
from safechat.data.registry import dev_rows
from safechat.errors import AdapterError, CompileError, InputError, ModelNotFoundError
from safechat.judge.config import JudgeConfig
from safechat.runtime import cache, cores, unigram
from safechat.runtime.adapters import SHIPPED, BaseModelRef, open_adapter
from safechat.runtime.batching import pack
from safechat.runtime.engine import Placement
from safechat.runtime.hub import model_folder
from safechat.runtime.tokens import TOKENIZER_FILE, load_tokenizer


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
        return cache.subprocess.CompletedProcess(command, 0)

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


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    base = open_adapter(SHIPPED / "judge", JudgeConfig).config.base
    folder = tmp_path_factory.mktemp("tokenizer")
    library = load_tokenizer(model_folder(base.name, base.revision))
    library.save(str(folder / TOKENIZER_FILE))
    unigram.write_pieces(folder)
    return unigram.Unigram(folder).ids, lambda text: library.encode(text).ids


def test_the_quick_encoder_agrees_with_the_library_on_prose(encoders):
    ours, theirs = encoders
    texts = [row.text for row in dev_rows("written")]
    texts += ["", "<s><unk>\U000e0fff\U000e0fff<mask>", "a" * 99, "今日は晴れ。Größe, привет 😀"]
    assert list(map(ours, texts)) == list(map(theirs, texts))


@given(text=st.text())
def test_the_quick_encoder_agrees_with_the_library_on_anything(encoders, text):
    ours, theirs = encoders
    assert ours(text) == theirs(text)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000\n"}, 2),
        ("0::/", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/a/b", {"a/cpu.max": "300000 100000\n", "a/b/cpu.max": "max 100000\n"}, 3),
        (
            "5:memory:/x\n4:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            2,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, membership, files, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert cores.usable_cores(tmp_path) == expected


@pytest.mark.parametrize("chosen", ["0", "two", "-1"])
def test_a_wrong_thread_count_is_named(monkeypatch, chosen):
    monkeypatch.setenv("SAFECHAT_THREADS", chosen)
    with pytest.raises(InputError, match="SAFECHAT_THREADS"):
        cores.threads()
