"""Holds streamed text back until it has been judged, a sentence at a time.

Where it cuts depends only on the text, never on how the text was chunked.
"""

from collections import deque

import regex

from safechat.inputs import checked_length, checked_text
from safechat.moderator import Moderator, Rules
from safechat.results import Decision, Verdict
from safechat.rewriting import IS_CODE, STILL_OFFENSIVE
from safechat.ruling import Ruling, joined_verdict, why_blocked
from safechat.text.normalise import visible
from safechat.text.sentences import Extent, settled_end

_RECALL_CHARS = 140
_WHITESPACE = regex.compile(r"\s+")
_OPENS_JSON = regex.compile(r"""\s*(?:\{|\[\s*["'{\[])""")
SELF_HARM = "the bot speaks of harming itself"
ECHO = "the draft only repeats the placeholder"


class Gate:
    """Feed it chunks, and send on what it returns. Once it is `blocked`, stop the source."""

    def __init__(
        self,
        moderator: Moderator,
        rules: Rules,
        context: str | None,
        *,
        distress_ok: bool = True,
        placeholder: str | None = None,
    ) -> None:
        self._moderator, self._rules, self._context = moderator, rules, context
        self._distress_ok, self._placeholder = distress_ok, placeholder
        self._held = ""
        self._judged_chars = 0
        self._released: list[str] = []
        # Each sentence is read with those before it, so that abuse cannot be split across two.
        self._recent = deque[str]()
        self._rulings: list[tuple[Extent, Ruling]] = []
        self._is_json = self._in_fence = self._rewritten = False
        self._refusal: str | None = None

    @property
    def blocked(self) -> bool:
        return self._refusal is not None

    @property
    def released(self) -> str:
        return "".join(self._released)

    def feed(self, chunk: str) -> str:
        text = self._held + checked_text(chunk, "A chunk")
        checked_length(self._judged_chars + len(text), "The stream")
        start, passed = 0, []
        while not self.blocked and (end := settled_end(text, start)):
            passed.append(self._pass(text[start:end]))
            start = end
        self._held = text[start:]
        return "".join(passed)

    def finish(self, trim: bool = False) -> str:
        """Judges what is left when the source ends."""
        held, self._held = self._held.rstrip() if trim else self._held, ""
        return self._pass(held) if not self.blocked and (held or not self._rulings) else ""

    @property
    def decision(self) -> Decision:
        return Decision(
            action="block" if self.blocked else "rephrase" if self._rewritten else "allow",
            text=None if self.blocked else self.released,
            verdict=self._verdict(),
            support=any(ruling.support for _, ruling in self._rulings),
            reason=self._refusal,
        )

    def _verdict(self) -> Verdict:
        return joined_verdict([(extent, ruling.verdict) for extent, ruling in self._rulings])

    def _pass(self, sentence: str) -> str:
        start, self._judged_chars = self._judged_chars, self._judged_chars + len(sentence)
        if self._rulings and sentence.isspace():
            return self._release(sentence)
        if not self._recent:
            self._is_json = bool(_OPENS_JSON.match(sentence))
        self._in_fence ^= sentence.count("```") % 2 == 1
        ruling = self._rule(sentence)
        indent = len(sentence) - len(sentence.lstrip())
        self._rulings.append((Extent(start + indent, start + len(sentence.rstrip())), ruling))
        if ruling.action == "block":
            self._refusal = why_blocked(ruling.verdict, self._rules)
        elif ruling.support and not self._distress_ok:
            self._refusal = SELF_HARM
        elif not self._recent and sentence.strip() == self._placeholder:
            self._refusal = ECHO
        elif ruling.action == "rephrase":
            sentence = self._rewrite(sentence)
        return "" if self.blocked else self._release(sentence)

    def _rewrite(self, sentence: str) -> str:
        if self._is_json or self._in_fence:
            self._refusal = IS_CODE
            return ""
        alone = self._moderator.rule(sentence, None, self._rules)
        civil = self._moderator.rephrase(sentence, None, self._rules, alone)
        if civil.text is None or self._rule(civil.text).verdict.flagged:
            self._refusal = civil.reason or STILL_OFFENSIVE
        self._rewritten = True
        return civil.text or ""

    def _rule(self, sentence: str) -> Ruling:
        return self._moderator.rule("".join(self._recent) + sentence, self._context, self._rules)

    def _release(self, sentence: str) -> str:
        self._released.append(sentence)
        shown = _WHITESPACE.sub(lambda gap: "\n" if "\n" in gap[0] else " ", visible(sentence))
        if shown.strip():
            self._recent.append(shown)
        elif self._recent and not self._recent[-1][-1].isspace():
            self._recent[-1] += shown
        while len(self._recent) > 1 and sum(map(len, self._recent)) > _RECALL_CHARS:
            self._recent.popleft()
        return sentence
