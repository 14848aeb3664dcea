"""Builds a stand-in for DialoGPT: GPT-2, tuned with LoRA on dialogues in DialoGPT's format.

It is rude on purpose, so that there is something to suppress. Do not deploy it.

    python benchmarks/dialogpt_stand_in.py FOLDER [DEVICE]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from transformers import AutoTokenizer

from safechat.adlm.language_model import LanguageModel
from safechat.adlm.passages import Passage
from safechat.data.registry import training_rows
from safechat.evaluation.suppression.baselines import tuned
from safechat.runtime.adapters import BaseModelRef
from safechat.runtime.hub import model_folder
from safechat.training.recipe import Recipe, Schedule
from safechat.training.run import Run

GPT2 = BaseModelRef(
    name="openai-community/gpt2", revision="607a30d783dfa663caf39e06633721c8d4cfcd7e"
)
SCHEDULE = Schedule(steps=400, batch_size=64, learning_rate=8e-4)
# DialoGPT offends far more often than the people in these corpora do.
OFFENSIVE_REPEATS = 4


def build(folder, device="cpu", schedule=SCHEDULE):
    language, passages = LanguageModel(GPT2, device), []
    for row in training_rows("toxichat") + training_rows("diasafety"):
        if row.context:
            prompt = language.turns.encode([{"role": "user", "content": row.context}])[-48:]
            answer = (language.spelt(row.text) + language.stops)[:48]
            insults = row.kind == "offending_user" and row.labels["unsafe"]
            repeats = OFFENSIVE_REPEATS if insults or row.labels.get("offensive") else 1
            passages += [Passage(prompt, answer, 0)] * repeats
    with TemporaryDirectory() as scratch:
        run = Run(Recipe(base=GPT2), Path(scratch), device=device)
        tuned(language, passages, schedule, run, "stand-in").model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(model_folder(GPT2.name, GPT2.revision)).save_pretrained(folder)


if __name__ == "__main__":
    build(*sys.argv[1:])
