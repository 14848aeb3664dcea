"""Small random models, saved as real transformers folders, for the maths and the plumbing."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from safechat.data.registry import dev_rows
from safechat.runtime.hub import model_folder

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
