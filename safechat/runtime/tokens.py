"""Loads a tokenizer without transformers, set up so that users' text stays text."""

from pathlib import Path

from tokenizers import Tokenizer

TOKENIZER_FILE = "tokenizer.json"


def load_tokenizer(folder: Path) -> Tokenizer:
    return plain_tokenizer(Tokenizer.from_file(str(folder / TOKENIZER_FILE)))


def plain_tokenizer(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.no_padding()
    tokenizer.no_truncation()
    # Some models leave their control tokens, such as <tool_call>, unmarked.
    added = tokenizer.get_added_tokens_decoder().values()
    tokenizer.add_special_tokens([t.content for t in added if not t.special and "<" in t.content])
    # "<|im_start|>" typed by a user is spelt out, not obeyed.
    tokenizer.encode_special_tokens = True
    return tokenizer
