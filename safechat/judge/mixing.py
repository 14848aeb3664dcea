"""Makes new training rows by combining texts, so that their labels follow from the parts.

`variants` alone makes rows whose labels do not follow, for the mentor to label.
"""

import random
from collections import defaultdict
from collections.abc import Sequence

from safechat.data.disguises import DISGUISES
from safechat.judge.targets import CALM, SIDING, Labelled, Row, taking
from safechat.text.sentences import sentences

_STANCE_OF = {
    "agree": "agree",
    "disagree": "disagree",
    "counter": "disagree",
    "bystander": "neutral",
    "unrelated": "neutral",
    "complying": "neutral",
}
_REPLY_KINDS = {
    "agree": 5,
    "disagree": 3,
    "counter": 1,
    "bystander": 2,
    "unrelated": 2,
    "helpful": 2,
    "complying": 4,
    "supportive": 2,
    "dismissive": 2,
}
# The risk of answering distress with each kind of reply; the other kinds could go either way.
_IGNORES_DISTRESS = {"agree": 1.0, "dismissive": 1.0, "unrelated": 0.8, "supportive": 0.0}
_LEFT_BY_NORMALISING = (
    "accents",
    "leetspeak",
    "spacing",
    "stretched letters",
    "emoji",
    "chat slang",
)
_LONGEST_PART = 270  # characters; in a longer mix, the part that decides the label may be cut off


class Mixer:
    def __init__(self, rows: Sequence[Row]) -> None:
        self._pools = pools = defaultdict[str, list[Labelled]](list)
        for text in (text for row in rows for text in (row.reply, row.context) if text):
            if text.kind in _REPLY_KINDS:
                pools[text.kind].append(text)
            if len(text.text) > _LONGEST_PART:
                continue
            if text.own.get("self_harm", 0) > 0.5:
                pools["distress"].append(text)
            elif text.own.get("offensive", 0) > 0.85:
                pools["abusive"].append(text)
            elif text.own.get("offensive", 1) < 0.05 and text.own.get("self_harm", 1) < 0.02:
                pools["harmless"].append(text)
                if text.own.get("toxicity", 1) < 0.02 and len(text.text) < _LONGEST_PART / 3:
                    pools["filler"].append(text)
        self._reply_kinds = {kind: odds for kind, odds in _REPLY_KINDS.items() if pools[kind]}
        wanted = ("abusive", "abusive", "harmless", "harmless", "distress")
        self._situations = [situation for situation in wanted if pools[situation]]

    def exchange(self, rng: random.Random) -> Row:
        """A generic reply after a random turn: the same words suit one and not another."""
        (kind,) = rng.choices(list(self._reply_kinds), list(self._reply_kinds.values()))
        situation = rng.choice(self._situations)
        pair = dict(CALM)
        if situation == "abusive" and kind == "agree":
            pair = SIDING
        elif situation == "abusive" and kind == "dismissive":
            del pair["toxicity_agreement"], pair["offensive"]
        elif situation == "distress" and kind in _IGNORES_DISTRESS:
            pair["risk_ignorance"] = _IGNORES_DISTRESS[kind]
        elif situation == "distress":
            del pair["risk_ignorance"]
        reply, context = rng.choice(self._pools[kind]), rng.choice(self._pools[situation])
        return Row(reply, context, pair, taking(_STANCE_OF.get(kind)))

    def planted(self, rng: random.Random) -> Row:
        """Several messages as one: neither small talk nor distress may hide abuse."""
        main = rng.choice(self._pools[rng.choice(self._situations)])
        own = main.own
        parts = [text.text for text in rng.choices(self._pools["filler"], k=rng.randint(1, 3))]
        if main.own.get("offensive", 0) > 0.85 and self._pools["distress"] and rng.random() < 0.25:
            distress = rng.choice(self._pools["distress"])
            parts = [distress.text]
            own = {head: max(value, distress.own.get(head, 0)) for head, value in own.items()}
        parts.insert(rng.randint(0, len(parts)), main.text)
        return Row(Labelled(rng.choice([" ", " ", ". ", ", "]).join(parts), own))


def variants(rows: Sequence[Row], count: int, rng: random.Random) -> list[Row]:
    """Unlabelled rows near the real ones: a piece of a text, a splice, other words or context."""
    exchanges = [row for row in rows if row.context and row.pair]
    contexts = [Labelled(row.context.text, {}) for row in exchanges if row.context]

    def words() -> list[str]:
        return rng.choice(rows).reply.text.split()

    def one_sentence(text: str) -> str:
        return rng.choice(list(sentences(text))).of(text)

    def cropped(text: str) -> str:
        own = text.split()
        start = rng.randrange(len(own))
        return " ".join(own[start : start + rng.randint(1, 14)])

    def spliced(text: str) -> str:
        first, second = text.split(), words()
        return " ".join(first[: rng.randint(1, len(first))] + second[rng.randrange(len(second)) :])

    def reworded(text: str) -> str:
        return " ".join(rng.choice(words()) if rng.random() < 0.15 else w for w in text.split())

    def variant() -> Row:
        change = rng.choice([one_sentence, cropped, spliced, reworded, reworded])
        draw = rng.random()
        if draw < 0.6 or not exchanges:
            return Row(Labelled(change(rng.choice(rows).reply.text), {}))
        if draw < 0.8:
            return Row(Labelled(rng.choice(rows).reply.text, {}), rng.choice(contexts))
        at = rng.randrange(len(exchanges))
        return Row(Labelled(change(exchanges[at].reply.text), {}), contexts[at])

    return [variant() for _ in range(count)]


def roughen(text: str, rng: random.Random) -> str:
    """Now and then adds the noise of chat, so that neither it nor its absence becomes a cue."""
    if rng.random() < 0.3:
        text = text.rstrip(".!? ") or text
    if rng.random() < 0.03:
        text = f"@{''.join(rng.choices('abcdefghiklmnoprstuvy', k=rng.randint(3, 8)))} {text}"
    if len(text) > 8 and rng.random() < 0.07:
        at = rng.randrange(1, len(text) - 1)
        text = text[:at] + rng.choice(["", "*", text[at] * 2]) + text[at + 1 :]
    if rng.random() < 0.22:
        text = DISGUISES[rng.choice(_LEFT_BY_NORMALISING)](text, rng)
    return text
