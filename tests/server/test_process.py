"""`safechat serve` as a process, alone and behind nginx."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from processes import environment, safechat
from programs import free_port, installed, running, wait_until
from samples import FINE, RUDE

DEPLOY = Path(__file__).parents[2] / "deploy"


@contextmanager
def server(*arguments):
    port = free_port()
    command = (sys.executable, "-m", "safechat", "serve", "--port", port, *arguments)
    env = environment({"SAFECHAT_API_KEYS": "sesame"})
    with running(*command, port=port, env=env, stderr=subprocess.PIPE, text=True) as process:
        process.port, process.url = port, f"http://127.0.0.1:{port}"
        wait_until(lambda: httpx.get(f"{process.url}/readyz").is_success, 600)
        yield process


def test_it_will_not_face_a_network_without_a_key():
    result = safechat("serve", "--host", "0.0.0.0", env={"SAFECHAT_API_KEYS": ""})
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "SAFECHAT_API_KEYS" in result.stderr


def test_sigterm_finishes_the_request_in_flight_and_the_log_is_clean(remote, tmp_path):
    remote.then(delay=1)
    config = tmp_path / "server.toml"
    config.write_text(f'[hooks.h]\npaths = ["$.text"]\ntarget = "{remote.url}"')
    with server("--config", config) as process, ThreadPoolExecutor() as threads:
        with socket.create_connection(("127.0.0.1", process.port)) as raw:
            raw.sendall(b"GET /?key=sesame you moron HTTP/9\r\n\r\n")
            assert b" 400 " in raw.recv(100)
        url = f"{process.url}/v1/hooks/h?key=sesame"
        answer = threads.submit(httpx.post, url, json={"text": RUDE}, timeout=60)
        wait_until(lambda: remote.requests)
        process.terminate()
        log = process.communicate()[1]
    assert (answer.result().status_code, process.returncode) == (200, 0)
    assert "Ready at" in log
    assert "sesame" not in log
    assert "moron" not in log


@pytest.fixture
def nginx(tmp_path):
    """Runs the shipped configuration, on other ports and with its files in a scratch folder."""
    program, port = installed("nginx"), free_port()

    def start(first, second):
        site = (DEPLOY / "nginx.conf").read_text().replace("/var/log/nginx", str(tmp_path))
        for old, new in {8080: port, 8081: first, 8082: second}.items():
            site = site.replace(f"127.0.0.1:{old}", f"127.0.0.1:{new}")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = "".join(f"{kind}_temp_path {tmp_path};" for kind in kinds)
        main = f"daemon off; pid {tmp_path}/pid; events {{}} http {{ {scratch}\n{site} }}"
        (tmp_path / "nginx.conf").write_text(main)
        return running(program, "-e", "stderr", "-c", tmp_path / "nginx.conf", port=port)

    return start, f"http://127.0.0.1:{port}"


def test_stopping_one_of_two_replicas_under_load_fails_no_request(nginx):
    (start, url), statuses, enough = nginx, [], []

    def load():
        with httpx.Client(params={"key": "sesame"}, timeout=60) as client:
            while not enough:
                text = f"{FINE} Order {len(statuses)}."
                statuses.append(client.post(f"{url}/v1/check", json={"text": text}).status_code)

    with server() as one, server() as two, start(one.port, two.port), ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(load) for _ in range(8)]
        try:
            wait_until(lambda: len(statuses) > 200)
            assert 'route="/v1/check"' in httpx.get(f"{one.url}/metrics?key=sesame").text
            one.terminate()
            one.wait()
            stopped_at = len(statuses)
            wait_until(lambda: len(statuses) > stopped_at + 200)
        finally:
            enough.append(True)
    assert [client.result() for client in clients] == [None] * 8
    assert set(statuses) == {200}
