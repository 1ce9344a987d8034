"""What a client sent, in whatever form, as the fields of one event and perhaps a picture."""

import base64
import hashlib
import time
import unicodedata
from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import msgspec
from rapidfuzz.distance import OSA

from nextact.live.follower import Follower, Message, MessageParser
from nextact.readers.cycles import LEAP
from nextact.readers.events import UNIX_TIME, FieldError
from nextact.readers.tables.cells import clean_name
from nextact.service.answers import RefusedError
from nextact.service.frames import MAGIC
from nextact.service.service_limits import MOST_KEYS, NAME_LENGTH, TEXT_LENGTH
from nextact.service.subscriptions import Subscription

# These would not be one part of an address or of an MQTT topic.
RESERVED = "/\\+#"
# What any bytes in an address that are not UTF-8 have become, so that names would merge.
UNREADABLE = "\ufffd"
# The fields that a transport carries beside a bare picture.
BESIDE_FRAME = ("id", "time", "stream")
# An event that has been on its way for longer gets a stale tick.
LATE_SECONDS = 5.0
# Delays that differ by less count as the same.
STEADY_SECONDS = 1.0
_SPELT = ("action", "alerts", "frame", "goal", "overlap", "reset", "start", "subject", "time")

Sent = bytes | str | Mapping[str, Any]


class Arrival(NamedTuple):
    """When an event came, by `time.monotonic()`, and how, as in `Service.send`."""

    time: float
    via: Subscription | None
    is_late: bool
    is_backlog: bool


def check_name(name: str) -> None:
    """Refuse a `name` that no session can have."""
    if UNREADABLE in name:
        raise FieldError("The session's name is not UTF-8. Percent-encode it as that.", "name")
    if name in (".", ".."):
        raise FieldError(f"Browsers and proxies rewrite the name {name}. Choose another.", "name")
    if not unicodedata.is_normalized("NFC", name):
        raise FieldError("The name's accents are separate characters. Compose them (NFC).", "name")
    is_plain = name.isprintable() and name == clean_name(name) and not {*name} & {*RESERVED}
    if not (is_plain and 0 < len(name) <= NAME_LENGTH):
        raise FieldError(
            f"A session's name is 1 to {NAME_LENGTH} printable characters, with no outer space "
            f"and none of {' '.join(RESERVED)}. Choose another.",
            "name",
        )


def fields_of(sent: Sent, parser: MessageParser, most_bytes: int) -> dict[str, Any]:
    """The keys and values of what was `sent`. A picture is under "frame"."""
    if isinstance(sent, Mapping):
        return dict(sent)
    if len(sent) > most_bytes:
        raise RefusedError(f"The event is over the limit of {most_bytes:,} bytes. Send less.", 413)
    if isinstance(sent, bytes) and sent.startswith(MAGIC):
        return {"frame": sent}
    try:
        text = sent if isinstance(sent, str) else sent.decode("utf-8-sig")
    except UnicodeError:
        raise FieldError("It is neither UTF-8 text, JPEG nor PNG. Send one of those.") from None
    if not text.strip():
        raise FieldError('It is empty. Write it like {"action": "cut", "start": 40}.')
    return dict(parser.fields(text))


def take_picture(fields: dict[str, Any]) -> bytes | None:
    """Remove the "frame" from an event's `fields`, and give its bytes. The rest must be small."""
    frame = fields.pop("frame", None)
    if len(fields) > MOST_KEYS:
        raise FieldError(f"It has over {MOST_KEYS} keys. Leave out those that are not used.")
    for key, value in fields.items():
        if isinstance(value, str | int) and len(str(value)) > TEXT_LENGTH:
            raise FieldError(f"Its {key!r} is over {TEXT_LENGTH} characters. Shorten it.", key)
    if frame is None or isinstance(frame, bytes):
        return frame
    try:
        # A browser's canvas gives a data: URL.
        return base64.b64decode(frame.rpartition(";base64,")[2])
    except (ValueError, AttributeError):
        raise FieldError('Its "frame" is not base64. Encode the JPEG or PNG.', "frame") from None


def check_spelling(message: Message, fields: Mapping[str, Any]) -> None:
    """Refuse a `message` with a key that is one slip from one that its `fields` lack.

    `live` warns of it, but a service's warnings do not reach the sender.
    """
    for key, meant in product(sorted(message.unknown_keys), _SPELT):
        if meant not in fields and OSA.distance(key.lower(), meant, score_cutoff=1) <= 1:
            raise FieldError(f"The key {key!r} is not known. Write {meant!r}, or drop it.", key)


def due_time(message: Message, picture: bytes | None, follower: Follower, now: float) -> float:
    """When a late `message`, with any `picture`, would have come by its `follower`'s clock.

    It is refused if it tells what happened but not when. Both that and `now` are by `monotonic()`.
    """
    event = message.event
    if not event.times() and (picture, event.action, event.row) != (None, None, None):
        raise RefusedError(
            'It has waited at the broker, so it did not happen now. Give its "time".', 408, "time"
        )
    if not follower.has_input:
        return now
    # One with no time came no earlier than the one before, and those after it may be as old.
    since = max(event.times(), default=follower.time) - follower.time
    starts_afresh = since < 0 and (event.reset or follower.session.cycle.is_empty)
    return now if starts_afresh else min(follower.arrival + max(since, 0.0), now)


class Delay(NamedTuple):
    """A session's events have come about so many `seconds` behind its clock `since` a time.

    That is known only where the sender keeps real time. Elsewhere, as in a replay, it is 0.
    """

    seconds: float = 0.0
    since: float = 0.0

    def after(self, message: Message, follower: Follower, now: float) -> "Delay":
        """The delay, once a `message` for this `follower` has come `now`."""
        clock, times = follower.now(now), follower.news_in(message.event).times()
        keeps_real_time = abs(clock - time.time()) < LEAP and times and max(times) >= UNIX_TIME
        seconds = clock - max(times) if keeps_real_time else 0.0
        return self if abs(seconds - self.seconds) < STEADY_SECONDS else Delay(seconds, now)

    def is_late(self, now: float) -> bool:
        """Whether events are held up. A delay that stays the same is a clock that was put back."""
        return self.seconds > LATE_SECONDS and now - self.since < LATE_SECONDS


def identity_of(fields: Mapping[str, Any], picture: bytes | None) -> tuple[bytes, bytes] | None:
    """The id in an event's `fields`, if any, and a digest of them with its `picture`."""
    if fields.get("id") is None:
        return None
    try:
        text = msgspec.json.encode(fields, order="sorted")
    except (TypeError, UnicodeError, RecursionError):
        raise FieldError("It holds something that is not JSON. Give plain values.") from None
    return msgspec.json.encode(fields["id"]), hashlib.sha256(text + (picture or b"")).digest()[:16]
