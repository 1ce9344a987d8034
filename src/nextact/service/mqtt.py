"""A service over MQTT 5, as a client of a broker.

The broker hears that an event was received only once that is recorded and its answer is with the
broker. Until then the broker keeps the event, and delivers it again after any break.
"""

import asyncio
import logging
import math
import socket
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import aiomqtt
import msgspec
from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from nextact.service.answers import Answer, RefusedError, as_json
from nextact.service.broker import BrokerAddress
from nextact.service.incoming import BESIDE_FRAME, LATE_SECONDS
from nextact.service.sessions import Service
from nextact.service.subscriptions import Subscription
from nextact.utils.seconds import DAY

PART = "mqtt"
# So many events may be in hand, and their bytes. The broker holds back further ones of QoS 1.
MOST_IN_HAND, MOST_BYTES = 2000, 256 * 2**20
# A broker may fall behind by so many messages. Then the connection is made afresh.
MOST_UNCONFIRMED = 10_000
# The status is published this often. Its way back shows how long events wait at the broker.
STATUS_SECONDS = 1.0
# The pause before connecting again doubles from the first to the last.
FIRST_PAUSE, LAST_PAUSE = 0.1, 2.0
KEEP_ALIVE_SECONDS = 15
# The broker is asked to keep events for so long while the service is away.
KEPT_SECONDS = DAY
# When the service stops, the events in hand get so long to finish.
CLOSING_SECONDS = 2.0

_OFFLINE = as_json({"status": "offline", "time": None})
_FIRED = b'"fired":true'
# The library's own log would tell of each break a second time.
_UNHEARD = logging.Logger("nextact.mqtt", logging.CRITICAL)


def mqtt_transport(url: str) -> Callable[[Service], Awaitable[object]]:
    """For the `transports` of a `Service`: events from a broker, and ticks to it.

    An event is acknowledged by its answer on `ticks`. The broker's PUBACK promises less. While the
    service is killed, away for up to a day, overloaded or out of disk, an event with QoS 1 stays
    with the broker; Mosquitto keeps 1,000, or `max_queued_messages`. If the broker is killed it may
    be lost. An event that may have waited over 5 s gets a stale tick, or 408 if it is an action or
    row with no time. A retained event is not taken again.

    The service must be allowed to read its own `status` topic. It reconnects by itself, and is
    "degraded" until then. In Mosquitto, `set_tcp_nodelay true` saves up to 40 ms.

    Args:
        url: As in "mqtt://localhost" or "mqtts://user@broker.example.com/prefix". The password is
            the environment's `NEXTACT_MQTT_PASSWORD`. With TLS, the query may name a `cafile` in
            place of the system's authorities, and the service's own `certfile` and `keyfile`. Each
            server needs its own prefix, from which its `client_id` is made unless the query has
            one.

    Raises:
        InputError: The address cannot be used. A broker that is away is no error: it is awaited.
    """
    broker = BrokerAddress.parse(url)
    return lambda service: _keep_connected(service, broker)


async def _keep_connected(service: Service, broker: BrokerAddress) -> NoReturn:
    service.report(PART, f"Connecting to {broker}.", level=logging.INFO)
    heard, pause, task = -math.inf, FIRST_PAUSE, asyncio.current_task()
    while True:
        connection = _Connection(service, broker, heard)
        try:
            await connection.run()
        except* (aiomqtt.MqttError, RefusedError) as errors:
            problem = f"No connection to {broker}: {str(errors.exceptions[0]).rstrip('.')}."
        if task and task.cancelling():  # A failure to disconnect has taken the place of this.
            raise asyncio.CancelledError
        piling_up = f"Events are piling up at {broker}."
        service.report(PART, piling_up if connection.has_overflowed else problem)
        await connection.finish()
        has_lasted = connection.has_overflowed or connection.heard > connection.opened + LAST_PAUSE
        pause = FIRST_PAUSE if has_lasted else min(2 * pause, LAST_PAUSE)
        heard = connection.heard
        await asyncio.sleep(pause)


class _Status(msgspec.Struct):
    status: str
    time: float


@dataclass
class _Receipt:
    """What the broker is owed for its message `number`, once that `is_due`."""

    number: int
    is_due: bool = False


class _Connection:
    """One connection of a `service` to a `broker`.

    Attributes:
        opened: When it was begun, as a Unix time.
        heard: When the latest status that has come back was published. The broker delivers in
            order, so whatever follows it reached the broker after that.
        has_overflowed: More came than it could hold, so it ends once it has answered what it has.
    """

    def __init__(self, service: Service, broker: BrokerAddress, heard: float) -> None:
        self._service, self._broker, self.heard = service, broker, heard
        self._status_topic = f"{broker.prefix}/status"
        self._sessions_topic = f"{broker.prefix}/sessions/"
        self.opened, self._denied = time.time(), -math.inf
        self._is_taking, self._is_subscribed, self.has_overflowed = True, False, False
        self._bytes = 0
        self._ticks: Subscription | None = None
        self._in_hand: set[asyncio.Task[None]] = set()
        self._latest: dict[str, asyncio.Task[None]] = {}  # Of each session.
        self._receipts: deque[_Receipt] = deque()
        self._unconfirmed: dict[int, _Receipt | None] = {}  # By the number of what was published.
        self._closing_status: int | None = None  # Its number, once an overflow has published it.
        wishes = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        wishes.SessionExpiryInterval, wishes.ReceiveMaximum = KEPT_SECONDS, MOST_IN_HAND
        self._client = aiomqtt.Client(
            broker.host,
            broker.port,
            username=broker.username,
            password=broker.password,
            identifier=broker.client_id,
            tls_context=broker.tls,
            protocol=aiomqtt.ProtocolVersion.V5,
            clean_start=False,
            properties=wishes,
            keepalive=KEEP_ALIVE_SECONDS,
            will=aiomqtt.Will(self._status_topic, _OFFLINE, qos=1, retain=True),
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            logger=_UNHEARD,
        )
        # aiomqtt would acknowledge each message on arrival, so messages go through its paho client.
        self._paho = self._client._client
        self._paho.manual_ack_set(True)
        self._paho.on_message, self._paho.on_publish = self._on_message, self._on_publish
        self._paho.on_socket_register_write = self._on_output
        self._loop = asyncio.get_running_loop()

    async def run(self) -> None:
        """Take events until the connection fails, which raises an error, or this is cancelled."""
        try:
            with self._service.subscribe() as self._ticks:
                async with self._client:
                    try:
                        await self._converse(self._ticks)
                    except asyncio.CancelledError:
                        await self._take_leave()
                        raise
        except asyncio.CancelledError:
            for task in self._in_hand:
                task.cancel()
            raise
        finally:
            self._is_taking = False
            self._paho.disconnect()  # aiomqtt leaves the socket open if it has timed out.

    async def finish(self) -> None:
        """Apply the events in hand, since a broker that has crashed will not deliver them again."""
        await asyncio.gather(*self._in_hand)

    async def _converse(self, ticks: Subscription) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_reporting())
            group.create_task(self._give_ticks(ticks))
            with suppress(aiomqtt.MqttError):
                await anext(self._client.messages)  # None comes this way, but it raises at a break.
            raise aiomqtt.MqttError("It has been lost")

    async def _subscribe(self, topic: str) -> None:
        (reason,) = await self._client.subscribe(topic, qos=1)
        if reason != 1:
            raise aiomqtt.MqttError(f"It does not give {topic} with QoS 1 ({reason})")

    async def _take_leave(self) -> None:
        self._is_taking = False
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSING_SECONDS):
                await self.finish()
                # The receipts go first, so that the broker's confirmation covers them too.
                while self._receipts:
                    await asyncio.sleep(0.01)
                self._publish(self._status_topic, _OFFLINE, retain=True)
                while self._unconfirmed:
                    await asyncio.sleep(0.01)

    async def _keep_reporting(self) -> None:
        # In this order, only what the broker has kept for the service comes before the status.
        await self._subscribe(self._status_topic)
        self._publish_status()
        await self._subscribe(f"{self._sessions_topic}+/events")
        self._is_subscribed = True
        while True:
            self._publish_status()
            await asyncio.sleep(STATUS_SECONDS)
            if time.time() - max(self.heard, self.opened, self._denied) > LATE_SECONDS:
                self._service.report(
                    PART,
                    f"Messages take over {LATE_SECONDS:g} s to come from {self._broker}. Events "
                    f"are piling up there, or it does not pass on {self._status_topic}.",
                )

    async def _give_ticks(self, ticks: Subscription) -> None:
        async for name, body in ticks:
            if len(self._unconfirmed) >= MOST_UNCONFIRMED:
                break
            self._publish(self._ticks_topic(name), body, qos=int(_FIRED in body))
        raise aiomqtt.MqttError("It has fallen too far behind")

    def _on_output(self, _: object, __: object, connection: Any) -> None:
        """aiomqtt's own would go on to watch a socket that has been closed in the meantime."""

        def watch() -> None:
            if connection is self._paho.socket() and connection is not None:
                self._loop.add_writer(connection.fileno(), self._paho.loop_write)

        self._loop.call_soon_threadsafe(watch)

    def _on_message(self, _: object, __: object, message: MQTTMessage) -> None:
        is_full = self._bytes > MOST_BYTES or len(self._in_hand) >= MOST_IN_HAND
        if is_full and message.qos and self._is_taking:
            # No broker holds back bytes, and some send too many. The next connection gets the rest.
            self._is_taking, self.has_overflowed = False, True
            self._settle(None)
        if not self._is_taking:
            return
        receipt = _Receipt(message.mid) if message.qos else None
        self._receipts += [receipt] if receipt else []
        name = message.topic.removeprefix(self._sessions_topic).removesuffix("/events")
        # A retained message is one that the broker repeats to each new subscription.
        if message.retain or "/" in name:
            if message.topic == self._status_topic and not message.retain:
                self._hear(bytes(message.payload))
            self._settle(receipt)
        elif is_full:
            error = RefusedError("The server is overloaded. Send it again later.", 503, None, 1)
            self._give_answer(name, Answer.refusing(error), receipt)
        else:
            self._bytes += len(message.payload)
            answering = self._answer(name, message, receipt, self._latest.get(name), self.heard)
            self._in_hand.add(task := asyncio.create_task(answering))
            self._latest[name] = task

    async def _answer(
        self,
        name: str,
        message: MQTTMessage,
        receipt: _Receipt | None,
        before: asyncio.Task[None] | None,
        sent_after: float,
    ) -> None:
        properties = getattr(message.properties, "UserProperty", ())
        if before:
            await before
        while True:
            answer = await self._service.send(
                name,
                bytes(message.payload),
                fields={key: value for key, value in properties if key in BESIDE_FRAME},
                via=self._ticks,
                is_late=time.time() - sent_after > LATE_SECONDS,
                is_backlog=sent_after < self.opened,
            )
            # The broker has accepted it, so its sender may never try again.
            if answer.status != 503 or not receipt:
                break
            await asyncio.sleep(answer.retry_after or 1)
        self._bytes -= len(message.payload)
        self._in_hand.discard(task := asyncio.current_task())
        if self._latest[name] is task:
            del self._latest[name]
        self._give_answer(name, answer, receipt)

    def _give_answer(self, name: str, answer: Answer, receipt: _Receipt | None) -> None:
        if receipt or len(self._unconfirmed) < MOST_UNCONFIRMED:
            self._publish(self._ticks_topic(name), answer.body, receipt=receipt)

    def _ticks_topic(self, name: str) -> str:
        return f"{self._sessions_topic}{name}/ticks"

    def _publish_status(self) -> int:
        status = _Status(self._service.health()["status"], time.time())
        return self._publish(self._status_topic, as_json(status), retain=True)

    def _hear(self, payload: bytes) -> None:
        with suppress(msgspec.DecodeError, UnicodeError):
            sent, now = msgspec.json.decode(payload, type=_Status).time, time.time()
            self.heard = min(sent, now)
            is_prompt = sent >= self.opened and now - sent <= LATE_SECONDS
            if is_prompt and self._is_subscribed and now - self._denied > LATE_SECONDS:
                self._service.report(PART, None)

    def _publish(
        self,
        topic: str,
        body: bytes,
        *,
        qos: int = 1,
        retain: bool = False,
        receipt: _Receipt | None = None,
    ) -> int:
        number: int = self._paho.publish(topic, body, qos, retain).mid
        self._unconfirmed[number] = receipt
        return number

    def _on_publish(self, _: object, __: object, number: int, reason: ReasonCode, ___: Any) -> None:
        if reason.is_failure:
            self._denied = time.time()
            self._service.report(PART, f"Publishing is refused by {self._broker}: {reason}.")
        self._settle(self._unconfirmed.pop(number, None))
        if number == self._closing_status:
            self._paho.disconnect()

    def _settle(self, receipt: _Receipt | None) -> None:
        """MQTT has messages acknowledged in the order they came."""
        if receipt:
            receipt.is_due = True
        while self._receipts and self._receipts[0].is_due:
            self._paho.ack(self._receipts.popleft().number, 1)
        if self.has_overflowed and not self._receipts and self._closing_status is None:
            # A socket closed at once loses the receipts on their way, and their events come again.
            # The broker reads in order, so once it confirms this, it has them all.
            self._closing_status = self._publish_status()
