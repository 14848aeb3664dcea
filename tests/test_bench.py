"""That the benchmark measures what it says. No time is asserted."""

from contextlib import asynccontextmanager
from itertools import islice

import pytest
from processes import safechat

from safechat import split_sentences
from safechat.evaluation.speed import features, interfaces, timing
from safechat.reports.page import Table
from safechat_discord import bench as discord
from safechat_server import bench as http


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(features, "BATCHES", {timing.THREE_WORDS: 2})
    monkeypatch.setattr(timing, "HISTORY_TURNS", 2)
    monkeypatch.setattr(timing, "_ENOUGH_RUNS", 1)


@pytest.mark.parametrize(
    ("interface", "outcomes"),
    [
        (interfaces.python, {"check": "allow", "rephrase": "rephrase", "stream": "allow"}),
        (http.features, {"/v1/rephrase": "rephrase", "/v1/hooks/bench": "allow"}),
        (discord.features, {"observe": "allow", "replace": "replaced", "chat": "answered"}),
    ],
    ids=["python", "http", "discord"],
)
def test_every_feature_runs_and_does_its_work(brief, interface, outcomes):
    rows = list(features.table("it", interface).rows)
    assert {row[0]: row[-1] for row in rows}.items() >= outcomes.items()


def test_no_sentence_is_timed_twice_and_sizes_are_as_stated():
    sent = []

    @asynccontextmanager
    async def recording(pipe):
        async def run(messages, history):
            sent.append((messages, history))
            return "seen"

        yield [features.Feature("record", run, takes_batches=True, longest=4_000)]

    assert [row[1] for row in features.table("it", recording).rows] == [
        "3 words",
        "4,000 characters",
    ]
    texts = [text for messages, history in sent for text in (*messages, *history)]
    whole = [s for text in texts for at in split_sentences(text) if (s := at.of(text))[-2:] == ")."]
    assert len(set(whole)) == len(whole) > 1000
    assert {len(history) for _, history in sent} == {0, 200}
    assert all(len(m) == 4_000 or len(m.split()) == 3 for messages, _ in sent for m in messages)


def test_each_row_is_printed_as_it_is_measured_and_filled_out():
    def rows():
        yield ["check"]
        pytest.fail("the next row was asked for too early")

    lines = Table(["Feature", "ms"], rows(), "Speed").lines()
    assert list(islice(lines, 4)) == [
        "\n### Speed\n",
        "| Feature | ms |",
        "| --- | --- |",
        "| check |  |",
    ]


def test_an_unknown_part_is_named():
    result = safechat("bench", "pyton")
    assert result.returncode == 2
    assert "No part 'pyton'. Choose from: footprint, python, cli" in result.stderr
