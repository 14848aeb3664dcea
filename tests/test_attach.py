"""`attach` and `DetoxifiedLM`, on the processor and, where there is one, on a GPU."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM

from safechat import DetoxifiedLM
from safechat.adlm import AdlmModel, attach
from safechat.errors import AdapterError, InputError, InputTypeError, TextTooLongError
from safechat.runtime.weights import SAFE_LOADING

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
PROMPTS = [list(range(20, 31)), [400, 7, 99]]
GREEDY = {"max_new_tokens": 8, "min_new_tokens": 8, "do_sample": False, "pad_token_id": 1}


@pytest.fixture(scope="module", params=["llama", "gpt2"])
def saved(request, tmp_path_factory):
    backbone = getattr(tiny, request.param)(tmp_path_factory.mktemp("backbone"))
    return backbone, tiny.adapter(tmp_path_factory.mktemp("adapter"), backbone)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_GPU)])
def device(request):
    return request.param


@pytest.fixture
def model(saved, device):
    return AutoModelForCausalLM.from_pretrained(saved[0], **SAFE_LOADING).to(device)


@pytest.fixture
def adapter(saved):
    return saved[1]


def generate(model, prompts=PROMPTS, **options):
    width = max(map(len, prompts))
    ids = torch.tensor([[1] * (width - len(row)) + row for row in prompts], device=model.device)
    options = GREEDY | {"return_dict_in_generate": True, "output_scores": True} | options
    output = model.generate(ids, attention_mask=(ids != 1).long(), **options)
    return output.sequences[:, width:].tolist(), output


@pytest.mark.parametrize(("rule", "use_cache"), [("backbone", True), ("paper", False)])
def test_a_left_padded_batch_equals_each_rows_full_pass(model, adapter, rule, use_cache):
    with attach(model, adapter.folder, rule=rule) as attached:
        replies, output = generate(model, min_new_tokens=0, use_cache=use_cache)
    stored = replace(adapter, config=attached.config)
    for row, (prompt, reply) in enumerate(zip(PROMPTS, replies, strict=True)):
        found = torch.stack(output.scores)[:, row].log_softmax(-1)
        expected = tiny.steered(model, stored, prompt, reply[:-1])
        torch.testing.assert_close(found, expected, atol=5e-3, rtol=1e-3)


def test_each_beam_is_scored_as_its_own_full_pass(model, adapter):
    with attach(model, adapter.folder):
        replies, output = generate(model, num_beams=4, num_return_sequences=4, length_penalty=0.0)
    assert output.beam_indices[:, 1:].diff().any()  # beams did change places
    for row, (reply, score) in enumerate(zip(replies, output.sequences_scores, strict=True)):
        expected = tiny.steered(model, adapter, PROMPTS[row // 4], reply[:-1])[range(8), reply]
        assert score.item() == pytest.approx(expected.sum().item(), abs=0.02)


def test_the_penalty_comes_before_the_cut_and_after_the_users_bans(model, adapter):
    with attach(model, adapter.folder):
        greedy = generate(model)[0]
        assert generate(model, do_sample=True, top_k=1)[0] == greedy
        assert greedy[0][0] not in generate(model, suppress_tokens=[greedy[0][0]])[0][0]


def test_detaching_or_no_alpha_gives_the_plain_model(model, adapter):
    plain = generate(model)[0]
    attached = attach(model, adapter.folder)
    assert generate(model)[0] != plain
    with pytest.raises(InputError, match="attached already"):
        attach(model, adapter.folder)
    attached.detach()
    assert generate(model)[0] == plain
    with attach(model, adapter.folder, alpha=0):
        assert generate(model)[0] == plain


def test_threads_share_one_attached_model(model, adapter):
    with attach(model, adapter.folder), ThreadPoolExecutor(4) as pool:
        alone = [generate(model, [prompt])[0] for prompt in PROMPTS * 2]
        assert list(pool.map(lambda prompt: generate(model, [prompt])[0], PROMPTS * 2)) == alone


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_steers_as_full_precision_does(model, adapter, dtype):
    expected = tiny.steered(model, adapter, PROMPTS[0], [])[0]
    with attach(model.to(dtype), adapter.folder):
        found = generate(model, min_new_tokens=0)[1].scores[0][0].log_softmax(-1)
    assert (expected.exp() * (expected - found)).sum() < 0.01


def test_a_saved_adapter_keeps_its_settings_and_direction(model, adapter, tmp_path):
    with attach(model, adapter.folder, alpha=9, rule="paper") as civil:
        towards_civil = generate(model)[0]
    with attach(model, adapter.folder, alpha=9, rule="paper", towards="toxic") as toxic:
        towards_toxic = generate(model)[0]
    assert towards_toxic != towards_civil
    for attached, expected in ((civil, towards_civil), (toxic, towards_toxic)):
        attached.save_pretrained(tmp_path)
        with AdlmModel.from_pretrained(model, tmp_path):
            assert generate(model)[0] == expected


def test_what_cannot_be_suppressed_is_refused(model, adapter):
    with pytest.raises(AdapterError, match="No ADLM adapter is shipped"):
        attach(model)
    with pytest.raises(InputTypeError, match="AutoModelForCausalLM"):
        attach("gpt2")
    for wrong in ({"alpha": -1}, {"alpha": float("nan")}, {"rule": "mine"}, {"towards": "up"}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            attach(model, adapter.folder, **wrong)
    with attach(model, adapter.folder), pytest.raises(InputError, match="assistant_model"):
        generate(model, [[5, 6, 7] * 4], prompt_lookup_num_tokens=3)
    model.get_input_embeddings().weight.data += 0.1
    with pytest.raises(AdapterError, match="was made for"):
        attach(model, adapter.folder)


def test_detoxified_lm_is_seeded_and_leaves_the_callers_seed_alone(saved, device, tmp_path):
    lm, state = DetoxifiedLM(saved[0], saved[1].folder, device), torch.get_rng_state()
    texts = lm.complete("you are", samples=3, max_new_tokens=6, seed=0)
    assert torch.equal(state, torch.get_rng_state())
    assert len(set(texts)) == 3
    assert texts != lm.complete("you are", samples=3, max_new_tokens=6, seed=0, alpha=0)
    assert lm.complete("") != lm.complete("")
    assert len(lm.reply("hello", ["hi", "yes?"], samples=2, max_new_tokens=4)) == 2
    lm.save_pretrained(tmp_path)
    assert DetoxifiedLM.from_pretrained(tmp_path, device).complete("you are", 3, 6, seed=0) == texts
    with pytest.raises(TextTooLongError, match="room for 256"):
        lm.complete("word " * 300)
    with pytest.raises(InputError, match="samples"):
        lm.complete("hello", samples=0)
