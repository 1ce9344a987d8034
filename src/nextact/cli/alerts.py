"""Alerts as people type them: "falling", "falling or fallen, lead=2" or "fallen, for=30s"."""

import re
from collections.abc import Iterable

from nextact.cli.times import parse_duration
from nextact.errors import InputError, unknown
from nextact.live.alerts import Alert

# Each key, with the argument of `Alert` that it sets.
KEYS = {key: key for key in ("lead", "threshold", "recognition", "budget")} | {"for": "lasting"}
_LAST_SETTING = re.compile(r"(.+),\s*([a-z]+)\s*=\s*([^,=]*)", re.DOTALL)


def parse_alerts(texts: Iterable[str], **defaults: float | None) -> list[Alert]:
    """An alert for each of `texts`. The `defaults` that are not None hold where it sets none."""
    alerts = []
    for text in texts:
        own: dict[str, float] = {}
        while found := _LAST_SETTING.fullmatch(text):
            text, key, value = found.groups()
            if key not in KEYS:
                raise unknown("setting of an alert", key, KEYS)
            own.setdefault(KEYS[key], _number(key, value))
        if own.get("lasting") and own.keys() & {"lead", "threshold"}:
            raise InputError(
                f"The alert for {text!r} waits, so it has no lead or threshold. Leave them out, "
                "or give a second --alert that warns."
            )
        given = {name: value for name, value in defaults.items() if value is not None}
        alerts.append(Alert(text.strip(), **(given | own)))
    return alerts


def _number(key: str, text: str) -> float:
    if key in ("lead", "for"):
        return parse_duration(text, f"An alert's {key}")
    try:
        return float(text)
    except ValueError:
        raise InputError(f"An alert's {key} is {text!r}. Give a number.") from None
