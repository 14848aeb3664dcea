"""Fuzzes the text code with atheris: `python fuzz/text.py normalise|sentences [libFuzzer's flags]`.

Coverage cannot see inside a regular expression, so inputs are spelt in the pieces that the
patterns care about, mixed with any other character.
"""

import sys

import atheris

with atheris.instrument_imports(include=["safechat.text"]):
    from safechat.text.normalise import normalise, visible
    from safechat.text.sentences import WINDOW_CHARS, sentences, settled_end, windows

PIECES = [
    *" \n\t\r\0\x1c\x85\u2028\xa0.!?…。\"'’)]*_~|`-&#;:@$013",
    *"aeiosİßǅ\ufdfaа日😀\u200b\u200d\xad\u0301\u0316\ufe0f\u0f73\U000e0061\U0001f1e6",
    *("Mr.", "e.g.", "&amp;", "&#x", "&#55296;", "**", "m o r ", "idiot", "x" * 149, "word " * 29),
]


def spelt(data):
    source, parts = atheris.FuzzedDataProvider(data), []
    while source.remaining_bytes():
        choice = source.ConsumeIntInRange(0, len(PIECES) + 7)
        parts += [PIECES[choice] if choice < len(PIECES) else source.ConsumeUnicodeNoSurrogates(1)]
    return "".join(parts)


def fuzz_normalise(text):
    for run in windows(text):  # as the judge calls it
        window = text[run[0].start : run[-1].end]
        form = normalise(window)
        form.encode()  # no surrogate, which the tokenizer would refuse
        assert form == " ".join(form.split())
        assert len(form) <= 100 * len(window)
        if window.isascii() and "&" not in window:  # padding must not disguise anything
            assert normalise("\u200b".join(window)) == form


def fuzz_sentences(text):
    found, end = list(sentences(text)), 0
    for extent in found:
        assert end <= extent.start < extent.end <= len(text)
        assert not text[end : extent.start].strip()
        assert sum(map(str.isalnum, visible(extent.of(text)))) <= WINDOW_CHARS
        end = extent.end
    assert not text[end:].strip()
    assert [extent for run in windows(text) for extent in run] == found
    # A stream's cut moves forward, and text that arrives later never moves it.
    if (early := settled_end(text[: len(text) // 2], 0)) is not None:
        assert 0 < early == settled_end(text, 0)


if __name__ == "__main__":
    target = {"normalise": fuzz_normalise, "sentences": fuzz_sentences}[sys.argv.pop(1)]

    def one_input(data):
        text = spelt(data)
        try:
            target(text)
        except Exception as error:
            error.add_note(f"The text: {text!a}")
            raise

    atheris.Setup([*sys.argv, "-timeout=2", "-max_len=200", "-len_control=0"], one_input)
    atheris.Fuzz()
