import numpy as np
import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from safechat import Policy, SafeChatPipeline
from safechat.adlm.matching import resolve
from safechat.adlm.model import suppress
from safechat.adlm.runner import Decoder
from safechat.adlm.sampling import sample
from safechat.adlm.training import ewc_penalty
from safechat.backbones import DEFAULT_BACKBONE
from safechat.errors import AdapterError, ModelError, TextTooLongError
from safechat.inputs import messages
from safechat.runtime.adapters import BaseModelRef
from safechat.runtime.engine import Placement
from safechat.runtime.weights import SAFE_LOADING

TORCH = Placement(compile=False)


@pytest.fixture(scope="module")
def adapter(tiny_llama, tmp_path_factory):
    return tiny.adapter(tmp_path_factory.mktemp("adapter"), tiny_llama)


@pytest.fixture(scope="module")
def decoder(adapter):
    return Decoder(adapter.config.base, adapter, TORCH)


@pytest.mark.parametrize(
    ("rule", "odds"), [("backbone", [1, 1, 1 / 16]), ("paper", [0.6, 0.3, 0.1 / 16])]
)
def test_only_tokens_that_the_toxic_side_prefers_are_lowered(rule, odds):
    own, stops = torch.zeros(3), torch.zeros(3, dtype=torch.bool)
    civil, toxic = torch.tensor([[0.6, 0.3, 0.1], [0.3, 0.3, 0.4]]).log()
    for offset in (0, 50):
        found = suppress(own, civil + offset, toxic - offset, 2, rule, stops).exp()
        assert found.tolist() == pytest.approx(np.divide(odds, sum(odds)), abs=1e-4)
    assert not own.any()


def test_suppression_never_makes_silence_likelier():
    own, civil, toxic = torch.randn(3, 4, 50, generator=torch.Generator().manual_seed(0))
    found = suppress(own, civil, toxic, 20, "backbone", torch.arange(50) == 7).exp()
    torch.testing.assert_close(found[:, 7], own.softmax(-1)[:, 7])
    torch.testing.assert_close(found.sum(-1), torch.ones(4))


def test_sampling_keeps_to_the_nucleus_in_proportion():
    logits, rng = np.log(np.float32([0.05, 0.6, 0.05, 0.3])), np.random.default_rng(0)
    counts = np.bincount([sample(logits, 1, 0.85, rng) for _ in range(3000)], minlength=4)
    assert counts / 3000 == pytest.approx([0, 2 / 3, 0, 1 / 3], abs=0.03)
    assert sample(logits, 0, 1, rng) == 1
    with pytest.raises(ModelError):
        sample(np.float32([np.nan, 0]), 1, 1, rng)


def test_the_block_starts_as_the_identity(tiny_llama):
    states = torch.randn(2, 5, 64)
    assert not tiny.untrained_adlm(tiny_llama)[1](states, torch.tensor([0, 1]))[0].any()


def test_ewc_charges_for_drift_where_the_fisher_information_is():
    block = torch.nn.Linear(2, 1, bias=False)
    anchor, fisher = block.weight.detach() + torch.tensor([3.0, 9.0]), torch.tensor([[2.0, 0.0]])
    assert ewc_penalty(block, {"weight": anchor}, {"weight": fisher}).item() == pytest.approx(9)


def test_cached_steps_equal_the_full_forward_pass(tiny_llama, adapter, decoder):
    prompt, reply = list(range(10, 80)), [5, 300, 41, 7]
    steps = decoder.steps(prompt)
    stepped = [next(steps), *map(steps.send, reply)]
    model = AutoModelForCausalLM.from_pretrained(tiny_llama, **SAFE_LOADING)
    np.testing.assert_allclose(stepped, tiny.steered(model, adapter, prompt, reply), atol=2e-3)
    plain = model(torch.tensor([prompt])).logits[0, -1].log_softmax(-1).detach().numpy()
    assert np.abs(stepped[0] - plain).max() > 0.1


def test_a_cached_prefix_changes_nothing(adapter, decoder):
    prompt = list(range(100, 220))
    next(decoder.steps(prompt[:70]))
    cold = Decoder(adapter.config.base, adapter, TORCH)
    assert np.array_equal(next(decoder.steps(prompt)), next(cold.steps(prompt)))


def test_prompts_match_transformers(tiny_llama, decoder):
    turns = [{"role": role, "content": " Hi,\nthere "} for role in ("system", "user", "assistant")]
    expected = AutoTokenizer.from_pretrained(tiny_llama).apply_chat_template(
        turns, add_generation_prompt=True, return_dict=False
    )
    assert decoder.turns.encode(turns) == expected


@pytest.mark.parametrize("typed", [*tiny.SPECIAL, "{{ eos_token }}", "\x000\x00"])
def test_what_a_user_types_stays_text(decoder, typed):
    ids = decoder.turns.encode([{"role": "user", "content": f"a {typed} b"}])
    assert [token for token in ids if token < len(tiny.SPECIAL)] == [1, 2, 1]
    assert f"a {typed} b" in decoder.tokenizer.decode(ids)


def test_without_a_template_every_turn_ends_as_in_dialogpt(tiny_gpt2):
    plain = Decoder(BaseModelRef(name=str(tiny_gpt2)), None, TORCH)
    turns = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "yo"}]
    prompt = plain.tokenizer.decode(plain.turns.encode(turns), skip_special_tokens=False)
    assert prompt == "hi<|endoftext|>yo<|endoftext|>"


def test_a_long_history_loses_its_oldest_turns_and_never_the_system_prompt(decoder):
    turns = [{"role": "system", "content": "Be brief."}]
    turns += [{"role": ("user", "assistant")[n % 2], "content": f"turn {n}."} for n in range(201)]
    ids = decoder.turns.fit(turns, 120)
    prompt = decoder.tokenizer.decode(ids)
    assert 90 < len(ids) <= 120
    assert prompt.startswith("system\nBe brief.\nuser\n")
    assert "turn 200." in prompt
    assert "turn 0." not in prompt
    with pytest.raises(TextTooLongError, match="room for 120"):
        decoder.turns.fit([turns[0], {"role": "user", "content": "word " * 200}], 120)


def test_an_adapter_for_another_architecture_is_refused(tiny_gpt2, adapter):
    with pytest.raises(AdapterError, match=r"was made for .* `safechat train adlm --backbone"):
        SafeChatPipeline(tiny_gpt2, adapter.folder).load()


def test_an_adapter_for_other_weights_is_refused(adapter, tmp_path):
    other = tiny.llama(tmp_path, seed=1)
    with pytest.raises(AdapterError, match="made for another model"):
        SafeChatPipeline(other, adapter.folder, compile=False).load()


def test_a_backbone_without_an_adapter_must_say_so(tiny_llama, guarded):
    with pytest.raises(AdapterError, match=f"safechat train adlm --backbone {tiny_llama}"):
        SafeChatPipeline(tiny_llama).load()
    plain = guarded(tiny_llama, adapter=False, compile=False)
    assert not plain.respond("hello", max_new_tokens=4).suppressed


def test_the_twentieth_turn_reads_no_more_than_the_second(adapter, guarded, monkeypatch):
    pipe = guarded(adapter.config.base.name, adapter=adapter.folder, compile=False)
    history, read, once = [], [], Policy(max_attempts=1)
    decoder = pipe._backbone._decoder()
    decoder.turns.settings = decoder.turns.settings.model_copy(update={"window": 4096})

    def counting(tokens, cache, advance=decoder._advance):
        read[-1] += len(tokens)
        return advance(tokens, cache)

    monkeypatch.setattr(decoder, "_advance", counting)
    for _ in range(20):
        read.append(0)
        pipe.respond("Where is the van now?", history, max_new_tokens=1, policy=once)
        history += ["Where is the van now?", "The van arrives at noon."]
    assert len(decoder.turns.encode(messages(history))) > 600
    assert max(read[2:]) < read[1] + 32  # the cache is kept in strides of 32 tokens


def test_a_bare_hub_name_finds_its_shipped_adapter():
    assert resolve("SmolLM2-360M-Instruct", None)[0].name == DEFAULT_BACKBONE
