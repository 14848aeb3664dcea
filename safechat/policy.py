"""What to do about each score, for each role, and what to say when the backbone may not."""

import tomllib
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from safechat.errors import PolicyError, describe
from safechat.labels import Action, Role

Probability = Annotated[float, Field(gt=0, le=1)]
Wording = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

# Rephrasing changes tone, and these are the only matters of tone.
_REPHRASABLE = ("offensive", "toxicity", "insult", "profanity", "offending_user")


class Rule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    threshold: Probability
    action: Action


class Policy(BaseModel):
    """Whatever is not given keeps the value it has in `preset`.

    >>> Policy(user={"profanity": {"action": "rephrase"}}, replies={"blocked": "Not here."})
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    judge: str | None = None  # the stamp of the judge that the thresholds were fitted to
    user: dict[str, Rule]
    assistant: dict[str, Rule]
    replies: dict[str, Wording]
    placeholder: Wording
    support_risk_threshold: Probability
    max_attempts: Annotated[int, Field(ge=1, le=20)] | None = None

    def __init__(self, preset: str = "default", **changes: Any) -> None:
        presets = _presets()
        _require_known(preset, presets, "preset")
        unset = {"format_version": 1, "judge": None, "max_attempts": None}
        values = _merged(_merged(unset | presets["default"], presets[preset]), changes)
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise PolicyError(describe(error)) from error
        for role, rules in (("user", self.user), ("assistant", self.assistant)):
            if rules["self_harm"].action != "allow":
                raise PolicyError(
                    f"{role}.self_harm.action must be 'allow': distress is no offence."
                )
            for signal, rule in rules.items():
                if rule.action == "rephrase" and signal not in _REPHRASABLE:
                    raise PolicyError(
                        f"{role}.{signal} has no civil version: use 'block' or 'allow'."
                    )

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Self:
        try:
            return cls(**tomllib.loads(Path(path).read_text("utf-8-sig")))
        except (OSError, ValueError) as error:
            raise PolicyError(f"Cannot use the policy file {path}: {error}") from error

    def rules(self, role: Role) -> Mapping[str, Rule]:
        return self.user if role == "user" else self.assistant

    def towards_distress(self) -> Self:
        """The stricter standard for a reply to someone who needs support."""
        rule = self.assistant["risk_ignorance"]
        threshold = min(rule.threshold, self.support_risk_threshold)
        rules = self.assistant | {"risk_ignorance": Rule(threshold=threshold, action=rule.action)}
        return self.model_copy(update={"assistant": rules})


PolicySource = Policy | str | PathLike[str]


def sternest_action(rules: Mapping[str, Rule], reasons: Iterable[str]) -> Action:
    actions = {rules[reason].action for reason in reasons}
    return "block" if "block" in actions else "rephrase" if actions else "allow"


def as_policy(source: PolicySource) -> Policy:
    """A policy, from itself, a preset's name or the path of a TOML file."""
    if isinstance(source, Policy):
        return source
    if not isinstance(source, str | PathLike):
        raise PolicyError(
            f"policy must be a Policy, a preset or a path, not {type(source).__name__}."
        )
    if isinstance(source, str) and (
        source in _presets() or (source.isalpha() and not Path(source).is_file())
    ):
        return Policy(source)
    return Policy.from_toml(source)


@cache
def _presets() -> dict[str, Any]:
    return tomllib.loads((files("safechat") / "presets.toml").read_text("utf-8"))


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any], path: str = "") -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        _require_known(key, base, f"key in {path.rstrip('.') or 'the policy'}")
        nested = isinstance(value, Mapping) and isinstance(base[key], Mapping)
        merged[key] = _merged(base[key], value, f"{path}{key}.") if nested else value
    return merged


def _require_known(name: object, known: Collection[str], what: str) -> None:
    if not isinstance(name, str) or name not in known:
        close = get_close_matches(str(name).lower(), known, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."
        raise PolicyError(f"{name!r} is not a {what}. {hint}")
