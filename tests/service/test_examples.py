"""The example clients, and nginx before two servers."""

import json
import os
import shutil
import ssl
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest
from websockets.sync.client import connect

import nextact
from nextact.service import Answer, RefusedError, Service

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
CLIENTS = {
    "python": [sys.executable, EXAMPLES / "client.py"],
    "node": ["node", "--experimental-websocket", EXAMPLES / "client.mjs"],
}


@pytest.fixture(params=CLIENTS)
def command(request):
    program, *_ = command = CLIENTS[request.param]
    if not shutil.which(program) or subprocess.call([*command[:-1], "--version"]):
        pytest.skip("there is no node with WebSocket on PATH")
    return command


def test_a_client_adds_no_time_to_an_event_that_has_its_own(command, serve, drinks_model):
    server, event = str(serve(drinks_model).base_url), '{"action": "boil", "start": 3, "end": 8}'
    *interpreter, file = command
    if file.suffix == ".py":
        code = f"import client; print(client.send('{server}', 'a', {event})['time'])"
        arguments = ["-B", "-c", code]
    else:
        code = f"""import {{ Session }} from "./client.mjs";
        console.log((await new Session("{server}", "a").send({event})).time); process.exit();"""
        arguments = ["--input-type=module", "-e", code]
    assert float(subprocess.check_output([*interpreter, *arguments], cwd=EXAMPLES)) == 8


def test_a_client_tries_again_and_each_event_is_applied_once(
    command, serve, drinks_model, monkeypatch, tmp_path
):
    send, tries = Service.send, Counter()

    async def unreliably(service, name, event, **options):
        tries[action := json.loads(event)["action"]] += 1
        if (action, tries[action]) == ("steep", 1):
            return Answer.refusing(RefusedError("Overload.", 503, retry_after=1), json.loads(event))
        answer = await send(service, name, event, **options)
        if (action, tries[action]) == ("boil", 1):
            raise ConnectionError("It has been applied, but its answer is lost.")
        return answer

    monkeypatch.setattr(Service, "send", unreliably)
    client = serve(drinks_model, token="secret", record=tmp_path)
    ran = subprocess.run(
        [*command, str(client.base_url), "Süd 1?", "boil", "steep", "x" * 201],
        env=os.environ | {"NEXTACT_TOKEN": "secret"},
        capture_output=True,
        text=True,
    )
    assert ran.stdout.splitlines() == ["After boil: steep", "After steep: pack"], ran.stderr
    assert (ran.returncode, "over 200 characters" in ran.stderr) == (1, True)
    assert min(tries["boil"], tries["steep"]) >= 2
    assert client.service.metrics.registry.get_sample_value("nextact_retries_total") >= 1
    (episode,) = nextact.read(tmp_path).values()
    assert (episode.subject, episode.segments.actions.tolist()) == ("Süd 1?", ["boil", "steep"])


@pytest.fixture
def nginx(daemon, free_port, certificate, tmp_path):
    """`proxy = nginx(first, second)` is a client of the example, with those two behind it."""
    trust = ssl.create_default_context(cafile=certificate.file)

    with ExitStack() as stack:

        def start(first, second):
            text, port = (EXAMPLES / "nginx.conf").read_text(), free_port()
            for written, own in {
                "listen 443": f"listen 127.0.0.1:{port}",
                ":8001": f":{first.base_url.port}",
                ":8002": f":{second.base_url.port}",
                "/etc/nginx/nextact.pem": certificate.file,
                "/etc/nginx/nextact.key": certificate.key,
            }.items():
                assert written in text
                text = text.replace(written, str(own))
            kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
            folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
            (file := tmp_path / "nginx.conf").write_text(
                "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
                f"http {{ access_log off; {folders}\n{text}}}"
            )
            daemon(port, "nginx", "-p", tmp_path, "-c", file)
            proxy = httpx.Client(base_url=f"https://127.0.0.1:{port}", verify=trust, timeout=60)
            proxy.trust = trust
            return stack.enter_context(proxy)

        yield start


def test_behind_nginx_a_session_has_one_server(nginx, serve, serving, drinks_model):
    names = [f"Süd {number}?%41" for number in range(24)]

    def post(name, action):
        return proxy.post(f"/v1/sessions/{name}/events", content=action)

    first = serve(drinks_model, token="secret")
    with serving(drinks_model, token="secret") as second:
        proxy = nginx(first, second)
        assert post("a", "take").status_code == 401
        proxy.headers["Authorization"] = "Bearer secret"
        for name in names:
            post(quote(name), "take")
            post("".join(f"%{byte:02x}" for byte in name.encode()), "boil")
            with connect(
                f"wss://127.0.0.1:{proxy.base_url.port}/v1/sessions/{quote(name)}/ticks?a=1",
                ssl=proxy.trust,
                subprotocols=["bearer", "secret"],
                origin=str(proxy.base_url),
            ) as socket:
                socket.send('{"id": 3, "action": "steep"}')
                next(tick for tick in map(json.loads, socket) if tick["id"] == 3)
            assert proxy.get(f"/v1/sessions/{quote(name)}").status_code == 200
        own = [{*server.service.sessions} for server in (first, second)]
        assert (own[0] | own[1], own[0] & own[1], all(own)) == ({*names}, set(), True)
        for number, server in enumerate((first, second)):
            for name in own[number]:
                steps = server.service.timeline(name)["steps"]
                assert [step["action"] for step in steps] == ["take", "boil", "steep"]
            assert proxy.get(f"/server-{number + 1}/healthz").json()["sessions"] == len(own[number])
        assert "html" in proxy.get("/server-1/").headers["Content-Type"]
        assert "over the limit" in post("a", "x" * 2**21).json()["error"]

    for name in names:
        assert post(quote(name), "pack").status_code == (200 if name in own[0] else 502)
    assert {*first.service.sessions} == own[0]
    for _ in range(2):
        assert proxy.post("/v1/forecast", json={"history": "take 0-"}).status_code == 200


def test_a_proxy_does_not_open_a_server_that_has_no_token(nginx, serve, drinks_model):
    proxy = nginx(server := serve(drinks_model), server)
    assert proxy.get("/server-1/healthz", headers={"Host": "localhost"}).status_code == 403
