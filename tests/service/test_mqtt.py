"""Events and ticks through a real Mosquitto."""

import json
import queue
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

import nextact
from nextact import InputError
from nextact.live import Alert
from nextact.service import ServiceLimits, mqtt, mqtt_transport
from nextact.service.broker import BrokerAddress
from nextact.service.journal import SessionJournal

pytestmark = pytest.mark.filterwarnings("ignore::nextact.errors.NextactWarning")

SECRET = "hunter2/#?@"


class Device:
    """A client of the broker, which hears every tick and status."""

    def __init__(self, port, prefix="nextact", user=None):
        self.prefix, self._heard, self._subscribed = prefix, {}, queue.Queue()
        self.client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        self.client.username_pw_set(user, user and SECRET)
        self.client.on_message = lambda _, __, got: self._of(got.topic).put(got.payload)
        self.client.on_subscribe = lambda *_: self._subscribed.put(True)
        self.client.connect("127.0.0.1", port)
        self.client.subscribe([(f"{prefix}/sessions/+/ticks", 1), (f"{prefix}/status", 1)])
        self.client.loop_start()
        self._subscribed.get(timeout=60)

    def _of(self, topic):
        return self._heard.setdefault(topic, queue.Queue())

    def send(self, name, event, qos=1, **options):
        body = json.dumps(event) if isinstance(event, dict) else event
        sent = self.client.publish(f"{self.prefix}/sessions/{name}/events", body, qos, **options)
        sent.wait_for_publish(60)

    def on(self, topic):
        while True:
            yield json.loads(self._of(f"{self.prefix}/{topic}").get(timeout=60))

    def answer(self, name):
        return next(tick for tick in self.on(f"sessions/{name}/ticks") if not tick.get("heartbeat"))

    def ask(self, name, event, **options):
        self.send(name, event, **options)
        return self.answer(name)


@pytest.fixture
def device():
    with ExitStack() as stack:

        def connect(*given, **options):
            stack.callback((made := Device(*given, **options)).client.disconnect)
            return made

        yield connect


@pytest.fixture
def mosquitto(daemon, free_port, tmp_path):
    """`process = mosquitto(*lines)` starts the broker on `mosquitto.port`."""

    def start(*lines):
        own = [f"listener {start.port} 127.0.0.1", "user root", "set_tcp_nodelay true"]
        (file := tmp_path / "mosquitto.conf").write_text(
            "\n".join([*own, *(lines or ["allow_anonymous true"]), ""])
        )
        return daemon(start.port, "mosquitto", "-c", file)

    start.port = free_port()
    start.url = f"mqtt://127.0.0.1:{start.port}"
    return start


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    """However loaded the machine is, only a backlog from before the service began is late."""
    for name, seconds in {"STATUS_SECONDS": 0.05, "LAST_PAUSE": 0.1, "LATE_SECONDS": 600}.items():
        monkeypatch.setattr(mqtt, name, seconds)
    monkeypatch.delenv("NEXTACT_MQTT_PASSWORD", raising=False)


def problem(client):
    return client.get("/healthz").json()["problems"].get("mqtt", "")


@pytest.fixture
def connected(serving, drinks_model, mosquitto, eventually):
    """`with connected(**options) as client`, once the service takes events from the broker."""

    @contextmanager
    def start(url=mosquitto.url, **options):
        with serving(drinks_model, transports=[mqtt_transport(url)], **options) as client:
            eventually(lambda: not problem(client))
            yield client

    return start


def steps_in(folder):
    return {e.subject: [step[:2] for step in e.segments] for e in nextact.read(folder).values()}


def test_answers_are_those_of_http(mosquitto, connected, device):
    mosquitto()
    plc = device(mosquitto.port, "hall/2")
    with connected(f"{mosquitto.url}/hall/2") as client:
        for event in (
            {"id": 1, "action": "take", "start": 0, "subject": "Ann"},
            {"id": 1, "action": "take", "start": 0, "subject": "Ann"},
            {"id": 1, "action": "boil", "start": 0},
            {"id": "b", "action": "cut", "end": 400},
            {"id": "b", "action": "cut", "start": 400},
        ):
            assert plc.ask("Süd 1", event) == client.send_event("twin", event).json()
        assert plc.answer("twin")["id"] == 1
        assert plc.ask("a\\b", "take")["field"] == "name"
        assert plc.ask("a", b"\xff\xfe", qos=0)["status"] == 422
        assert plc.ask("a", "x" * (2**20 + 1))["status"] == 413
        assert plc.ask("a", b"\xff\xd8\xff")["field"] == "frame"
        (about := Properties(PacketTypes.PUBLISH)).UserProperty = [
            ("id", "7"),
            ("time", "41.5"),
            ("sent", "99"),
        ]
        tick = plc.ask("a", "take", qos=2, properties=about)
        assert (tick["id"], tick["time"]) == ("7", 41.5)
        assert next(s for s in plc.on("status") if s["status"] == "ok")["time"] > 1e9
    assert next(s for s in plc.on("status") if not s["time"])["status"] == "offline"


def test_an_alert_between_events_is_told_once(mosquitto, connected, device, quick):
    mosquitto()
    plc = device(mosquitto.port)
    with connected(alerts=[Alert("take", lasting=0.2)]):
        plc.send("a", "take")
        assert next(t for t in plc.on("sessions/a/ticks") if t["alerts"][0]["fired"])["heartbeat"]
        assert not plc.ask("a", {"id": 1})["alerts"][0]["fired"]


def test_what_is_retained_or_has_waited_is_not_taken_for_new(
    mosquitto, connected, device, tmp_path
):
    mosquitto()
    plc, log = device(mosquitto.port), tmp_path / "log"
    plc.send("old", "take", retain=True)
    with connected(record=log) as client:
        first = plc.ask("a", {"id": 0, "action": "take"}, retain=True)
        assert (first["problems"], client.get("/healthz").json()["sessions"]) == ([], 1)
    late = [{"id": 0, "action": "take"}, {"id": 1, "action": "cut"}, {"id": 2, "goal": "tea"}]
    for event in [*late, *({"action": a, "start": 4} for a in ["boil"] * 3)]:
        plc.send("a", event)
    with connected(record=log, limits=ServiceLimits(rate=0.1)):
        again, untimed, *timed = (plc.answer("a") for _ in range(6))
        assert (again, untimed["status"], untimed["field"]) == (first, 408, "time")
        assert [(t["problems"], t["confident"]) for t in timed] == [(["stale input"], False)] * 4
        assert plc.ask("a", {"id": 3, "action": "steep", "start": 8})["problems"] == []
    assert steps_in(log) == {"a": [("take", 0), ("boil", 4), ("steep", 8)]}


def test_the_broker_keeps_an_event_until_it_is_recorded(
    mosquitto, connected, device, eventually, monkeypatch, tmp_path
):
    def full(*_):
        raise OSError(28, "No space left on device")

    mosquitto()
    plc, log = device(mosquitto.port), tmp_path / "log"
    monkeypatch.setattr(mqtt, "CLOSING_SECONDS", 0.01)
    with monkeypatch.context() as patch, connected(record=log) as client:
        patch.setattr(SessionJournal, "add", full)
        plc.send("a", {"id": 1, "action": "take", "start": 0})
        plc.send("a", {"id": 2, "action": "boil", "start": 4})
        eventually(lambda: client.get("/healthz").status_code == 503)
    with connected(record=log):
        assert [plc.answer("a")["id"] for _ in range(2)] == [1, 2]
    assert steps_in(log) == {"a": [("take", 0), ("boil", 4)]}


@pytest.mark.parametrize(("limit", "most"), [("MOST_IN_HAND", 3), ("MOST_BYTES", 100)])
def test_a_backlog_is_taken_a_little_at_a_time(
    mosquitto, connected, device, monkeypatch, limit, most
):
    mosquitto()
    plc, answer, in_hand = device(mosquitto.port), mqtt._Connection._answer, []
    monkeypatch.setattr(mqtt, limit, most)
    monkeypatch.setattr(
        mqtt._Connection,
        "_answer",
        lambda own, *given: in_hand.append(len(own._in_hand)) or answer(own, *given),
    )
    with connected():
        pass
    for number in range(10, 25):
        plc.send("a", f'{{"id": {number}, "time": {number}}}'.ljust(40))
    with connected():
        answers = [plc.answer("a") for _ in range(15)]
        assert [tick["id"] for tick in answers] == list(range(10, 25))
        assert all(tick["time"] >= tick["id"] for tick in answers)
    assert (len(in_hand), max(in_hand) < 3) == (15, True)


def test_it_waits_for_its_broker_and_outlives_it(
    mosquitto, serve, drinks_model, device, eventually
):
    client = serve(drinks_model, transports=[mqtt_transport(mosquitto.url)])
    for number, action in enumerate(["take", "boil"]):
        eventually(lambda: "No connection" in problem(client))
        assert 'nextact_problem{part="mqtt"} 1' in client.get("/metrics").text
        assert client.tick("b", action=action)["current"][0]["action"] == action
        broker = mosquitto()
        eventually(lambda: client.get("/healthz").json()["status"] == "ok")
        tick = device(mosquitto.port).ask("a", {"id": number, "action": action})
        assert (tick["id"], tick["current"][0]["action"]) == (number, action)
        broker.kill()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")
def test_the_command_with_tls_and_a_password_through_a_kill(
    mosquitto,
    free_port,
    certificate,
    serve,
    serve_command,
    drinks_file,
    device,
    eventually,
    tmp_path,
    monkeypatch,
):
    users = tmp_path / "users"
    subprocess.run(["mosquitto_passwd", "-c", "-b", users, "ann", SECRET], check=True)
    secure = [f"listener {(port := free_port())} 127.0.0.1", f"certfile {certificate.file}"]
    mosquitto(f"password_file {users}", *secure, f"keyfile {certificate.key}")
    url, log = f"mqtts://ann@127.0.0.1:{port}?cafile={certificate.file}", tmp_path / "log"

    monkeypatch.setenv("NEXTACT_MQTT_PASSWORD", "hunter3")
    for wrong, cause in [(url, "Not authorized"), (url.partition("?")[0], "CERTIFICATE")]:
        client = serve(drinks_file, transports=[mqtt_transport(wrong)])
        assert "hunter" not in eventually(lambda: cause in (said := problem(client)) and said)  # noqa: B023

    monkeypatch.setenv("NEXTACT_MQTT_PASSWORD", SECRET)
    plc, said = device(mosquitto.port, user="ann"), ""
    events = [{"id": n, "action": ("take", "boil")[n % 2], "start": 4 * n} for n in range(60)]
    process, client = serve_command(drinks_file, "--record", log, "--mqtt", url)
    eventually(lambda: not problem(client))
    process.send_signal(signal.SIGSTOP)  # So that it is killed with many of them in hand.
    for event in events:
        plc.send("a", event)
    process.send_signal(signal.SIGCONT)
    assert plc.answer("a")["id"] == 0
    process.kill()
    said += process.said + process.stderr.read()
    assert next(s for s in plc.on("status") if not s["time"])["status"] == "offline"

    process, client = serve_command(drinks_file, "--record", log, "--mqtt", url)
    plc.send("a", {"id": "last", "time": 240})
    while (tick := plc.answer("a"))["id"] != "last":
        assert "error" not in tick
    process.terminate()
    said += process.said + process.stderr.read()
    assert (process.wait(), "hunter" in said, "Traceback" in said) == (0, False, False)
    assert steps_in(log) == {"a": [(event["action"], event["start"]) for event in events]}


def test_a_broker_that_refuses_ticks_is_a_problem(
    mosquitto, connected, device, eventually, tmp_path
):
    rules = ["topic readwrite nextact/status", "topic readwrite nextact/sessions/+/events", ""]
    (file := tmp_path / "rules").write_text("\n".join(rules))
    mosquitto("allow_anonymous true", f"acl_file {file}")
    with connected() as client:
        device(mosquitto.port).send("a", "take")
        eventually(lambda: "Not authorized" in problem(client))


def test_an_address_gives_its_parts():
    plain = BrokerAddress.parse("mqtt://localhost/")
    assert (plain.port, plain.prefix, plain.tls, plain.username) == (1883, "nextact", None, None)
    full = BrokerAddress.parse("MQTTS://a%40b:hunter%2F2@[::1]/hall%202/?client_id=x")
    assert (full.host, full.port, full.prefix, full.client_id) == ("::1", 8883, "hall 2", "x")
    assert (full.username, full.password, full.tls.check_hostname) == ("a@b", "hunter/2", True)
    assert "hunter" not in f"{full} {full!r}"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("localhost:1883", "not like"),
        ("http://ann:hunter2@localhost:1", "not like"),
        ("mqtt://ann:hunter2@", "not like"),
        ("mqtt://ann:hunter2/x@localhost", "not like"),
        ("mqtt://ann:12/hunter2@localhost", "not like"),
        ("mqtt://ann:12?hunter2@localhost", "not like"),
        ("mqtt://ann:12#hunter2@localhost", "not like"),
        ("mqtt://:hunter2@localhost", "needs a user"),
        ("mqtt://localhost/a/+", "each topic"),
        ("mqtt://localhost?password=hunter2", "Unknown option"),
        ("mqtt://localhost?cafile=ca.pem", "mqtts://"),
        ("mqtts://localhost?cafile=none.pem", "none.pem"),
        ("mqtts://localhost?certfile=none.pem", "none.pem"),
    ],
)
def test_a_bad_address_is_refused_and_not_repeated(url, cause):
    with pytest.raises(InputError, match=cause) as refused:
        mqtt_transport(url)
    assert "hunter" not in str(refused.value)
