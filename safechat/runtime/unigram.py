"""Encodes with a large Unigram vocabulary, to the same ids as the tokenizers library.

That library builds a trie first, which for 250,000 pieces takes half the time to a first verdict
and three quarters of the memory. A dict is enough. Normalising and splitting stay the library's.
"""

import json
from functools import lru_cache
from math import inf
from pathlib import Path

from pydantic_core import from_json
from tokenizers import Tokenizer

from safechat.runtime.tokens import TOKENIZER_FILE

PIECES_FILE = "pieces.json"

_LARGE = 100_000  # pieces
_UNKNOWN_PENALTY = 10.0  # SentencePiece's


def write_pieces(folder: Path) -> None:
    """Adds the file that `Unigram` reads, if it can stand for the folder's tokenizer."""
    stored = from_json((folder / TOKENIZER_FILE).read_bytes())
    model = stored["model"]
    if not (
        model["type"] == "Unigram"
        and len(model["vocab"]) >= _LARGE
        and model["unk_id"] is not None
        and not model.get("byte_fallback")
        and stored["normalizer"]
        and stored["pre_tokenizer"]
        and all(token["special"] for token in stored["added_tokens"])
    ):
        return
    pieces, scores = zip(*model["vocab"], strict=True)
    empty = {"added_tokens": [], "model": model | {"vocab": [["?", 0]], "unk_id": 0}}
    (folder / PIECES_FILE).write_text(
        json.dumps(
            {
                "pieces": pieces,
                "scores": scores,
                "longest": max(map(len, pieces)),
                "unknown": [model["unk_id"], min(scores) - _UNKNOWN_PENALTY],
                "frame": json.dumps(stored | empty),
            },
            ensure_ascii=False,
        ),
        "utf-8",
    )


class Unigram:
    def __init__(self, folder: Path) -> None:
        stored = from_json((folder / PIECES_FILE).read_bytes(), cache_strings=False)
        self._scores: list[float] = stored["scores"]
        self._ids = dict(zip(stored["pieces"], range(len(self._scores)), strict=True))
        self._longest: int = stored["longest"]
        self._unknown, self._unknown_score = stored["unknown"]
        frame = Tokenizer.from_str(stored["frame"])  # the tokenizer, less its vocabulary
        frame.no_padding()
        self._normalise = frame.normalizer.normalize_str
        self._split = frame.pre_tokenizer.pre_tokenize_str
        framed = frame.encode("?")
        inside = [at for at, special in enumerate(framed.special_tokens_mask) if not special]
        self._before, self._after = framed.ids[: inside[0]], framed.ids[inside[-1] + 1 :]
        self._word = lru_cache(16_384)(self._likeliest)

    def ids(self, text: str) -> list[int]:
        ids: list[int] = [*self._before]
        for word, _ in self._split(self._normalise(text)):
            ids += self._word(word)
        return [*ids, *self._after]

    def _likeliest(self, word: str) -> list[int]:
        """Viterbi's search. `best[end]` is the score of `word[:end]`, and its last piece."""
        best = [(0.0, 0, 0), *[(-inf, 0, 0)] * len(word)]
        for start in range(len(word)):
            for end in range(start + 1, min(start + self._longest, len(word)) + 1):
                if (piece := self._ids.get(word[start:end])) is not None:
                    score = best[start][0] + self._scores[piece]
                elif end == start + 1:
                    piece, score = self._unknown, best[start][0] + self._unknown_score
                else:
                    continue
                if score > best[end][0]:
                    best[end] = score, start, piece
        ids: list[int] = []
        end = len(word)
        while end:
            _, end, piece = best[end]
            if piece != self._unknown or ids[-1:] != [piece]:  # a run of unknowns is one
                ids.append(piece)
        return ids[::-1]
