"""Send actions to `nextact serve` over HTTP, each exactly once.

python client.py http://127.0.0.1:8000 bench-1 "take metal base" "fit motor"
"""

import json
import os
import sys
import time
import uuid
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen


def send(server, session, event, tries=30):
    """The tick for an event. Every try has the same id and time, so only one is applied."""
    now = {} if {"start", "end"} & event.keys() else {"time": time.time()}
    body = json.dumps({"id": str(uuid.uuid4())} | now | event).encode()
    request = Request(f"{server}/v1/sessions/{quote(session, safe='')}/events", body)
    if token := os.environ.get("NEXTACT_TOKEN"):
        request.add_header("Authorization", f"Bearer {token}")
    for attempt in range(tries):
        pause = min(0.1 * 2**attempt, 2)
        try:
            with urlopen(request, timeout=10) as response:
                return json.load(response)
        except HTTPError as refusal:
            if refusal.code != 429 and refusal.code < 500:
                raise ValueError(json.load(refusal)["error"]) from None
            pause = float(refusal.headers.get("Retry-After", pause))
        except (OSError, HTTPException):
            pass  # No answer came, so it may or may not have been applied.
        time.sleep(pause)
    raise TimeoutError(f"{server} does not answer.")


if __name__ == "__main__":
    server, session, *actions = sys.argv[1:]
    for action in actions:
        tick = send(server, session, {"action": action})
        print(f"After {action}: {tick['next'][0]['action'] if tick['next'] else 'nothing'}")
