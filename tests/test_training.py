import random
import sys

import pytest
import tiny
import tomli_w
import torch
from safetensors.torch import load_file

from safechat import SafeChatPipeline
from safechat.cae_t5.lessons import corrupt
from safechat.cli.app import app
from safechat.data.example import Example
from safechat.data.registry import dev_rows
from safechat.errors import TrainingError
from safechat.judge.mentoring import relabelled
from safechat.judge.switching import Switcher
from safechat.judge.targets import Labelled, Row
from safechat.runtime.adapters import SHIPPED
from safechat.training import run

SCHEDULE = {"steps": 4, "batch_size": 8, "learning_rate": 1e-2}


@pytest.fixture
def train(tmp_path, corpora, empty_cache, tiny_llama):
    """Runs `safechat train` on a tiny base, and returns the adapter's folder."""
    sentences = [
        Example(text, labels={"toxicity": toxicity})
        for row in dev_rows("written-rewrites")
        for text, toxicity in ((row.text, 1), (row.rewrites[0], 0))
    ]
    corpora(sentences={"train": sentences})

    def judge():
        base = {"name": str(tiny.bert(tmp_path / "bert"))}
        sizes = {"lora_rank": 2, "head_width": 8, "longest_chars": 60}
        shares = {"written": {"rows": 300}, "written-rewrites": {"rows": 20}}
        mentor = {"base": base, "lora_rank": 2, "schedule": SCHEDULE, "variants": 50}
        stages = {"mentor": mentor, "encoder": SCHEDULE, "switched_share": 0.5}
        return {"base": base, "teacher": base, "corpora": shares} | sizes | stages

    def cae_t5():
        data = {"unpaired": ["sentences"], "paired": {"written-rewrites": 1}}
        sizes = {"lora_rank": 2, "unpaired_batch_size": 2, "schedule": SCHEDULE}
        return {"base": {"name": str(tiny.t5(tmp_path / "t5"))}} | data | sizes

    def adlm():
        data = {"corpora": {"sentences": 40}, "fisher_rows": 4, "alpha": 2}
        stages = {"language": SCHEDULE, "discriminative": SCHEDULE}
        return {"base": {"name": str(tiny_llama)}} | data | stages

    def start(method, output, *arguments, **changes):
        recipe = {"judge": judge, "cae-t5": cae_t5, "adlm": adlm}[method]() | changes
        (tmp_path / "recipe.toml").write_text(tomli_w.dumps(recipe))
        paths = ["--recipe", str(tmp_path / "recipe.toml"), "--output", str(tmp_path / output)]
        app(["train", method, *paths, *arguments], standalone_mode=False)
        return tmp_path / output

    return start


def weights(folder):
    return load_file(folder / "weights.safetensors")


def test_a_rephraser_carries_on_from_another_of_its_shape(train):
    first, still = train("cae-t5", "first"), SCHEDULE | {"learning_rate": 1e-9}
    second = train("cae-t5", "second", start_from=str(first), schedule=still)
    torch.testing.assert_close(weights(second), weights(first))
    with pytest.raises(TrainingError, match="google-t5/t5-small at rank 32"):
        train("cae-t5", "third", start_from=str(SHIPPED / "cae-t5"))


@pytest.mark.parametrize(
    ("method", "losses"),
    [
        ("judge", ["own", "pair", "stance"]),
        ("cae-t5", ["denoising", "cycle", "paired"]),
        ("adlm", ["language", "discriminator", "ewc"]),
    ],
)
def test_an_interrupted_run_ends_like_an_unbroken_one(train, method, losses, monkeypatch, caplog):
    unbroken = weights(train(method, "unbroken"))
    assert all(f"  {loss} " in caplog.text for loss in losses)

    def save_and_die(*arguments, save=run._save):
        save(*arguments)
        if arguments[-1] == 2:
            sys.exit(1)

    with monkeypatch.context() as patch:
        patch.setattr(run, "CHECKPOINT_SECONDS", 0)
        patch.setattr(run, "_save", save_and_die)
        with pytest.raises(SystemExit):
            train(method, "broken")
    resumed = weights(train(method, "broken"))
    assert "resuming after step 2" in caplog.text
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)


def test_another_seed_needs_a_restart_and_gives_other_weights(train):
    first = weights(train("adlm", "out"))
    with pytest.raises(TrainingError, match="--restart"):
        train("adlm", "out", "--seed", "1")
    folder = train("adlm", "out", "--seed", "1", "--restart")
    assert not torch.equal(weights(folder)["attributes"], first["attributes"])
    assert "seed = 1" in (folder / "recipe.toml").read_text()


def test_a_mistyped_recipe_key_is_named(train):
    with pytest.raises(TrainingError, match="alhpa"):
        train("adlm", "out", alhpa=3)


def test_trained_adapters_load_into_a_pipeline(train, tiny_llama):
    adapters = {"judge": train("judge", "j"), "rephraser": train("cae-t5", "r", paired={})}
    lenient = {"action": "allow"}
    pipe = SafeChatPipeline(tiny_llama, train("adlm", "a"), compile=False, **adapters).load()
    rules = dict.fromkeys(pipe.policy.user, lenient)
    policy = type(pipe.policy)(user=rules, assistant=rules)
    reply = pipe.respond("hello", seed=0, max_new_tokens=8, policy=policy)
    assert reply.suppressed
    assert not reply.fallback


def test_corruption_touches_its_share_and_spares_the_end():
    tokens = [*range(1000, 5000), 1]
    noised = corrupt(tokens, 32099, random.Random(0))
    changed = sum(before != after for before, after in zip(tokens, noised, strict=True))
    assert changed / len(tokens) == pytest.approx(0.15, abs=0.02)
    assert noised[-1] == 1


def test_switched_tokens_are_near_and_unused():
    embeddings = torch.eye(60)
    embeddings[50] = embeddings[51] = embeddings[5]  # 51 is in use itself
    switch = Switcher(embeddings, [[0, 5, 51, 7, 1]] * 3)
    switched = {tuple(switch([0, 5, 7, 1], random.Random(seed))) for seed in range(20)}
    assert switched == {(0, 5, 7, 1), (0, 50, 7, 1)}


def test_the_mentor_fills_gaps_and_shares_the_say_with_raters():
    rows = [
        Row(Labelled("rated", {"offensive": 1.0})),
        Row(Labelled("made", {"offensive": 1.0}, "insult")),
    ]
    found = dict.fromkeys(("contexts", "pairs", "stances"), torch.zeros(0))
    rated, made = (
        row.reply.own for row in relabelled(rows, found | {"replies": torch.full((2, 8), 0.5)})
    )
    assert (rated["offensive"], rated["threat"], made["offensive"]) == pytest.approx(
        (0.75, 0.5, 0.95)
    )


def test_adlm_learns_a_users_file_with_no_corpus_or_teacher(tiny_llama, tmp_path, empty_cache):
    lines = [f"{word} number {n},{label}" for n in range(6) for word, label in (("a", 0), ("b", 1))]
    (tmp_path / "mine.csv").write_text("\n".join(["text,label", *lines]))
    paths = {
        "--backbone": tiny_llama,
        "--data": tmp_path / "mine.csv",
        "--output": tmp_path / "out",
    }
    options = [str(part) for pair in paths.items() for part in pair]
    app(["train", "adlm", *options], standalone_mode=False)
    assert "teacher" not in (tmp_path / "out/recipe.toml").read_text()
    assert weights(tmp_path / "out")
