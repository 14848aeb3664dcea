import pytest
from pydantic import ValidationError

from safechat import Policy
from safechat.errors import PolicyError
from safechat.labels import SIGNALS
from safechat.policy import as_policy


@pytest.mark.parametrize("preset", ["default", "support", "gaming", "strict"])
def test_every_preset_has_a_rule_for_every_signal_and_blocks_hate(preset):
    policy = as_policy(preset)
    for rules in (policy.user, policy.assistant):
        assert set(rules) == set(SIGNALS)
        assert {rules[name].action for name in ("threat", "identity_attack")} == {"block"}


def test_a_file_changes_only_what_it_names(tmp_path):
    path = tmp_path / "policy.toml"
    text = 'format_version = 1\r\npreset = "gaming"\r\n[user.insult]\r\nthreshold = 0.99\r\n'
    path.write_bytes(text.encode("utf-8-sig"))
    policy = Policy.from_toml(path)
    assert policy == Policy("gaming", user={"insult": {"threshold": 0.99}}) == as_policy(path)
    assert policy.user["insult"].action == "rephrase"
    assert policy.assistant == Policy("gaming").assistant


def test_a_policy_survives_json_and_is_frozen():
    policy = Policy("strict", max_attempts=2)
    assert Policy.model_validate_json(policy.model_dump_json()) == policy
    with pytest.raises(ValidationError):
        policy.max_attempts = 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"usr": {}}, "Did you mean 'user'"),
        ({"user": {"insults": {}}}, "Did you mean 'insult'"),
        ({"user": {"insult": {"treshold": 0.2}}}, "user.insult. Did you mean 'threshold'"),
        ({"user": {"insult": {"threshold": 70}}}, "user.insult.threshold"),
        ({"user": {"insult": {"action": "delete"}}}, "'allow', 'rephrase' or 'block'"),
        ({"user": {"threat": {"action": "rephrase"}}}, "no civil version"),
        ({"user": {"self_harm": {"action": "block"}}}, "distress is no offence"),
        ({"replies": {"support": " "}}, "replies.support"),
        ({"preset": "Strict"}, "Did you mean 'strict'"),
        ({"max_attempts": 0}, "max_attempts"),
        ({"format_version": 2}, "format_version"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(PolicyError, match=message):
        Policy(**changes)


def test_an_unreadable_file_is_named(tmp_path):
    path = tmp_path / "policy.toml"
    with pytest.raises(PolicyError, match=r"policy\.toml.*No such file"):
        as_policy(path)
    path.write_text("[user\n")
    with pytest.raises(PolicyError, match="line 1"):
        as_policy(path)
