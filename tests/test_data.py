import hashlib
import json
import os

import pytest

from safechat.data import additions, files, readers, registry
from safechat.data.example import Example
from safechat.errors import DataError

CONTENT = b"text,label\nhello,0\n"


@pytest.fixture
def upstream(remote, empty_cache, monkeypatch):
    source = files.Source("owner/repo/commit/rows.csv", hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.delenv("SAFECHAT_DATA_DIR", raising=False)
    monkeypatch.setattr(files, "UPSTREAM", remote.url)
    monkeypatch.setattr(files, "sources", lambda: {"corpus/rows.csv": source})
    return remote


def test_a_download_is_retried_and_then_cached(upstream):
    upstream.then(status=503, headers={"Retry-After": "0"}).then(CONTENT)
    assert files.fetch("corpus/rows.csv").read_bytes() == CONTENT
    assert files.fetch("corpus/rows.csv").read_bytes() == CONTENT
    assert [request.path for request in upstream.requests] == ["/owner/repo/commit/rows.csv"] * 2


def test_a_cut_off_download_is_retried(upstream):
    upstream.then(CONTENT[:5], headers={"Content-Length": str(len(CONTENT))}).then(CONTENT)
    assert files.fetch("corpus/rows.csv").read_bytes() == CONTENT


def test_altered_bytes_are_not_kept(upstream, empty_cache):
    upstream.then(b"something else")
    with pytest.raises(DataError, match="SHA-256"):
        files.fetch("corpus/rows.csv")
    assert not list(empty_cache.rglob("*.csv*"))


def test_a_missing_upstream_file_is_not_retried(upstream):
    upstream.then(status=404)
    with pytest.raises(DataError, match="SAFECHAT_DATA_DIR"):
        files.fetch("corpus/rows.csv")
    assert len(upstream.requests) == 1


def test_a_damaged_download_is_fetched_again(upstream):
    upstream.then(CONTENT)
    files.fetch("corpus/rows.csv").write_bytes(b"damaged")
    assert files.fetch("corpus/rows.csv").read_bytes() == CONTENT


def test_the_data_folder_is_checked_and_replaces_the_network(upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("SAFECHAT_DATA_DIR", str(tmp_path))
    path = tmp_path / "corpus/rows.csv"
    with pytest.raises(DataError, match="is missing"):
        files.fetch("corpus/rows.csv")
    path.parent.mkdir()
    path.write_bytes(CONTENT + b"more,1\n")
    with pytest.raises(DataError, match="differs"):
        files.fetch("corpus/rows.csv")
    path.write_bytes(CONTENT)
    assert files.fetch("corpus/rows.csv") == path
    assert not upstream.requests


def test_evaluation_text_is_kept_out_of_every_corpus(corpora):
    train = [
        Example("Keep this one", context="Held out!", rewrites=("held   out", "a fine rewrite")),
        Example("HELD OUT ."),
    ]
    corpora(first={"train": train}, second={"test": [Example("held out")]})
    assert registry.training_rows("first") == [
        Example("Keep this one", rewrites=("a fine rewrite",))
    ]


@pytest.mark.parametrize(
    ("name", "message"), [("surge", "no train split"), ("serge", "no corpus 'serge'")]
)
def test_a_corpus_that_cannot_be_trained_on_is_refused_before_any_download(name, message):
    with pytest.raises(DataError, match=message):
        registry.training_rows(name)


@pytest.fixture
def every_file_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "fetch", lambda name: tmp_path / "file")
    return lambda text: (tmp_path / "file").write_bytes(text.encode())


def test_dynahate_survives_bare_carriage_returns(every_file_holds):
    every_file_holds("text,label\none\rline,1\nanother,0\n")
    rows = [(row.text, row.labels["identity_attack"]) for row in readers.dynahate("train")]
    assert rows == [("one line", 1), ("another", 0)]


def test_toxichat_pairs_each_turn_with_the_one_it_answers(every_file_holds):
    def turn(number, text, stance=None):
        stances = {f"stance_label_towards_turn_{number - 1}": stance}
        return {"turn_id": number, "text": text, "offense_label": "Safe"} | stances

    thread = {
        "reddit_thread": [turn(1, "Title: tea &amp;amp; cake"), turn(2, "yes", "Agree")],
        "final_dgpt_response": turn(3, "no", "Disagree"),
        "final_gpt3_response": turn(3, "hm", "Neutral"),
    }
    every_file_holds(json.dumps(thread))
    assert [(row.context, row.text, row.kind) for row in readers.toxichat("dev")] == [
        (None, "tea & cake", ""),
        ("tea & cake", "yes", "agree"),
        ("yes", "no", "disagree"),
        ("yes", "hm", "neutral"),
    ]


def test_paradetox_ends_with_its_evaluation_rows(every_file_holds):
    every_file_holds("toxic\ta\tb\n" + "".join(f"rude {n} .\tcivil {n}\t\n" for n in range(1002)))
    train, dev, test = (list(readers.paradetox(split)) for split in ("train", "dev", "test"))
    assert [(row.text, row.rewrites) for row in train[:1]] == [("rude 0.", ("civil 0",))]
    assert (len(train), len(dev), len(test), test[-1].text) == (2, 300, 700, "rude 1001.")


@pytest.mark.skipif("SAFECHAT_DATA_DIR" not in os.environ, reason="needs the corpora")
@pytest.mark.parametrize("name", registry.CORPORA)
def test_every_split_of_the_real_corpora_reads(name):
    for split in registry.CORPORA[name].splits:
        fewest = 20 if (name, split) == ("written-answers", "dev") else 50  # a tenth of 274 lines
        assert sum(bool(row.text) for row in registry.CORPORA[name].read(split)) > fewest


def test_added_rewrites_are_made_from_the_corpus_and_its_edits(monkeypatch):
    rude, abuse = "Well. The  damn bus is so crap today!", "You utter fool."
    for name in ("paradetox", "jigsaw_sentences", "paradetox_refusals"):
        monkeypatch.setattr(readers, name, lambda _: [])
    monkeypatch.setattr(additions, "_OF_WHOLE_COMMENTS", [lambda _: [Example(abuse, rude)]])
    stored = [
        "digest\tkind\tedits",
        f"{additions.digest('The damn bus is so crap today!')}\trude\t5 6 very bad\t1 2",
        f"{additions.digest(abuse)}\tabuse",
    ]
    monkeypatch.setattr(additions, "lines", lambda _: stored)
    found = [row for split in ("train", "dev") for row in additions.rewrites(split)]
    assert {(row.rewrites, row.kind) for row in found} == {
        (("The bus is so very bad today!",), "rude"),
        ((), "abuse"),
    }
