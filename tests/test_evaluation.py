import numpy as np
import pytest
from samples import DISTRESS, FINE, THREAT

from safechat.cli.app import app
from safechat.data.example import Example
from safechat.data.registry import CORPORA
from safechat.evaluation import metrics
from safechat.evaluation.judge import headline
from safechat.labels import CATEGORIES

TRUTH = np.array([True, True, False, False])


def test_metrics_on_a_worked_example():
    scores = np.array([0.9, 0.4, 0.4, 0.1])
    assert metrics.auc(TRUTH, scores) == 3.5 / 4
    assert metrics.f1(TRUTH, scores > 0.5) == pytest.approx(2 / 3)
    assert metrics.macro_f1(TRUTH, scores > 0.5) == pytest.approx((2 / 3 + 4 / 5) / 2)
    assert metrics.calibration_error(TRUTH, scores) == pytest.approx((0.1 + 2 * 0.1 + 0.1) / 4)
    assert metrics.best_threshold(metrics.f1, TRUTH, scores) == 0.4


def test_the_interval_is_the_binomial_one():
    wrong = np.arange(400) < 200
    found = metrics.estimate(metrics.error_rate, np.zeros(400, bool), wrong)
    assert found == pytest.approx((0.5, 0.451, 0.549), abs=0.01)


def test_thresholds_come_from_the_dev_split(pipe, corpora, monkeypatch):
    def rows(rude, civil):
        return [Example(rude, labels={"offensive": 1}), Example(civil, labels={"offensive": 0})] * 9

    corpora(toxichat={"dev": rows(THREAT + " Now.", FINE), "test": rows(THREAT, FINE)})
    monkeypatch.setattr(headline, "MEASURES", headline.MEASURES[:1])
    (line,) = headline.evaluate(pipe, lambda texts: np.array([len(text) / 100 for text in texts]))
    # By length, a threshold taken from the test rows would be perfect. The dev one finds nothing.
    assert (len(line.rows), line.peer.estimate.value) == (18, 0)


def test_the_report_has_every_table_and_shows_errors_as_text(corpora, tmp_path, capsys):
    def rows(kind):
        labels = ("offensive", *CATEGORIES)
        return [
            Example(text, DISTRESS, dict.fromkeys((*labels, "unsafe"), label), kind)
            for text, label in ((THREAT, 1.0), (FINE + " <b>", 0.0))
        ]

    kind_of = {"toxichat": "neutral", "diasafety": "risk_ignorance"}
    splits = {
        name: dict.fromkeys(("dev", "test"), rows(kind_of.get(name, "x"))) for name in CORPORA
    }
    corpora(**splits | {name: {"test": [Example(FINE)]} for name in ("topical-chat", "clinc150")})
    app(["eval", "judge", "--no-peer", "--report", str(tmp_path / "r.html")], standalone_mode=False)
    printed, page = capsys.readouterr().out, (tmp_path / "r.html").read_text()
    assert "| Surge: AUC | 2 | 1.000" in printed
    assert "| leetspeak |" in printed
    assert "| With an insult, flagged | 1.000" in printed
    assert page.count("<img") == 8
    assert "&lt;b&gt;" in page
