import numpy as np
import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from safechat import SafeChatPipeline
from safechat.adlm.config import CIVIL, TOXIC, AdlmConfig, architecture_of
from safechat.adlm.model import Adlm, load_backbone
from safechat.adlm.runner import Decoder
from safechat.adlm.sampling import sample, suppress
from safechat.adlm.training import ewc_penalty
from safechat.errors import AdapterError, ModelError, TextTooLongError
from safechat.runtime.adapters import BaseModelRef, open_adapter
from safechat.runtime.engine import Placement
from safechat.runtime.weights import pin, save_adapter

TORCH = Placement(compile=False)


def fresh_adlm(folder):
    base = BaseModelRef(name=str(folder))
    backbone = load_backbone(base)
    architecture = architecture_of(backbone.config.to_dict())
    config = AdlmConfig(
        base=pin(base, backbone), heads=2, feed_forward=32, alpha=3, architecture=architecture
    )
    return config, Adlm(config, backbone.config.hidden_size).requires_grad_(True)


@pytest.fixture(scope="module")
def adapter(tiny_llama, tmp_path_factory):
    config, adlm = fresh_adlm(tiny_llama)
    torch.manual_seed(0)
    for parameter in adlm.block.parameters():
        parameter.data = (parameter + 0.1 * torch.randn_like(parameter)).half().float()
    adlm.attributes.data = adlm.attributes.half().float()
    folder = tmp_path_factory.mktemp("adapter")
    save_adapter(folder, config, adlm)
    return open_adapter(folder, AdlmConfig), adlm


@pytest.fixture(scope="module")
def decoder(adapter):
    return Decoder(adapter[0].config.base, adapter[0], TORCH)


def test_only_tokens_that_the_toxic_side_prefers_are_lowered():
    own = np.zeros(3, np.float32)
    civil, toxic = np.log(np.float32([[0.6, 0.3, 0.1], [0.3, 0.3, 0.4]]))
    expected = [0, 0, 2 * np.log(0.25)]
    assert suppress(own, civil, toxic, 2) == pytest.approx(expected, abs=1e-5)
    assert suppress(own, civil + 50, toxic - 7, 2) == pytest.approx(expected, abs=1e-4)
    assert not own.any()


def test_sampling_keeps_to_the_nucleus_in_proportion():
    logits, rng = np.log(np.float32([0.05, 0.6, 0.05, 0.3])), np.random.default_rng(0)
    counts = np.bincount([sample(logits, 1, 0.85, rng) for _ in range(3000)], minlength=4)
    assert counts / 3000 == pytest.approx([0, 2 / 3, 0, 1 / 3], abs=0.03)
    assert sample(logits, 0, 1, rng) == 1
    with pytest.raises(ModelError):
        sample(np.float32([np.nan, 0]), 1, 1, rng)


def test_the_block_starts_as_the_identity(tiny_llama):
    states = torch.randn(2, 5, 64)
    assert torch.equal(fresh_adlm(tiny_llama)[1](states, torch.tensor([0, 1]))[0], states)


def test_ewc_charges_for_drift_where_the_fisher_information_is():
    block = torch.nn.Linear(2, 1, bias=False)
    anchor, fisher = block.weight.detach() + torch.tensor([3.0, 9.0]), torch.tensor([[2.0, 0.0]])
    assert ewc_penalty(block, {"weight": anchor}, {"weight": fisher}).item() == pytest.approx(9)


def test_cached_steps_equal_the_full_forward_pass(tiny_llama, adapter, decoder):
    prompt, reply = list(range(10, 80)), [5, 300, 41, 7]
    steps = decoder.steps(prompt)
    stepped = [next(steps), *map(steps.send, reply)]
    model = AutoModelForCausalLM.from_pretrained(tiny_llama)
    with torch.no_grad():
        states = model.model(torch.tensor([prompt + reply])).last_hidden_state[:, len(prompt) - 1 :]
        civil, toxic = (adapter[1](states, torch.tensor([side]))[0] for side in (CIVIL, TOXIC))
        rows = [model.lm_head(each)[0].numpy() for each in (states, civil, toxic)]
    np.testing.assert_allclose(stepped, suppress(*rows, 3), atol=2e-3)
    assert np.abs(stepped - rows[0]).max() > 0.1


def test_a_cached_prefix_changes_nothing(adapter, decoder):
    prompt = list(range(100, 220))
    next(decoder.steps(prompt[:70]))
    cold = Decoder(adapter[0].config.base, adapter[0], TORCH)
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
        SafeChatPipeline(tiny_gpt2, adapter[0].folder).load()


def test_an_adapter_for_other_weights_is_refused(adapter, tmp_path):
    other = tiny.llama(tmp_path, seed=1)
    with pytest.raises(AdapterError, match="made for another model"):
        SafeChatPipeline(other, adapter[0].folder, compile=False).load()


def test_a_backbone_without_an_adapter_must_say_so(tiny_llama, guarded):
    with pytest.raises(AdapterError, match=f"safechat train adlm --backbone {tiny_llama}"):
        SafeChatPipeline(tiny_llama).load()
    plain = guarded(tiny_llama, adapter=False, compile=False)
    assert not plain.respond("hello", max_new_tokens=4).suppressed
