import gzip
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from httpx_sse import connect_sse
from processes import python
from programs import wait_until
from samples import ABUSE, CIVIL, FINE, RUDE, THREAT

from safechat import Decision, Rephrase, Reply, Verdict


def test_results_are_the_librarys_own(serve, pipe):
    client = serve()

    def ask(path, **body):
        return client.post(f"/v1/{path}", json=body).raise_for_status().json()

    context = [{"role": "user", "content": ABUSE}]
    assert Verdict(**ask("check", text="Yes!", context=context)) == pipe.check("Yes!", context)
    assert Rephrase(**ask("rephrase", text=RUDE)) == pipe.rephrase(RUDE)
    assert ask("filter", text=RUDE, policy="support")["action"] == "allow"
    for texts in ([], [FINE, RUDE, THREAT], [FINE * 200, RUDE]):
        decisions = [Decision(**each) for each in ask("filter", texts=texts)]
        assert decisions == [pipe.filter(text) for text in texts]


def test_respond_answers_whole_or_as_events(serve, guarded):
    client = serve(guarded(lambda messages: f"{FINE} You wrote: {messages[-1]['content']}"))
    whole = Reply(**client.post("/v1/respond", json={"message": RUDE}).json())
    with connect_sse(client, "POST", "/v1/respond", json={"message": RUDE, "stream": True}) as sse:
        *texts, last = sse.iter_sse()
    assert [each.json()["text"] for each in texts] == [FINE, f" You wrote: {CIVIL}"]
    assert (last.event, last.json()["history"]) == ("reply", whole.history)
    assert "--chat" in serve().post("/v1/respond", json={"message": "hi"}).text


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (b"", 422, "Invalid JSON"),
        (b"\xff\xfe", 422, "Invalid JSON"),
        (b'{"text": 5}', 422, "text"),
        (b'{"txet": "hi"}', 422, "txet"),
        (b'{"text": "\\ud83d"}', 422, "Invalid JSON"),
        (b'{"text": "hi", "policy": "/etc/policy.toml"}', 422, "policy"),
        (b'{"text": "hi", "context": [{"role": "user"}]}', 422, "content"),
        (b'{"texts": ["hi"], "contexts": []}', 422, "contexts"),
        (b'{"text": "hi", "context": ' + b"[" * 5000, 422, "recursion"),
        (b'{"text": "' + b"a" * 200_001 + b'"}', 413, "200,000"),
        (b'{"texts": [' + b'"a",' * 1000 + b'"a"]}', 413, "1,000"),
        (b" " * 300_001, 413, "300,000"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_input_is_named(serve, body, status, named):
    response = serve(limits={"body_bytes": 300_000}).post("/v1/check", content=body)
    assert response.status_code == status
    assert named in response.json()["error"]["message"]


def test_compression_does_not_get_round_the_size_limit(serve):
    client, packed = serve(), {"Content-Encoding": "gzip"}
    bomb = gzip.compress(b" " * 2**23)
    assert client.post("/v1/check", content=bomb, headers=packed).status_code == 413
    assert client.post("/v1/check", content=b"not gzip", headers=packed).status_code == 400


def test_with_keys_every_way_of_sending_one_works(serve, monkeypatch):
    monkeypatch.setenv("SAFECHAT_API_KEYS", "old, new")
    client = serve()

    def status(**options):
        return client.post("/v1/check", json={"text": FINE}, **options).status_code

    assert (status(), status(headers={"X-Api-Key": "ne"})) == (401, 401)
    assert status(headers={"Authorization": "Bearer old", "Host": "chat.example"}) == 200
    assert status(headers={"X-Goog-Api-Key": "new"}) == status(params={"key": "new"}) == 200
    assert [client.get(path).status_code for path in ("/", "/readyz", "/metrics")] == [
        200,
        200,
        401,
    ]


@pytest.mark.parametrize(
    "header",
    [{"Host": "rebound.example"}, {"Origin": "https://page.example"}, {"Origin": "null"}],
)
def test_without_keys_other_sites_are_refused(serve, header):
    assert serve().post("/v1/check", json={"text": FINE}, headers=header).status_code == 403


def test_until_it_is_ready_it_is_only_healthy(serve):
    client = serve(ready=False)
    early = client.post("/v1/check", json={"text": FINE})
    assert (early.status_code, early.headers["Retry-After"]) == (503, "1")
    assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]


def test_a_model_failure_lets_nothing_through_and_logs_no_text(serve, pipe, monkeypatch, caplog):
    def broken(texts, *_, **__):
        raise RuntimeError(texts)

    monkeypatch.setattr(pipe, "check_batch", broken)
    response = serve().post("/v1/filter", json={"text": RUDE})
    assert response.status_code == 500
    assert "RuntimeError" in caplog.text
    assert "moron" not in caplog.text + response.text


def test_checks_are_batched_and_the_excess_is_shed(serve, pipe, monkeypatch):
    go, sizes, check_batch = threading.Event(), [], pipe.check_batch

    def held(texts, *arguments, **options):
        sizes.append(len(texts))
        go.wait(30)
        return check_batch(texts, *arguments, **options)

    monkeypatch.setattr(pipe, "check_batch", held)
    client = serve(limits={"waiting_checks": 12})
    bodies = [{"text": FINE}] * 11 + [{"text": FINE, "context": [{"role": "user"}]}]
    with ThreadPoolExecutor(12) as threads:
        answers = [threads.submit(client.post, "/v1/check", json=body) for body in bodies]
        wait_until(lambda: client.service.checks.quota.used == 12)
        shed = client.post("/v1/check", json={"text": FINE})
        assert 'safechat_waiting{kind="checks"} 12' in client.get("/metrics").text
        go.set()
    assert (shed.status_code, shed.headers["Retry-After"]) == (429, "1")
    assert [each.result().status_code for each in answers] == [200] * 11 + [422]
    assert max(sizes) >= 4
    assert client.post("/v1/check", json={"text": FINE}).status_code == 200


def test_slow_work_does_not_hold_up_a_short_check(serve, guarded):
    go = threading.Event()
    client = serve(guarded(lambda _: go.wait(30) and FINE))
    for lane in (client.service.large, client.service.rewrites):
        lane._threads.submit(go.wait, 30)
    with ThreadPoolExecutor() as threads:
        slow = [
            threads.submit(client.post, "/v1/respond", json={"message": FINE}),
            threads.submit(client.post, "/v1/check", json={"text": FINE * 500}),
        ]
        wait_until(lambda: client.service.chats.used and client.service.large.quota.used)
        assert client.post("/v1/filter", json={"text": FINE}).json()["action"] == "allow"
        assert not any(each.done() for each in slow)
        go.set()


def test_the_server_keeps_to_its_openapi_document(serve, guarded, tmp_path, monkeypatch):
    client = serve(guarded(lambda _: FINE), hooks={"h": {"preset": "slack"}})
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    options = f"--checks {checks} --max-examples 12 --seed 0 --phases fuzzing --mode all"
    monkeypatch.chdir(tmp_path)
    result = python("-m", "schemathesis.cli", "run", f"{client.url}/openapi.json", *options.split())
    assert result.returncode == 0, result.stdout + result.stderr
    assert 'route="/v1/filter",status="422"' in client.get("/metrics").text
