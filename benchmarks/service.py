"""How fast `nextact serve` is on one core, what it does when overloaded, and what it keeps.

    python benchmarks/service.py speed  FOLDER [--seconds 30]
    python benchmarks/service.py kill   FOLDER [--seconds 40]
    python benchmarks/service.py memory FOLDER [--events 1000000] [--model features] [--endless]

The default model is fitted once, in FOLDER, on the first fold of $NEXTACT_DATA's `50salads`
(labels) and `50salads-cnn` (128 features). Sessions replay that fold's test episodes. The server is
the command itself, with --record, pinned to the last core. The clients and Mosquitto have the other
cores, and all is on loopback. `speed` measures wall time, so it needs a quiet Linux machine.
`memory` takes an hour or so, and longer on a busy machine.
"""

import argparse
import asyncio
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter, deque
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from itertools import count, product
from pathlib import Path
from types import SimpleNamespace

import aiomqtt
import msgspec
import numpy as np
import psutil
import uvloop
import websockets

import nextact

HOST, SESSIONS, CROWD = "127.0.0.1", 200, 900
*CLIENT_CORES, SERVER_CORE = sorted(os.sched_getaffinity(0))
DATASETS = {"labels": "50salads", "features": "50salads-cnn"}


def prepared(folder, kind):
    """The file of a model, and the events of each test episode: its actions, or a row a second."""
    file, script = folder / f"{kind}.nextact", folder / f"{kind}.json"
    if not script.exists():
        splits = nextact.datasets.splits(DATASETS[kind], features=kind == "features")
        _, train, test = next(iter(splits))
        folder.mkdir(parents=True, exist_ok=True)
        nextact.fit(train).save(file)
        script.write_text(json.dumps([list(events_of(episode)) for episode in test.values()]))
    return file, json.loads(script.read_text())


def events_of(episode):
    for stream in episode.streams.values():
        for when, row in zip(stream.times[::3], stream.values[::3], strict=True):
            yield {"time": float(when), "row": row.astype(float).round(3).tolist()}
    if not episode.streams:
        yield from ({"action": step.action, "start": step.start} for step in episode.segments)


def replay(episodes, number):
    """The endless events of one session, which joins its first episode at some point."""
    ids = count()
    for turn in count(number):
        events = episodes[turn % len(episodes)]
        first, *rest = events[random.Random(turn).randrange(len(events) // 2) * (turn == number) :]
        for event in (first | {"reset": True}, *rest):
            yield event | {"id": next(ids)}


class Program:
    """A process that listens on a `port` of its own, and can be killed and started again."""

    def __init__(self):
        with socket.create_server((HOST, 0)) as taken:
            self.port = taken.getsockname()[1]

    async def start(self):
        self.process = psutil.Popen(self.command, stderr=subprocess.DEVNULL)
        while not await self.is_ready():
            assert self.process.poll() is None, self.command
            await asyncio.sleep(0.05)
        return self

    async def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def close(self):
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()


class Broker(Program):
    def __init__(self, scratch):
        super().__init__()
        lines = f"listener {self.port} {HOST}", "allow_anonymous true", "set_tcp_nodelay true", ""
        (file := scratch / "mosquitto.conf").write_text("\n".join(lines))
        self.command = [shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", file]


class Server(Program):
    def __init__(self, model, log, broker):
        super().__init__()
        self.broker, self.log = broker, log
        self.command = [
            *("taskset", "-c", str(SERVER_CORE), sys.executable, "-m", "nextact", "serve", model),
            *(f"--port={self.port}", f"--record={log}", f"--mqtt=mqtt://{HOST}:{broker.port}"),
        ]

    async def is_ready(self):
        with suppress(OSError, EOFError), closing(Http(self, "")) as client:
            return b'"ok"' in await client.request("GET", "/healthz")

    def seconds(self):
        return sum(self.process.cpu_times()[:2])


class Reply(msgspec.Struct):
    id: int | None = None
    status: int = 200
    retry_after: int | None = None


read_reply = msgspec.json.Decoder(Reply).decode


class Http:
    """One session's client. It is bare, so that the delay that is measured is the server's."""

    def __init__(self, server, name):
        self.server, self.name, self.writer = server, name, None

    async def open(self):
        self.reader, self.writer = await asyncio.open_connection(HOST, self.server.port)

    async def request(self, method, path, body=b""):
        if not self.writer:
            await self.open()
        head = f"{method} {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}\r\n\r\n"
        self.writer.write(head.encode() + body)
        head = await self.reader.readuntil(b"\r\n\r\n")
        return await self.reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))

    async def send(self, event):
        path = f"/v1/sessions/{self.name}/events"
        return read_reply(await self.request("POST", path, msgspec.json.encode(event)))

    def close(self):
        if self.writer:
            self.writer.close()
        self.writer = None


class WebSocket(Http):
    async def open(self):
        url = f"ws://{HOST}:{self.server.port}/v1/sessions/{self.name}/ticks"
        self.socket = await websockets.connect(url, proxy=None, max_queue=None, open_timeout=60)
        self.writer = self.socket.transport

    async def send(self, event):
        if not self.writer:
            await self.open()
        await self.socket.send(msgspec.json.encode(event), text=True)
        while (reply := read_reply(await self.socket.recv())).id != event["id"]:
            pass  # A heartbeat, or the answer to an earlier try.
        return reply


class Gateway:
    """One connection to the broker, for all sessions."""

    def __init__(self, broker):
        self.broker, self.waiting, self.is_up = broker, {}, asyncio.Event()

    async def run(self):
        options = {"socket_options": [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]}
        while True:
            with suppress(aiomqtt.MqttError):
                async with aiomqtt.Client(HOST, self.broker.port, **options) as self.client:
                    self.client.pending_calls_threshold = 2 * CROWD
                    await self.client.subscribe("nextact/sessions/+/ticks", qos=1)
                    self.is_up.set()
                    async for message in self.client.messages:
                        key = (
                            message.topic.value.split("/")[2],
                            (reply := read_reply(message.payload)).id,
                        )
                        if (answer := self.waiting.pop(key, None)) and not answer.done():
                            answer.set_result(reply)
            self.is_up.clear()
            await asyncio.sleep(0.1)


class Mqtt:
    def __init__(self, server, name):
        self.gateway, self.name = server.gateway, name

    async def open(self):
        await self.gateway.is_up.wait()

    async def send(self, event):
        self.gateway.waiting[self.name, event["id"]] = answer = asyncio.Future()
        topic = f"nextact/sessions/{self.name}/events"
        await self.gateway.client.publish(topic, msgspec.json.encode(event), qos=1, timeout=60)
        return await answer

    def close(self):
        pass


TRANSPORTS = {"HTTP": Http, "WebSocket": WebSocket, "MQTT": Mqtt}


@asynccontextmanager
async def serving(model):
    os.sched_setaffinity(0, CLIENT_CORES)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(closing(await Broker(scratch).start()))
        server = stack.enter_context(closing(await Server(model, scratch / "log", broker).start()))
        server.gateway = Gateway(broker)
        relaying = asyncio.create_task(server.gateway.run())
        await server.gateway.is_up.wait()
        yield server
        relaying.cancel()
        await asyncio.wait([relaying])


class Station:
    """A session with its client, which sends each event once it has the answer to the last."""

    def __init__(self, server, transport, episodes, number):
        self.client, self.events = transport(server, f"bench-{number}"), replay(episodes, number)
        self.event, self.phase = next(self.events), random.Random(number).random()

    async def run(self, began, seconds, period, delays, statuses):
        """A delay counts from when the event was due, so a stall shows in all that it holds up."""
        due = began + self.phase * period
        while max(due, time.perf_counter()) < began + seconds:
            await asyncio.sleep(due - time.perf_counter())
            due = min(due, time.perf_counter())  # A timer may be a little early.
            statuses[(reply := await self.client.send(self.event)).status] += 1
            if reply.status == 200:
                delays.append((time.perf_counter(), time.perf_counter() - due))
                self.event = next(self.events)
            due = time.perf_counter() + reply.retry_after if reply.retry_after else due + period


async def load(server, stations, rate, seconds):
    """What comes of `rate` events a second, from all `stations` together."""
    delays, statuses, spent, began = [], Counter(), server.seconds(), time.perf_counter()
    period = len(stations) / rate
    await asyncio.gather(*(each.run(began, seconds, period, delays, statuses) for each in stations))
    assert {*statuses} <= {200, 503}, statuses
    answered, delays = np.transpose(delays)
    return SimpleNamespace(
        ms=1000 * np.percentile(delays, [50, 95, 99]),
        cpu=1000 * (server.seconds() - spent) / len(delays),
        rate=np.sum(answered < began + seconds) / seconds,
        refused=statuses[503] / statuses.total(),
    )


async def measured(model, episodes, transport, sessions, seconds):
    async def opened(numbers):
        stations = [Station(server, transport, episodes, number) for number in numbers]
        await asyncio.gather(*(station.client.open() for station in stations))
        return stations

    async with serving(model) as server:
        stations = await opened(range(sessions))
        for station in stations:  # Or else all would open within the same second.
            await station.client.send(station.event)
            station.event = next(station.events)
        steady = await load(server, stations, sessions, seconds)
        cells = [*(f"{ms:.1f}" for ms in steady.ms), f"{steady.cpu:.2f}"]
        if sessions == SESSIONS:
            most = (await load(server, stations, 1e6, seconds / 5)).rate
            stations += await opened(range(sessions, CROWD))
            over = await load(server, stations, 2 * most, seconds / 2)
            cells += f"{most:.0f}", f"{over.rate:.0f}", f"{over.refused:.0%}"
            cells += [f"{over.ms[2] / 1000:.1f}"]
        for station in stations:
            station.client.close()
    return cells, steady.ms[1] < 20 and steady.ms[2] < 50


async def speed(options):
    """An event a second from each session; then as many as are answered; then twice that many."""
    print(
        "| Model | Transport | Sessions | p50 ms | p95 ms | p99 ms | CPU ms an event | Most a "
        f"second | Offered twice that by {CROWD} sessions: answered a second | Refused | p99 s |\n"
        f"|---|---|{'--:|' * 9}"
    )
    for kind, name in product(options.models, options.transports):
        given = *prepared(options.folder, kind), TRANSPORTS[name]
        for sessions in (SESSIONS, SESSIONS // 2):
            cells, is_quick = await measured(*given, sessions, options.seconds or 30)
            print("|", " | ".join([kind, name, str(sessions), *cells]), "|", flush=True)
            if is_quick:
                break


async def acknowledged_by(client, event, retries, passing=(503,)):
    """Send an `event` until it is answered. Only a `passing` refusal is tried again."""
    while True:
        with suppress(OSError, EOFError, aiomqtt.MqttError, websockets.WebSocketException):
            if (reply := await asyncio.wait_for(client.send(event), 5)).status not in passing:
                break
        client.close()
        retries[type(client).__name__] += 1
        await asyncio.sleep(0.5)
    assert reply.status == 200, reply


def client_of(server, number):
    return [*TRANSPORTS.values()][number % len(TRANSPORTS)](server, f"bench-{number}")


async def kill(options):
    """Sessions on all transports retry by id, while the server and the broker get SIGKILL."""
    model, episodes = prepared(options.folder, "labels")
    acknowledged, retries, is_over = {}, Counter(), False

    async def session(number, client):
        for event in replay(episodes, number):
            await acknowledged_by(client, event, retries)
            acknowledged.setdefault(client.name, []).append(event["action"])
            if is_over:
                return client.close()
            await asyncio.sleep(random.uniform(0, 1))
        return None

    async with serving(model) as server:
        sessions = asyncio.gather(*(session(n, client_of(server, n)) for n in range(SESSIONS)))
        rounds = [[server], [server.broker], [server.broker, server]] * 2
        for victims in rounds:
            await asyncio.sleep((options.seconds or 40) / len(rounds) * random.uniform(0.8, 1.2))
            for victim in victims:
                victim.close()
            for victim in victims:
                await victim.start()
        is_over = True
        await sessions
        server.close()
        logged = {}
        for episode in nextact.read(server.log).values():
            logged.setdefault(episode.subject, []).extend(episode.segments.actions.tolist())
    lost = twice = 0
    same = sum(sent == logged.get(name) for name, sent in acknowledged.items())
    for name, sent in acknowledged.items():
        sent, kept = Counter(sent), Counter(logged.get(name, ()))
        lost, twice = lost + (sent - kept).total(), twice + (kept - sent).total()
    kills = Counter(type(victim).__name__ for victims in rounds for victim in victims)
    print(f"Kills: {dict(kills)}. Tries that failed: {dict(retries)}.")
    print(f"{sum(map(len, acknowledged.values())):,} acknowledged; {lost} lost; {twice} twice.")
    print(f"The log has exactly the acknowledged actions, in order, for {same} of {SESSIONS}.")


async def memory(options):
    """Sessions take turns on all transports. One ends, and another opens, each 1,000 events."""
    model, episodes = prepared(options.folder, options.model)
    numbers, retries, tenth = iter(range(1, options.events + 1)), Counter(), options.events // 10

    def opened(number):
        events = replay(episodes, number)
        return client_of(server, number), never_reset(events) if options.endless else events

    async def sender():
        for number in numbers:
            client, events = session = waiting.popleft()
            await acknowledged_by(client, next(events), retries, (429, 503))
            if client.name == newest[0] and number >= newest[1] + 1000 and not options.endless:
                client.close()
                with closing(Http(server, "")) as ender:
                    await ender.request("DELETE", f"/v1/sessions/{client.name}")
                session = opened(number)
                newest[:] = session[0].name, number
            waiting.append(session)
            if number % tenth == 0:
                megabytes = server.process.memory_info().rss / 2**20
                cost = 1000 * server.seconds() / number
                print(
                    f"{number:>9,} events {megabytes:6.1f} MB {cost:5.2f} CPU ms each", flush=True
                )

    async with serving(model) as server:
        waiting = deque(map(opened, range(4 if options.endless else SESSIONS)))
        newest = [waiting[-1][0].name, 0]
        await asyncio.gather(*(sender() for _ in range(min(8, len(waiting)))))
        for client, _ in waiting:
            client.close()
    print(f"Tries that failed: {dict(retries)}.")


def never_reset(events):
    for number, event in enumerate(events):
        kept = {key: value for key, value in event.items() if key not in ("reset", "start")}
        yield kept | {"time": number * (1 if "row" in event else 20)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "kill", "memory"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--models", nargs="+", choices=DATASETS, default=[*DATASETS])
    parser.add_argument("--transports", nargs="+", choices=TRANSPORTS, default=[*TRANSPORTS])
    parser.add_argument("--model", choices=DATASETS, default="labels")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--endless", action="store_true", help="4 sessions, whose cycles never end")
    options = parser.parse_args()
    warnings.simplefilter("ignore", nextact.NextactWarning)
    uvloop.run({"speed": speed, "kill": kill, "memory": memory}[options.what](options))
