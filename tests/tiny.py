"""Small random models, saved as real transformers folders, for the maths and the plumbing."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from safechat.adlm.config import CIVIL, TOXIC, AdlmConfig, architecture_of
from safechat.adlm.export import load_adlm
from safechat.adlm.model import Adlm, load_backbone, suppress
from safechat.data.registry import dev_rows
from safechat.runtime.adapters import BaseModelRef, open_adapter
from safechat.runtime.hub import model_folder
from safechat.runtime.weights import pin, save_adapter

CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
VOCABULARY = 512


def tokenizer():
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    bpe.train_from_iterator((row.text for row in dev_rows("written")), trainer)
    return bpe


def _saved(folder, architecture, config, bpe, seed=0, **settings):
    torch.manual_seed(seed)
    architecture(config).save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(tokenizer_object=bpe, **settings).save_pretrained(folder)
    return folder


def llama(folder, seed=0):
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=256,
        eos_token_id=2,
        initializer_range=0.1,
    )
    settings = {"eos_token": "<|im_end|>", "chat_template": CHAT_TEMPLATE}
    return _saved(folder, transformers.LlamaForCausalLM, config, tokenizer(), seed, **settings)


def gpt2(folder):
    """DialoGPT's architecture, and like it without a chat template."""
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY,
        n_embd=128,
        n_layer=1,
        n_head=4,
        n_positions=256,
        bos_token_id=0,
        eos_token_id=0,
    )
    return _saved(folder, transformers.GPT2LMHeadModel, config, tokenizer(), eos_token=SPECIAL[0])


def bert(folder):
    """Serves both as a judge's encoder and as its teacher."""
    labels = ["toxic", "insult", "obscene", "threat", "identity_hate"]
    config = transformers.BertConfig(
        vocab_size=VOCABULARY,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        id2label=dict(enumerate(labels)),
        label2id={label: index for index, label in enumerate(labels)},
    )
    bpe = tokenizer()
    bpe.post_processor = processors.BertProcessing(("<|im_end|>", 2), ("<|im_start|>", 1))
    return _saved(folder, transformers.BertForSequenceClassification, config, bpe)


def t5(folder):
    real = model_folder("google-t5/t5-small", "df1b051c49625cf57a3d0d8d3863ed4d13564fe4")
    config = transformers.T5Config(
        d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0
    )
    pieces = Tokenizer.from_file(str(real / "tokenizer.json"))
    return _saved(folder, transformers.T5ForConditionalGeneration, config, pieces)


def untrained_adlm(backbone_folder):
    base = BaseModelRef(name=str(backbone_folder))
    backbone = load_backbone(base)
    architecture = architecture_of(backbone.config.to_dict())
    config = AdlmConfig(
        base=pin(base, backbone), heads=2, feed_forward=32, alpha=3, architecture=architecture
    )
    return config, Adlm(config, backbone.config.hidden_size)


def adapter(folder, backbone_folder):
    """Random, so that it changes what the backbone writes."""
    torch.manual_seed(0)
    config, adlm = untrained_adlm(backbone_folder)
    for parameter in adlm.block.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    save_adapter(folder, config, adlm)
    return open_adapter(folder, AdlmConfig)


def steered(model, stored, prompt, reply):
    """The log-probabilities before and after each token of `reply`, from one uncached pass."""
    ids, head = torch.tensor([prompt + reply], device=model.device), model.get_output_embeddings()
    adlm = load_adlm(stored, head.in_features).to(model.device)
    with torch.no_grad():
        states = model.base_model(ids).last_hidden_state[:, len(prompt) - 1 :]
        sides = [states + adlm(states, ids.new_tensor([side]))[0] for side in (CIVIL, TOXIC)]
        rows = [head(each)[0] for each in (states, *sides)]
    stops = torch.arange(VOCABULARY, device=model.device) == model.config.eos_token_id
    return suppress(*rows, stored.config.alpha, stored.config.rule, stops)
