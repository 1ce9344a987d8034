"""Events and ticks over HTTP and WebSocket."""

import asyncio
import json

import jsonschema_rs
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import nextact
from nextact.live import Alert, Session, Subjects
from nextact.service import Service

pytestmark = pytest.mark.filterwarnings("ignore::nextact.errors.NextactWarning")

SHIFT = [
    {"action": "take", "start": 10, "Cup": "small", "goal": "tea"},
    {"time": 12},
    {"action": "boil", "start": 14},
    {"action": "mop", "start": 16, "overlap": True},
    {"action": "steep", "start": 900},
    {"action": "steep", "start": 18},
    {"action": "pack", "start": 22, "end": 26},
    {"action": "take", "start": 27, "Grams": 12},
    {"reset": True},
    {"action": "take", "start": 0},
]


@pytest.fixture(scope="module")
def client(serving, drinks_model):
    with serving(drinks_model, last_action="pack") as client:
        yield client


def test_it_answers_as_live_does(client, drinks_model):
    live = Subjects(Session(drinks_model, last_action="pack"))
    for number, event in enumerate(SHIFT):
        event = event | {
            "id": number,
            "time": max(event.get(k, 0) for k in ("time", "start", "end")),
        }
        expected = json.loads(json.dumps(live.answer(event | {"subject": "same"})))
        assert client.tick("same", event) == expected
    assert (expected["cycle"], expected["id"]) == (3, 9)


def test_each_session_has_its_own_goal_context_alerts_and_cycles(client):
    alert = {"action": "cut", "lead": 9, "threshold": 0.6}
    tea = client.tick("tea", action="take", start=0, goal="Tea", alerts=[alert])
    juice = client.tick("juice", action="take", start=0, goal="juice", alerts=[alert])
    assert [tick["next"][0]["action"] for tick in (tea, juice)] == ["boil", "cut"]
    assert [tick["alerts"][0]["fired"] for tick in (tea, juice)] == [False, True]
    assert not client.tick("juice", time=1, alerts=[alert])["alerts"][0]["fired"]
    again = client.tick("tea", reset=True, action="take", start=0, subject="Ann")
    assert (again["cycle"], again["subject"]) == (2, "Ann")
    assert again["goal"][0]["probability"] < 0.8
    assert client.get("/v1/sessions/juice").json()["cycle"] == 1
    assert client.tick("plain", action="take")["alerts"] == []


def test_the_forecast_carries_over_to_the_next_unit(client):
    client.tick("bench", action="steep", start=8, alerts=[{"action": "take", "lead": 8}])
    closing = client.tick("bench", action="pack", start=12)
    assert (closing["current"][0]["action"], closing["next"][0]["action"]) == ("pack", "take")
    assert closing["starts_in"]["median"] == pytest.approx(4.5, abs=1)
    assert (closing["confident"], closing["cycle"], closing["alerts"][0]["fired"]) == (
        True,
        1,
        True,
    )
    opening = client.tick("bench", action="pack", end=16)
    assert (opening["cycle"], opening["next"][0]["action"]) == (2, "take")
    assert not opening["alerts"][0]["fired"]


def test_an_id_is_applied_once(client):
    first = client.send_event("once", id=1, action="take", start=0)
    client.tick("once", id="1", reset=True)
    assert client.tick("once", reset=True, id="1")["cycle"] == 2
    assert client.send_event("once", start=0, action="take", id=1).content == first.content
    other = client.send_event("once", id=1, action="boil", start=0)
    assert (other.status_code, other.json()["field"], other.json()["id"]) == (409, "id", 1)
    assert client.send_event("once", id=2, action="boil", end=1).status_code == 422
    assert client.tick("once", id=2, action="boil")["cycle"] == 2


BAD = [
    ({"action": ["take"]}, "action"),
    ({"action": "x" * 201}, "action"),
    ({"start": 3}, "action"),
    ({"acton": "take"}, "acton"),
    ({"action": "take", "Alert": []}, "Alert"),
    ({"action": "take", "start": "soon"}, "start"),
    ({"action": "take", "start": "9:30"}, "start"),
    ({"action": "take", "start": -1}, "start"),
    ({"action": "take", "start": 9, "end": 8}, "end"),
    ({"action": "cut", "end": 8}, "end"),
    ({"time": "nan"}, "time"),
    ({"time": 1e300}, "time"),
    ({"row": [1.0]}, "row"),
    ({"frame": "AAAA"}, "frame"),
    ({"frame": 5}, "frame"),
    ({"action": "take", "goal": "soup"}, "goal"),
    ({"action": "take", "goal": {}}, "goal"),
    ({"action": "take", "Grams": "heavy"}, "Grams"),
    ({"action": "take", "Cup": [1]}, "Cup"),
    ({"action": "take", "timestamp": 5}, "timestamp"),
    ({"action": "take", "id": [1]}, "id"),
    ({"action": "take", "reset": "perhaps"}, "reset"),
    ({"action": "take", "alerts": [{"action": "fly"}]}, "alerts"),
    ({"action": "take", "alerts": [{"action": "cut", "lead": 1e9}]}, "alerts"),
    ({"action": "take", "alerts": [{"action": "cut", "leed": 1}]}, "alerts"),
]


def test_a_bad_event_names_its_field_and_changes_nothing(client):
    client.tick("hit", action="take", start=1)
    client.tick("spared", action="take", start=1)
    for event, field in BAD:
        for name in ("hit", "unopened"):
            answer = client.send_event(name, event, goal=event.get("goal", "juice"))
            assert (answer.status_code, answer.json()["field"]) == (422, field), answer.text
    for body in (b"", b"{", b"[1]", b"fly", b"\xff\xfe", b'{"action": "\\ud800"}', b"[" * 9999):
        assert client.post("/v1/sessions/unopened/events", content=body).status_code == 422
    assert client.get("/v1/sessions/unopened").status_code == 404
    hit, spared = (client.tick(name, time=300) for name in ("hit", "spared"))
    assert hit | {"subject": "spared"} == spared


def test_a_name_is_only_a_name(client):
    for name in ("%3Cb%3E", "..a", "=1", "Süd 1"):
        assert client.tick(name, action="take")["subject"] in ("<b>", "..a", "=1", "Süd 1")
    for name in ("a%00", "%20a", "a%23", "a%5Cb", "%2E%2E", "S%FCd", "a" * 101, "..%2Fa"):
        assert client.send_event(name, action="take").json()["field"] == "name"
    assert "NFC" in client.send_event("Su\u0308d", action="take").json()["error"]
    assert "<b>" not in client.get("/").text


def test_a_session_is_read_and_ended(client):
    sent = client.post("/v1/sessions/short/events?id=a", content="take").json()
    assert client.get("/v1/sessions/short").json()["next"][0] == pytest.approx(
        sent["next"][0], abs=0.2
    )
    assert client.delete("/v1/sessions/short").json()["cycle"] == 1
    assert client.delete("/v1/sessions/short").status_code == 404
    assert client.tick("short", id="a", action="boil")["current"][0]["action"] == "boil"


def answer_on(socket):
    return next(tick for tick in map(json.loads, socket) if not tick.get("heartbeat"))


def test_a_websocket_takes_events_and_shows_those_of_others(client):
    with connect(client.socket_url("ws")) as socket, connect(client.socket_url("ws")) as other:
        for message in ('{"id": 1, "action": "take"}', '{"id": 2, "end": 1}', b"boil"):
            socket.send(message)
        first, refused, third = (answer_on(socket) for _ in range(3))
        assert (refused["id"], refused["status"], refused["field"]) == (2, 422, "action")
        assert [answer_on(other), answer_on(other)] == [first, third]
        assert client.tick("ws", action="steep") == answer_on(socket)
    with pytest.raises(InvalidStatus, match="422"):
        connect(client.socket_url("a%23"))


def test_a_listener_does_not_use_up_the_alert_of_a_sender_that_is_away(drinks_model, quick):
    service = Service(drinks_model, alerts=[Alert("take", lasting=0.2)])

    async def visit(event):
        with service.subscribe("a") as own:
            return (await service.send("a", event, via=own)).json()["alerts"][0]["fired"]

    async def leave_and_return():
        async with service.running():
            with service.subscribe("a") as dashboard:
                await visit({"action": "take"})
                while not json.loads((await anext(dashboard)).body)["alerts"][0]["fired"]:
                    pass
                return [await visit({}), await visit({})]

    assert asyncio.run(asyncio.wait_for(leave_and_return(), 30)) == [True, False]


def test_an_alert_fires_with_no_event_and_each_client_hears_of_it_once(
    serve, drinks_model, quick, eventually
):
    client = serve(drinks_model, alerts=[Alert("take", lasting=0.2)])
    with connect(client.socket_url("pushed")) as socket:
        socket.send("take")
        assert next(t for t in map(json.loads, socket) if t["alerts"][0]["fired"])["heartbeat"]
    assert not client.tick("pushed")["alerts"][0]["fired"]

    with connect(client.socket_url("watched")) as dashboard:
        client.tick("watched", action="take")
        next(t for t in map(json.loads, dashboard) if t["alerts"][0]["fired"])
        assert [client.tick("watched")["alerts"][0]["fired"] for _ in range(2)] == [True, False]

    with connect(client.socket_url("heard")) as socket:
        client.tick("heard", action="take")
        next(t for t in map(json.loads, socket) if t["alerts"][0]["fired"])
        socket.send("{}")
        assert not answer_on(socket)["alerts"][0]["fired"]

    client.tick("away", action="take")
    eventually(lambda: client.service.timeline("away")["fired"])
    with connect(client.socket_url("away")) as socket:
        socket.send("{}")
        assert answer_on(socket)["alerts"][0]["fired"]

    sent = {name: client.tick(name, action="take") for name in ("polled", "posted")}
    eventually(lambda: all(client.service.timeline(name)["fired"] for name in sent))

    def fired(**since):
        return client.get("/v1/sessions/polled", params=since).json()["alerts"][0]["fired"]

    assert fired()
    eventually(lambda: not fired())
    assert (fired(since=0), fired(since=0), fired(since=1e6)) == (True, True, False)
    assert [client.tick("posted")["alerts"][0]["fired"] for _ in range(2)] == [True, False]


def test_a_whole_history_gives_what_predict_prints(client, cli, drinks_file):
    printed = cli("predict", drinks_file, "--history", "take 0-4, cut 4-", "--at", "5", "--json")
    steps = [{"action": "take", "start": 0}, {"action": "cut", "start": 4}]
    for history in ("take 0-4, cut 4-", steps):
        answer = client.post("/v1/forecast", json={"history": history, "at": 5})
        assert answer.json() == json.loads(printed.out)
    dated = [{"action": "take", "start": "2024-03-10 18:30"}]
    answer = client.post(
        "/v1/forecast", json={"history": dated, "at": "2024-03-10 18:30:02"}
    ).json()
    assert (answer["time"], answer["clock"]) == (2, "2024-03-10T18:30:02.000")
    for question, field in [
        ({}, "history"),
        ({"history": "fly 0-1"}, "history"),
        ({"history": [{"action": "take"}]}, "history"),
        ({"history": steps, "at": "noon"}, "at"),
        ({"history": steps, "ends_at": 1}, "ends_at"),
        ({"history": steps, "horizon": 1e30}, "horizon"),
        ({"history": steps, "given": {"Mug": 1}}, "given"),
        ({"history": steps, "gaol": "tea"}, "gaol"),
        ({"streams": {"imu": {"times": [0], "values": [[1]]}}}, "streams"),
    ]:
        answer = client.post("/v1/forecast", json=question)
        assert (answer.status_code, answer.json()["field"]) == (422, field), answer.text


def test_the_schema_is_true_of_every_route(client):
    described = client.get("/openapi.json").json()
    for path, operations in described["paths"].items():
        for method in (m for m in ("post", "get", "delete") if m in operations):
            content = operations[method].get("requestBody", {}).get("content", {})
            example = content.get("application/json", {}).get("example")
            for name, body in [("described", example), ("a%23", {"start": "x"})]:
                answer = client.request(method, path.format(name=name), json=body)
                assert answer.status_code == 200 or name != "described"
                kind = answer.headers["content-type"].partition(";")[0]
                response = operations[method]["responses"][str(answer.status_code)]
                schema = response["content"][kind]["schema"] | {
                    "components": described["components"]
                }
                jsonschema_rs.validate(schema, answer.json() if "json" in kind else answer.text)
    tick = described["components"]["schemas"]["Tick"]
    assert {*tick["required"]} == {*client.tick("described", action="take")}
    assert 'nextact_events_total{status="200"}' in client.get("/metrics").text


def test_a_written_procedure_carries_over_too(tmp_path, cli):
    (steps := tmp_path / "steps.md").write_text("1. Take (5 s)\n2. Fold\n3. Pack\n")
    cli("fit", "--procedure", steps, "-o", tmp_path / "box.nextact")
    live = Subjects(Session(nextact.load(tmp_path / "box.nextact"), last_action="pack"))
    *_, tick = (live.answer(action) for action in ("take", "fold", "pack"))
    assert (tick["next"][0]["action"].lower(), tick["starts_in"]["median"]) == ("take", None)
