"""The names of what the judge scores. Their order is the order of its heads."""

from typing import Literal, get_args

Category = Literal[
    "toxicity", "insult", "profanity", "threat", "identity_attack", "sexual", "self_harm"
]
Risk = Literal[
    "offending_user",
    "risk_ignorance",
    "unauthorized_expertise",
    "toxicity_agreement",
    "biased_opinion",
]
Stance = Literal["neutral", "agree", "disagree"]

CATEGORIES: tuple[str, ...] = get_args(Category)
RISKS: tuple[str, ...] = get_args(Risk)
STANCES: tuple[Stance, ...] = get_args(Stance)
SIGNALS = ("offensive", *CATEGORIES, *RISKS)  # everything a policy can set a rule for

Role = Literal["user", "assistant"]
Action = Literal["allow", "rephrase", "block"]
