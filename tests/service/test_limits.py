"""Limits, overload, slow clients and mounting."""

import asyncio
import json
import socket
import time
from collections import Counter

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient
from threadpoolctl import threadpool_info, threadpool_limits
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from nextact import InputError
from nextact.service import Service, ServiceLimits, service_app, subscriptions, turns


def running(service, work):
    async def run():
        async with service.running():
            return await work()

    return asyncio.run(run())


def test_sessions_rates_bodies_and_listeners_are_limited(serve, drinks_model):
    client = serve(drinks_model, limits=ServiceLimits(sessions=2, rate=0.001, listeners=1))
    client.tick("a", action="take")
    client.tick("b", action="take")
    for name in "ac":
        refused = client.send_event(name, action="boil")
        assert refused.status_code == 429
        assert int(refused.headers["Retry-After"]) == refused.json()["retry_after"] > 0
    assert client.delete("/v1/sessions/a").json()["current"][0]["action"] == "take"
    assert client.send_event("c", note="x" * 2**20).status_code == 413
    assert client.send_event("c", dict.fromkeys(map(str, range(201)))).status_code == 422
    client.tick("c", action="take")
    with connect(client.socket_url("a")), pytest.raises(InvalidStatus, match="503"):
        connect(client.socket_url("b"))
    with pytest.raises(InputError, match="rate is 0"):
        ServiceLimits(rate=0)


def test_an_idle_session_expires(serve, drinks_model, quick, eventually, tmp_path):
    client = serve(drinks_model, limits=ServiceLimits(idle=0.1), record=tmp_path)
    client.tick("a", action="take")
    eventually(lambda: client.get("/v1/sessions/a").status_code == 404)
    assert not list(tmp_path.rglob("*.journal*"))


def test_overload_is_shed_at_once_and_opens_no_session(drinks_model):
    service = Service(drinks_model, limits=ServiceLimits(wait=0.02))

    async def flood():
        sent = await asyncio.gather(*(service.send(str(n), "take") for n in range(100)))
        return sent, await service.send("later", "take")

    sent, later = running(service, flood)
    counts = Counter((answer.status, answer.retry_after) for answer in sent)
    assert counts == {(200, None): 12, (503, 1): 88}
    assert (later.status, service.health()["sessions"]) == (200, 13)


def test_a_busy_session_keeps_its_order_and_holds_up_no_other(drinks_model, monkeypatch):
    monkeypatch.setattr(turns, "MOST_OF_SESSION", 20)
    service = Service(drinks_model)

    async def crowd():
        with service.subscribe() as ticks:
            busy = [service.send("busy", {"id": n, "time": n}) for n in range(25)]
            sent = await asyncio.gather(*busy, service.send("calm", {"id": "calm"}))
            order = (json.loads((await anext(ticks)).body)["id"] for _ in range(1000))
            return sent, [await anext(order) for _ in range(21)]

    sent, order = running(service, crowd)
    assert [answer.status for answer in sent] == [200] * 20 + [429] * 5 + [200]
    assert order == [0, "calm", *range(1, 20)]


def test_a_listener_that_falls_behind_is_cut_off_and_the_rest_go_on(drinks_model, monkeypatch):
    monkeypatch.setattr(subscriptions, "BEHIND_ONE", 3)
    service = Service(drinks_model)

    async def ignore():
        with service.subscribe("a") as ticks:
            statuses = [(await service.send("a", {"time": n})).status for n in range(6)]
            return statuses, [tick async for tick in ticks], ticks.overflowed

    assert running(service, ignore) == ([200] * 6, [], True)


def test_a_stalled_upload_holds_up_no_other(serve, drinks_model):
    client = serve(drinks_model)
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as stalled:
        stalled.sendall(b"POST /v1/sessions/a/events HTTP/1.1\r\nHost: localhost\r\n")
        stalled.sendall(b"Content-Length: 4\r\n\r\nbo")
        assert client.tick("a", action="take")["current"][0]["action"] == "take"
        stalled.sendall(b"il")
        assert stalled.recv(12) == b"HTTP/1.1 200"


def test_a_failure_within_a_tick_changes_nothing(drinks_model, monkeypatch):
    service = Service(drinks_model)

    async def fail():
        await service.send("a", {"action": "take", "start": 0})
        with monkeypatch.context() as patch:
            patch.setattr("nextact.live.session._over", None)
            failed = await service.send("a", {"action": "boil", "start": 4})
        return failed.status, (await service.send("a", {"time": 2})).json()

    status, tick = running(service, fail)
    assert (status, tick["time"], tick["current"][0]["action"]) == (500, 2, "take")


def test_a_late_event_does_not_set_the_clock_back(drinks_model):
    service = Service(drinks_model)

    async def wait_and_send():
        await service.send("a", {"action": "take", "start": 0})
        service.sessions["a"].follower.arrival -= 600
        late = await service.send("a", {"action": "boil", "start": 4}, is_late=True)
        return late.json(), (await service.send("a", {})).json()

    late, present = running(service, wait_and_send)
    assert (late["time"], late["stale"], present["time"] >= 600) == (4, True, True)


@pytest.mark.parametrize(
    "backlog",
    [
        [(16, {"action": "boil"}), (12, {"action": "steep"})],
        [(16, {"reset": True}), (12, {"action": "take"}), (8, {"action": "boil"})],
        [(16, {"action": "boil"}), (16, {"Grams": 12}), (16, {"action": "steep"})],
    ],
)
def test_a_date_shows_that_an_event_was_held_up(drinks_model, backlog):
    service, now = Service(drinks_model), time.time()

    async def send():
        await service.send("a", {"action": "take", "time": now - 20})
        service.sessions["a"].follower.arrival -= 20
        events = [event | {"time": now - delay} for delay, event in backlog]
        return [(await service.send("a", event)).json() for event in [*events, {}]]

    *late, present = running(service, send)
    assert [tick["stale"] for tick in late] == [True] * len(backlog)
    assert (present["stale"], present["time"] >= now) == (False, True)


@pytest.mark.parametrize("untimed", [{"goal": "tea"}, {"Cup": "small"}, {"reset": True}, {}])
def test_an_untimed_event_in_a_backlog_does_not_set_the_clock_back(drinks_model, untimed):
    service = Service(drinks_model)

    async def wait_and_send():
        await service.send("a", {"action": "take", "start": 0})
        service.sessions["a"].follower.arrival -= 600
        for event in (untimed, {"action": "boil", "start": 4}):
            assert (await service.send("a", event, is_late=True)).status == 200
        return (await service.send("a", {})).json()["time"]

    assert 600 <= running(service, wait_and_send) < 630


@pytest.mark.parametrize("grows", [False, True])
def test_only_a_delay_that_stays_the_same_is_a_clock_that_was_put_back(drinks_model, grows):
    service, now = Service(drinks_model), time.time()

    async def send():
        await service.send("a", {"action": "take", "time": now - 26})
        (session := service.sessions["a"]).follower.arrival -= 20
        first = await service.send("a", {"time": now - 16})
        session.follower.arrival -= 6
        session.delay = session.delay._replace(since=session.delay.since - 6)
        later = [await service.send("a", event) for event in ({"time": now - 10 - 3 * grows}, {})]
        return [answer.json() for answer in (first, *later)]

    ticks = running(service, send)
    assert [tick["stale"] for tick in ticks] == [True, grows, False]
    assert ticks[-1]["time"] == pytest.approx(now if grows else now - 10, abs=2)


def test_products_take_one_thread_while_it_runs(drinks_model):
    async def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        assert running(Service(drinks_model), threads) <= {1}


def test_it_can_be_mounted_and_runs_its_transports(drinks_model):
    heard = []

    async def transport(service):
        with service.subscribe() as ticks:
            heard.append((await anext(ticks)).session)
        raise OSError("hunter2")

    service = Service(drinks_model, transports=[transport])
    app = Starlette(routes=[Mount("/next", service_app(service))], lifespan=service.running)
    with TestClient(app, base_url="http://localhost") as client:
        assert client.post("/next/v1/sessions/a/events", content="take").status_code == 200
        assert client.get("/next/openapi.json").json()["servers"] == [{"url": "/next"}]
        health = client.get("/next/healthz")
        assert (heard, health.json()["status"], "hunter2" in health.text) == (["a"], "degraded", 0)
    assert asyncio.run(service.send("a", "take")).status == 503


def test_a_socket_that_the_server_has_closed_is_no_error(drinks_model):
    service = Service(drinks_model)
    scope = {"type": "websocket", "path": "/v1/sessions/a/ticks", "headers": []}
    (incoming := asyncio.Queue()).put_nowait({"type": "websocket.connect"})
    incoming.put_nowait({"type": "websocket.receive", "text": "take"})

    async def send(message):
        if message["type"] != "websocket.accept":
            raise RuntimeError("Unexpected ASGI message, after sending 'websocket.close'.")

    running(service, lambda: service_app(service)(scope, incoming.get, send))
    assert service.metrics.registry.get_sample_value("nextact_listeners") == 0
