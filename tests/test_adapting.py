"""`safechat train judge --data`, on a tiny judge, in one process and in two."""

import shutil

import pytest
import tiny
import torch
from processes import python
from programs import free_port
from safetensors.torch import load_file

from safechat import SafeChatPipeline
from safechat.cli.app import app
from safechat.data import packaged
from safechat.errors import TrainingError
from safechat.judge.config import JudgeConfig
from safechat.judge.model import JudgeModel
from safechat.runtime.weights import save_adapter

THINGS = ["map", "boss", "quest", "sword", "guild", "patch", "raid", "shop", "horse", "cave"]


@pytest.fixture
def command(tmp_path, corpora):
    """Makes the arguments for adapting a tiny judge to a community that bans spoilers."""
    corpora()  # none is downloaded
    base = {"name": str(tiny.bert(tmp_path / "bert"))}
    model = JudgeModel(JudgeConfig(base=base, lora_rank=4, head_width=16))
    save_adapter(tmp_path / "start", model.config, model)
    lines = [f"spoiler: the {thing} dies;Yes\nI like the {thing};No\n" for thing in THINGS]
    (tmp_path / "labels.csv").write_text(f"Message;Label\n{''.join(lines)}")

    def make(output, recipe):
        (tmp_path / "recipe.toml").write_text(recipe)
        paths = {"data": "labels.csv", "judge": "start", "recipe": "recipe.toml", "output": output}
        return ["train", "judge", *(f"--{key}={tmp_path / name}" for key, name in paths.items())]

    return make


def test_a_judge_learns_a_new_line_and_stands_alone(command, tmp_path, monkeypatch):
    few = packaged.general_rows()[::10]
    monkeypatch.setattr(packaged, "general_rows", lambda: few)
    arguments = command("out", "learning_rate = 0.02\nrehearsed = 4")
    app(arguments, standalone_mode=False)
    held, general = (tmp_path / "out/report.md").read_text().split("On general chat")
    assert "| Recall | 3 | 0.000 (0.000 to 0.562) | 1.000 " in held
    assert "False alarms" in general

    with (tmp_path / "labels.csv").open("a") as labels:
        labels.write("one more;No\n")
    with pytest.raises(TrainingError, match="different data"):
        app(arguments, standalone_mode=False)
    with pytest.raises(TrainingError, match="judge being adapted"):
        app(command("start", ""), standalone_mode=False)

    shutil.rmtree(tmp_path / "start")
    pipe = SafeChatPipeline(judge=tmp_path / "out", compile=False)
    verdicts = pipe.check_batch(["spoiler: the king dies", "I like the king"])
    assert [verdict.flagged for verdict in verdicts] == [True, False]


def test_two_processes_train_as_one_does_with_twice_the_batch(command, tmp_path):
    app(command("one", "batch_size = 4\nrehearsed = 0"), standalone_mode=False)
    launch = ["--multi_gpu", "--num_processes=2", f"--main_process_port={free_port()}"]
    result = python(
        *("-m", "accelerate.commands.launch", *launch, "-m", "safechat"),
        *command("two", "batch_size = 2\nrehearsed = 0"),
        "--device=cpu",
        env={"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1},
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Saved the adapter") == 1

    def weights(name):
        tensors = load_file(tmp_path / name / "weights.safetensors")
        return torch.cat([tensor.float().flatten() for tensor in tensors.values()])

    start, one, two = map(weights, ("start", "one", "two"))
    assert (two - one).norm() < 0.03 * (one - start).norm()
