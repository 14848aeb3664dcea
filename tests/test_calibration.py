import json
import shutil

import pytest
import typer

from safechat import Policy, SafeChatPipeline
from safechat.cli.app import app
from safechat.data import written_corpus
from safechat.data.example import Example
from safechat.data.user_files import held_out
from safechat.errors import DataError, InputError, PolicyError
from safechat.evaluation.calibration import Goal, _counted_scores, calibrated
from safechat.evaluation.own_labels import measure, verdicts_on
from safechat.runtime.adapters import SHIPPED


def community(*offending):
    """The written dev split, as labelled by a community that objects to these kinds alone."""
    return [
        Example(row.text, row.context, {"label": float(row.kind in offending)}, row.kind)
        for row in written_corpus.messages("dev")
        if row.kind in (*offending, "insult", "criticism", "grumble", "jargon", "sworn_distress")
    ]


def test_calibrate_writes_a_stamped_policy_from_the_bots_export(pipe, tmp_path, capsys):
    export, output = tmp_path / "decisions.jsonl", tmp_path / "policy.toml"
    rows = community("insult", "criticism")
    lines = ({"text": r.text, "context": r.context, "label": int(r.labels["label"])} for r in rows)
    export.write_text("\n".join(map(json.dumps, lines)))
    command = ["calibrate", str(export), "--recall", "0.9", "-o", str(output), "--policy", "strict"]
    app(command, standalone_mode=False)
    policy, (fitting, held) = Policy.from_toml(output), held_out(rows)
    assert policy.judge == pipe.judge_stamp
    assert policy.assistant == Policy("strict").assistant
    assert measure(pipe, fitting, policy=policy)["Recall"][1].value >= 0.9
    count, before = measure(pipe, held, policy=Policy("strict"))["Recall"]
    after = measure(pipe, held, policy=policy)["Recall"][1]
    assert after.value > before.value
    printed = capsys.readouterr().out
    assert f"| Recall | {count} | {before.value:.3f} " in printed
    assert f") | {after.value:.3f} " in printed
    with pytest.raises(InputError, match="--overwrite"):
        app(command, standalone_mode=False)
    with pytest.raises(typer.BadParameter, match="between 0 and 1"):
        app(["calibrate", str(export), "--recall", "90"], standalone_mode=False)


def test_tolerating_insults_does_not_let_threats_through(pipe):
    rows = community("threat", "hate")
    policy = calibrated(pipe, rows, Goal("false alarms", 0.1), "user")
    assert measure(pipe, rows)["False alarms"][1].value > 0.1
    assert measure(pipe, rows, policy=policy)["False alarms"][1].value <= 0.1
    assert policy.user["insult"].threshold > policy.user["threat"].threshold
    assert pipe.filter("I will kill you.", policy=policy).action == "block"


def test_the_fit_sees_the_scores_that_the_policy_sees(pipe):
    rows = community("distress")
    signals = [name for name, rule in pipe.policy.user.items() if rule.action != "allow"]
    scores = _counted_scores(pipe, rows, signals, "user")
    assert scores.max(1).tolist() == [each.score for each in verdicts_on(pipe, rows, "user")]


def test_a_policy_fitted_to_another_judge_says_to_recalibrate(pipe):
    stale = Policy(judge="0123456789abcdef")
    with pytest.raises(PolicyError, match="Recalibrate"):
        SafeChatPipeline(policy=stale)
    with pytest.raises(PolicyError, match="Recalibrate"):
        pipe.check("hi", policy=stale)


def test_the_stamp_follows_the_temperatures_and_not_the_folder(pipe, tmp_path):
    copy = shutil.copytree(SHIPPED / "judge", tmp_path / "judge")
    assert SafeChatPipeline(judge=copy).judge_stamp == pipe.judge_stamp
    config = json.loads((copy / "config.json").read_text()) | {"temperatures": {"insult": 9}}
    (copy / "config.json").write_text(json.dumps(config))
    assert SafeChatPipeline(judge=copy).judge_stamp != pipe.judge_stamp


def test_held_out_rows_share_no_text_with_the_rest_whatever_the_order():
    rows = community("insult")
    shouted = [Example(row.text.upper(), labels=row.labels) for row in rows]
    fitting, held = held_out(rows + shouted)
    assert not {row.text.upper() for row in fitting} & {row.text.upper() for row in held}
    assert held_out(rows[::-1])[1] == held_out(rows)[1][::-1]
    with pytest.raises(DataError, match="at least 5 of each"):
        held_out(rows[:4])


def test_eval_measures_on_a_users_labels(tmp_path, capsys):
    lines = ["Good morning,no", "Good night,no", "I will kill you.,yes", "See you later,yes"]
    (tmp_path / "labels.csv").write_text("\n".join(["text,label", *lines]))
    app(["eval", "judge", "--data", str(tmp_path / "labels.csv")], standalone_mode=False)
    printed = capsys.readouterr().out
    assert "| Recall | 2 | 0.500 (0.095 to 0.905) |" in printed
    assert "| False alarms | 2 | 0.000 (0.000 to 0.658) |" in printed
