import json
from datetime import UTC, datetime, timedelta

import pytest
from programs import free_port, installed, running
from samples import CIVIL, FINE, RUDE, THREAT
from standardwebhooks import Webhook

from safechat_server.config import ConfigError, read_config

INBOUND, OUTBOUND = (f"whsec_{letter * 32}" for letter in "ab")
NOW = {"Retry-After": "0"}


def signed(payload, delivery="m1", secret=INBOUND, age=0):
    body, when = json.dumps(payload), datetime.now(UTC) - timedelta(minutes=age)
    headers = {
        "webhook-id": delivery,
        "webhook-timestamp": str(int(when.timestamp())),
        "webhook-signature": Webhook(secret).sign(delivery, when, body),
    }
    return {"content": body, "headers": headers}


@pytest.fixture
def relay(remote, monkeypatch):
    for name, value in {"IN": INBOUND, "OUT": OUTBOUND, "TO": f"{remote.url}/secret-path"}.items():
        monkeypatch.setenv(name, value)
    names = {"verify_secret_env": "IN", "sign_secret_env": "OUT", "target_env": "TO"}
    return {"h": {"paths": ["$.text"]} | names}


def test_all_but_the_text_is_untouched(serve):
    client = serve(hooks={"h": {"paths": ["$.posts[*].body"]}})
    rest = '"id": 12345678901234567890123, "price": 1.10, "note": "you idiot é"'
    clean = f'{{ "posts":[{{"body":"{FINE}"}}],\n{rest} }}'
    assert client.post("/v1/hooks/h", content=clean).text == clean
    response = client.post("/v1/hooks/h", content=f'{{"posts": [{{"body": "{RUDE}"}}], {rest}}}')
    assert response.text == f'{{"posts": [{{"body": "{CIVIL}"}}], {rest}}}'
    assert response.headers["X-SafeChat-Action"] == "rephrase"


@pytest.mark.parametrize(
    "body",
    [
        '{"txt": "hi"}',
        '{"text": null}',
        '{"text": {"inner": "hi"}}',
        f'{{"text": "{THREAT}", "text": "hi"}}',
        '"{\\"text\\": \\"hi\\"}"',
        '{"text": "hi", "n": NaN}',
        "text=hi",
        "[" * 5000,
    ],
    ids=lambda body: body[:30],
)
def test_a_payload_that_cannot_be_judged_never_passes(serve, remote, body):
    client = serve(hooks={"h": {"paths": ["$.text"], "target": remote.url}})
    assert client.post("/v1/hooks/h", content=body).status_code == 422
    assert not remote.requests


@pytest.mark.parametrize(
    ("preset", "shape"),
    [
        ("slack", lambda text: {"blocks": [{"text": {"type": "mrkdwn", "text": text}}]}),
        ("slack", lambda text: {"text": FINE, "attachments": [{"fields": [{"value": text}]}]}),
        ("discord", lambda text: {"content": text}),
        ("discord", lambda text: {"embeds": [{"fields": [{"name": "Order", "value": text}]}]}),
    ],
)
def test_presets_find_the_text(serve, preset, shape):
    client = serve(hooks={"h": {"preset": preset}})
    assert client.post("/v1/hooks/h", json=shape(RUDE)).json() == shape(CIVIL)
    blocked = client.post("/v1/hooks/h", json=shape(THREAT))
    assert (blocked.status_code, blocked.json()["error"]["code"]) == (403, "blocked")
    assert client.post("/v1/hooks/h", json={"other": RUDE}).status_code == 422


def test_a_signed_delivery_is_retried_under_one_id_and_needs_no_key(
    serve, relay, remote, monkeypatch
):
    monkeypatch.setenv("SAFECHAT_API_KEYS", "k")
    remote.then(status=500, headers=NOW).then(status=429, headers=NOW).then(status=202)
    client, delivery = serve(hooks=relay), signed({"text": RUDE})
    assert client.post("/v1/hooks/h", **delivery).json() == {
        "action": "rephrase",
        "forwarded": True,
    }
    assert client.post("/v1/hooks/h", **delivery).status_code == 409
    received = [Webhook(OUTBOUND).verify(each.body, dict(each.headers)) for each in remote.requests]
    assert received == [{"text": CIVIL}] * 3
    assert {each.headers["webhook-id"] for each in remote.requests} == {"m1"}


@pytest.mark.parametrize("fault", [{"secret": OUTBOUND}, {"age": 6}])
def test_a_forged_or_stale_delivery_is_refused(serve, relay, remote, fault):
    client = serve(hooks=relay)
    assert client.post("/v1/hooks/h", **signed({"text": FINE}, **fault)).status_code == 401
    assert client.post("/v1/hooks/h", json={"text": FINE}).status_code == 401
    assert not remote.requests


def test_the_sender_hears_of_a_failure_and_may_try_again(serve, relay, remote, caplog):
    remote.then(status=307, headers={"Location": "/elsewhere"}).then()
    client, delivery = serve(hooks=relay), signed({"text": FINE})
    failed = client.post("/v1/hooks/h", **delivery)
    assert (failed.status_code, len(remote.requests)) == (502, 1)
    assert "secret-path" not in failed.text + caplog.text
    assert client.post("/v1/hooks/h", **delivery).status_code == 200


def test_replicas_share_replay_protection_through_redis(
    serve, relay, remote, monkeypatch, tmp_path
):
    port = free_port()
    monkeypatch.setenv("REDIS", f"redis://127.0.0.1:{port}")
    remote.then()
    replicas = [serve(hooks=relay, redis_url_env="REDIS") for _ in range(2)]
    redis = (installed("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "")
    with running(*redis, port=port, cwd=tmp_path):
        answers = [each.post("/v1/hooks/h", **signed({"text": FINE})) for each in replicas]
    answers.append(replicas[0].post("/v1/hooks/h", **signed({"text": FINE}, "m2")))
    assert [each.status_code for each in answers] == [200, 409, 503]
    assert len(remote.requests) == 1


def test_a_mistake_in_the_config_is_named(serve, tmp_path):
    path = tmp_path / "server.toml"
    path.write_text('[hooks.h]\npath = "$.text"\nverify_secret_env = "whsec_pasted"')
    with pytest.raises(ConfigError, match=r"hooks\.h\.verify_secret_env.*hooks\.h\.path") as caught:
        read_config(path)
    assert "pasted" not in str(caught.value)
    with pytest.raises(ConfigError, match="not JSONPath"):
        serve(hooks={"h": {"paths": ["$[?"]}})
