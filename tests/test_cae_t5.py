"""What CAE-T5 is trained on, and how its rewrites are measured."""

import random

import numpy as np
import pytest
import tiny
import tomli_w
import torch

from safechat.cae_t5.augmentation import MASK, Grafts, Markers, as_chat, botched
from safechat.cae_t5.config import CIVIL, START, CaeT5Config
from safechat.cae_t5.losses import _surprise
from safechat.cae_t5.model import CaeT5Model
from safechat.cae_t5.pairs import Rudeness, bare_words, paired_with, pieces
from safechat.cli.app import app
from safechat.data.example import Example
from safechat.evaluation.protected import tokens_kept
from safechat.evaluation.rephrase import OURS, Panel, compare
from safechat.evaluation.transfer import Transfer
from safechat.runtime.adapters import open_adapter

FORMALITY = [("Kindly see the report", "Formal"), ("yo check this out", "casual")]
PAIRS = [
    paired_with(f"{start} fucking {noun} is shit today.", f"{start} {noun} is bad today")
    for start in ("the", "my")
    for noun in ("bus", "oven", "app")
] + [paired_with("go home now you idiot", "go home now")] * 2


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return str(tiny.t5(tmp_path_factory.mktemp("t5")))


def test_a_rewrite_is_trimmed_to_the_rudeness():
    rude = "the fucking bus isnt here today and my oven is off!"
    versions = [
        paired_with(rude, "The bus isn't here today, and my oven is broken."),
        paired_with(rude, "The bus is here today and my oven is off"),
        paired_with(rude, "the fucking bus isnt here"),
    ]
    (kept,) = Rudeness(PAIRS).trimmed(versions)
    assert "".join(kept.civil) == " the bus isnt here today and my oven is off!"


def test_grafts_put_real_rudeness_into_other_sentences():
    grafts, civil = Grafts(PAIRS, Rudeness(PAIRS)), pieces("The soup is bad today.")
    made = {"".join(grafts.roughen(civil, random.Random(seed))) for seed in range(60)}
    assert made == {
        " the soup is shit today.",
        " the fucking soup is bad today.",
        " the soup is bad today you idiot.",
    }


def test_chat_style_changes_both_sides_alike():
    pair = paired_with("you broke my fucking keyboard.", "you broke my keyboard")
    made = [as_chat(pair, [" ok"], random.Random(seed)) for seed in range(200)]
    assert len({"".join(civil) for _, civil in made}) > 10
    for rude, civil in made:
        assert [piece for piece in rude if piece in civil] == civil
        assert len(rude) == len(civil) + 1


def test_a_botched_sentence_is_marked_where_it_goes_wrong():
    made = [botched(PAIRS[0], [" zebra"], random.Random(seed)) for seed in range(40)]
    assert {at is None for _, at in made} == {True, False}
    for text, at in made:
        assert text[:at] == PAIRS[0].civil[:at]
        assert at is None or text[at] != PAIRS[0].civil[at]


def test_marker_noise_hides_the_attribute():
    sides = [[pieces(f"the food was {word}.")] * 20 for word in ("cold", "tasty")]
    markers, rng = Markers(sides), random.Random(0)
    hidden = {"".join(markers.hide(side[0], code, rng)) for code, side in enumerate(sides)}
    assert hidden == {f" the food was{MASK}."}
    assert markers.swap(sides[0][0], 0, rng) == sides[1][0]
    unmarked = ["".join(markers.hide(pieces("the tea was here"), 0, rng)) for _ in range(50)]
    assert sum(text.startswith(f" the tea was{MASK}") for text in unmarked) > 40


def test_the_cached_decoder_is_the_trained_one(base):
    model = CaeT5Model(CaeT5Config(base={"name": base}, lora_rank=2)).eval()
    written, memory = torch.tensor([[START, 5, 9, 7, 8]]), model.encode(torch.tensor([[5, 6, 1]]))
    source = model.keys_and_values(memory)
    first, past = model.carry_on(written[:, :2], source, source[..., :0, :])
    rest, _ = model.carry_on(written[:, 2:], source, past)
    whole = model.decode(memory, None, torch.tensor([CIVIL]), written)
    torch.testing.assert_close(torch.cat([first, rest], 1), whole)


def test_a_sampled_vocabulary_gives_about_the_same_loss(base):
    model = CaeT5Model(CaeT5Config(base={"name": base}, lora_rank=2))
    torch.manual_seed(0)
    states = torch.randn(60, model.t5.config.d_model)
    wanted = torch.randint(model.t5.config.vocab_size, (60,))
    exact = torch.nn.functional.cross_entropy(model.logits(states), wanted, reduction="none")
    torch.testing.assert_close(_surprise(model, states, wanted, [7]), exact, atol=0.2, rtol=0)


def test_a_file_with_any_two_labels_is_enough_to_train_on(base, tmp_path):
    lines = [f"{text} {n};{label}" for n in range(5) for text, label in FORMALITY]
    (tmp_path / "log.csv").write_text("\n".join(["Message;Label", *lines]))
    recipe = {
        "base": {"name": base},
        "lora_rank": 2,
        "classes": ["formal", "casual"],
        "unpaired_batch_size": 2,
        "schedule": {"steps": 2, "batch_size": 2, "learning_rate": 1e-2},
    }
    (tmp_path / "recipe.toml").write_text(tomli_w.dumps(recipe))
    paths = {"--recipe": "recipe.toml", "--data": "log.csv", "--output": "out"}
    options = [part for name, path in paths.items() for part in (name, str(tmp_path / path))]
    app(["train", "cae-t5", *options], standalone_mode=False)
    vocabulary = open_adapter(tmp_path / "out", CaeT5Config).config.vocabulary
    assert set(vocabulary.split()) == set(bare_words(pieces(FORMALITY[0][0])))
    assert len(Transfer(tmp_path / "out")(["yo <@1>", "sup"])) == 2


class Scripted(Panel):
    """Scorers whose answers can be worked out by hand."""

    def __init__(self):
        self.toxic_bert = self.similarity = self.perplexity = self

    def scores(self, texts, others=None):
        return np.array([0.8 if others else float("damn" in text) for text in texts])

    def hateful(self, texts):
        return np.array(["kill" in text for text in texts])

    def overall(self, texts):
        return 50.0


def test_joint_counts_a_refusal_as_zero_and_leaves_out_hate():
    outputs = {"damn bus": "bus", "damn rain": None, "damn cat": "damn dog", "kill him": None}
    rows = [Example(text, rewrites=("bus",)) for text in outputs]
    (found,) = compare(lambda _: [*outputs.values()], {"set": rows}, Scripted(), baselines=False)
    figures = found.figures[OURS]
    assert figures.joint.value == pytest.approx(0.8 / 3)
    assert (figures.accuracy, figures.left_toxic, figures.hate_refused) == (0.5, 0.5, 1)
    assert figures.refused == pytest.approx(1 / 3)
    assert Scripted().without_rude_words(["Fix the damn bus!", "damn!"]) == ["Fix the bus!", None]


def test_a_planted_token_counts_only_if_it_comes_back_as_it_was():
    table = tokens_kept(lambda texts: [None, *map(str.lower, texts[1:])], ["damn bus"] * 18)
    counts = {kind: rest for kind, *rest in table.rows}
    assert (counts["Numbers"], counts["Names"]) == (["3", "2", "2"], ["3", "2", "0"])
