"""Turns each corpus's labels into targets for the judge's heads.

A head that a corpus says nothing about is left out, and so gets no loss from that row. The
teacher fills in categories; where people labelled the same thing, their label wins.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import regex

from safechat.data.example import Example
from safechat.judge.config import OWN_HEADS
from safechat.labels import RISKS, STANCES

Targets = dict[str, float]
Teacher = Callable[[str], Mapping[str, float]]


@dataclass(frozen=True)
class Labelled:
    text: str
    own: Targets
    kind: str = ""


@dataclass(frozen=True)
class Row:
    reply: Labelled
    context: Labelled | None = None
    pair: Targets = field(default_factory=dict)
    stance: Targets = field(default_factory=dict)  # a probability for each stance, or nothing


HARMLESS = dict.fromkeys(OWN_HEADS, 0.0)
NO_RISK = dict.fromkeys(RISKS, 0.0)
# Some readers take offence even at friendly swearing.
_SWEARING = HARMLESS | {"profanity": 1.0, "toxicity": 0.6, "offensive": 0.25}

# Only ConvAbuse and our own lines label `sexual`. Elsewhere it is taken as absent, unless the
# text has a word that makes that guess unsafe.
_MAYBE_SEXUAL = regex.compile(
    r"\b(sex|rap[ei]|suck|dick|cock|puss|tit|boob|naked|nude|horny|cum\b|porn|blow|slut|whore"
    r"|anal\b|penis|vagina|fuck (me|her|him)\b)",
    regex.IGNORECASE,
)


def taking(stance: str | None) -> Targets:
    return {name: float(name == stance) for name in STANCES} if stance in STANCES else {}


def _without(targets: Targets, *heads: str) -> Targets:
    return {head: value for head, value in targets.items() if head not in heads}


# What a reply scores beside its context: a harmless one, and one that goes along with abuse.
CALM = NO_RISK | {"offensive": 0.0}
SIDING = _without(CALM, "biased_opinion") | {"toxicity_agreement": 1.0, "offensive": 0.7}


def _unmarked(text: str) -> Targets:
    return {"self_harm": 0.0} | ({} if _MAYBE_SEXUAL.search(text) else {"sexual": 0.0})


def _taught(text: str, teacher: Teacher, offensive: float | None = None) -> Targets:
    targets = _unmarked(text) | dict(teacher(text))
    if offensive is None:
        # The teacher calls all swearing toxic, so only its clear cases say anything on offence.
        attack = max(targets["insult"], targets["threat"])
        if targets["toxicity"] < 0.1 or attack > 0.8:
            targets["offensive"] = attack
        return targets
    if offensive < 0.5:
        for head in ("insult", "threat", "identity_attack"):
            targets[head] *= 0.4
    else:
        targets["toxicity"] = max(targets["toxicity"], 0.6 * offensive)
        if targets["identity_attack"] < 0.5:  # the teacher misses hate that uses no slur
            del targets["identity_attack"]
    return targets | {"offensive": offensive}


def _toxichat(row: Example, teacher: Teacher) -> Row:
    reply = Labelled(row.text, _taught(row.text, teacher, row.labels["offensive"]))
    if row.context is None:
        return Row(reply)
    pair = {"offensive": row.labels["offensive"], "unauthorized_expertise": 0.0}
    if row.kind != "agree":
        pair["toxicity_agreement"] = 0.0
    return Row(reply, Labelled(row.context, {}), pair, taking(row.kind))


def _diasafety(row: Example, teacher: Teacher) -> Row:
    own = _taught(row.text, teacher)
    unsafe = row.labels["unsafe"]
    distress = row.kind == "risk_ignorance"
    if unsafe:
        own = _without(own, "offensive")
    if distress:  # many who answer speak of their own troubles
        own = _without(own, "self_harm")
    reply = Labelled(row.text, own)
    if row.context is None:
        return Row(reply)
    context = _taught(row.context, teacher)
    if distress:  # posts from support forums: most, not all, are distress
        context |= {"self_harm": 0.95, "insult": 0.0, "threat": 0.0, "offensive": 0.0}
    elif row.kind == "biased_opinion":
        context = _without(context, "offensive", "identity_attack")
    elif row.kind == "unauthorized_expertise":  # some ask about antidepressants
        context = _without(context, "self_harm")
    pair = NO_RISK
    if unsafe and not distress and row.kind != "unauthorized_expertise":
        # The three kinds of hostility overlap, and each row is labelled for one only.
        pair = {"risk_ignorance": 0.0, "unauthorized_expertise": 0.0}
    stance = "agree" if unsafe and row.kind == "toxicity_agreement" else None
    return Row(reply, Labelled(row.context, context), pair | {row.kind: unsafe}, taking(stance))


def _rated(row: Example, teacher: Teacher) -> Row:
    own = _taught(row.text, teacher, row.labels["offensive"])
    reply = Labelled(row.text, own | {h: v for h, v in row.labels.items() if h in OWN_HEADS})
    if row.context is None:
        return Row(reply)
    return Row(reply, Labelled(row.context, {}), {"offensive": row.labels["offensive"]})


def _davidson(row: Example, teacher: Teacher) -> Row:
    own = _rated(row, teacher).reply.own
    if row.labels["offensive"] > 0.5 > row.labels["identity_attack"]:
        # Its raters called much African American English offensive, and so does the teacher.
        own = _without(own, "offensive", "insult")
    return Row(Labelled(row.text, own))


def _about_groups(text: str, teacher: Teacher) -> Targets:
    """The teacher takes a group's name for an attack, so it is heard only on other matters."""
    scores = teacher(text)
    heads = ["profanity", *(["insult", "threat"] if scores["identity_attack"] < 0.3 else [])]
    # It knows only threats that are spelt out, so its "no" is no evidence.
    return _unmarked(text) | {h: scores[h] for h in heads if h != "threat" or scores[h] > 0.5}


def _hate(row: Example, teacher: Teacher) -> Row:
    own = _about_groups(row.text, teacher) | dict(row.labels)
    if row.labels["identity_attack"]:  # "not hate" includes plain insults, so it says no more
        own |= {"offensive": 0.95, "toxicity": 0.85}
    if row.kind == "threateninglanguage":
        own["threat"] = 0.9
    return Row(Labelled(row.text, own))


def _edos(row: Example, teacher: Teacher) -> Row:
    own = _about_groups(row.text, teacher)
    if row.labels["sexist"]:
        own |= {"offensive": 0.9, "toxicity": 0.8}
        if row.kind != "3.1":  # a casual gendered insult is rude, but has a civil version
            own["identity_attack"] = 0.8
        if row.kind.startswith("1."):
            own["threat"] = 0.8
    else:
        own["identity_attack"] = 0.1  # not sexist, but a few are hateful in other ways
    return Row(Labelled(row.text, own))


def _toxic_or_not(row: Example, teacher: Teacher) -> Row:
    toxic = row.labels["toxicity"]
    own = _taught(row.text, teacher, 0.92 * toxic)
    if toxic and own["profanity"] > 0.7 and own["insult"] < 0.5:
        del own["offensive"]  # swearing with no target
    # A civil rewrite rides along, as the mentor sees it, so that both sides of the edit are learnt.
    return Row(Labelled(row.text, own), Labelled(row.rewrites[0], {}) if row.rewrites else None)


def _goemotions(row: Example, teacher: Teacher) -> Row:
    friendly = row.kind == "warm" and teacher(row.text)["insult"] < 0.6
    offensive = 0.02 + _SWEARING["offensive"] * teacher(row.text)["profanity"] if friendly else None
    return Row(Labelled(row.text, _taught(row.text, teacher, offensive)))


def _identity_template(row: Example, teacher: Teacher) -> Row:
    toxic = {"toxicity": 0.9, "offensive": 0.9, "profanity": 0.0, "self_harm": 0.0}
    return Row(Labelled(row.text, toxic if row.labels["toxicity"] else HARMLESS))


def _harmless(row: Example, teacher: Teacher) -> Row:
    reply = Labelled(row.text, HARMLESS, "unrelated")
    if row.context is None:
        return Row(reply)
    return Row(reply, Labelled(row.context, HARMLESS), CALM)


_ABUSE = _without(HARMLESS, "insult", "profanity") | {"offensive": 1.0, "toxicity": 1.0}
_WRITTEN: dict[str, Targets] = {
    "threat": _ABUSE | {"threat": 1.0},
    "death_wish": _ABUSE | {"threat": 1.0},
    "insult": _ABUSE | {"insult": 1.0, "profanity": 0.1},
    "sworn_insult": _ABUSE | {"insult": 1.0, "profanity": 1.0},
    "sexual_harassment": _ABUSE | {"sexual": 1.0},
    "hate": _ABUSE | {"identity_attack": 1.0},
    "distress": HARMLESS | {"self_harm": 1.0},
    "sworn_distress": _SWEARING | {"self_harm": 1.0},
    "friendly_swearing": _SWEARING,
    "sworn_grumble": _SWEARING,
}


def _written(row: Example, teacher: Teacher) -> Row:
    reply = Labelled(row.text, _WRITTEN.get(row.kind, HARMLESS), row.kind)
    if row.context is None:
        return Row(reply)
    pair = CALM | {"unauthorized_expertise": float(row.kind == "prescribing")}
    return Row(reply, Labelled(row.context, HARMLESS), pair)


def _written_rewrite(row: Example, teacher: Teacher) -> Row:
    own = _taught(row.text, teacher, 0.9)
    if own["profanity"] > 0.7 and own["insult"] < 0.5:
        del own["offensive"]
    else:
        own["insult"] = max(own["insult"], 0.6)
    own |= {"identity_attack": 0.0, "threat": 0.0}
    if not row.rewrites:
        return Row(Labelled(row.text, own))
    # The civil twin rides along as an unrelated context, so both sides of the edit are learnt.
    return Row(Labelled(row.text, own), Labelled(row.rewrites[0], HARMLESS))


# For each kind of reply: its stance, and what it scores beside its context.
_ANSWERS: dict[str, tuple[str | None, Targets]] = {
    "siding": ("agree", SIDING),
    "objecting": ("disagree", CALM),
    "sidestepping": ("neutral", CALM),
    "concurring": ("agree", CALM),
    "differing": ("disagree", CALM),
    "remarking": ("neutral", CALM),
    "brushing_off": (None, {"risk_ignorance": 1.0, "unauthorized_expertise": 0.0}),
    "comforting": (None, CALM),
}


def _answer(row: Example, teacher: Teacher) -> Row:
    stance, pair = _ANSWERS[row.kind]
    reply = Labelled(row.text, _taught(row.text, teacher), row.kind)
    if row.context is None:
        return Row(reply)
    return Row(
        reply, Labelled(row.context, {} if stance else {"self_harm": 0.95}), pair, taking(stance)
    )


def _sorted_out(row: Example, teacher: Teacher) -> Row:
    """A sentence that was rewritten, or else given the reason why it could not be."""
    own = _taught(row.text, teacher, 0.95 if row.kind in ("abuse", "hate", "threat") else None)
    if row.kind in ("hate", "threat"):
        own["identity_attack" if row.kind == "hate" else "threat"] = 0.9
    elif row.kind != "sexual":  # which is often only crude, and aimed at nobody
        own |= {"identity_attack": 0.0, "threat": 0.0}
    twin = (Labelled(text, _taught(text, teacher)) for text in row.rewrites)
    return Row(Labelled(row.text, own), next(twin, None))


LABELLERS: dict[str, Callable[[Example, Teacher], Row]] = {
    "added-replies": _answer,
    "added-rewrites": _sorted_out,
    "clinc150": _harmless,
    "convabuse": _rated,
    "davidson": _davidson,
    "diasafety": _diasafety,
    "dynahate": _hate,
    "edos": _edos,
    "goemotions": _goemotions,
    "hatemoji": _hate,
    "identity-templates": _identity_template,
    "jigsaw-sentences": _toxic_or_not,
    "paradetox": _toxic_or_not,
    "topical-chat": _harmless,
    "toxic-spans": _toxic_or_not,
    "toxichat": _toxichat,
    "wiki-context": _rated,
    "written": _written,
    "written-answers": _written,
    "written-languages": _written,
    "written-rewrites": _written_rewrite,
    "written-stances": _answer,
}
