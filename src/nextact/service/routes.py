"""A service over HTTP and WebSocket."""

import asyncio
import math
from contextlib import ExitStack, suppress

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.status import WS_1013_TRY_AGAIN_LATER
from starlette.websockets import WebSocket, WebSocketDisconnect

from nextact.errors import NextactError
from nextact.readers.events import FieldError, converted, event_fields
from nextact.service.answers import Answer, RefusedError, as_json
from nextact.service.history import HistoryQuestion, forecast_history
from nextact.service.openapi import openapi
from nextact.service.page import page_routes
from nextact.service.service_limits import EVENT_BYTES, FRAME_BYTES
from nextact.service.sessions import Service
from nextact.service.subscriptions import SessionTick, Subscription
from nextact.web import Access, json_response, web_app

# So many whole histories may be in hand. One is worked on at a time.
MOST_FORECASTS = 32
# A client that has fallen behind has so long to take the message that closes its socket.
CLOSING_SECONDS = 5.0
# The bodies that are still arriving may hold so many bytes together.
MOST_ARRIVING = 256 * 2**20


def service_app(service: Service, access: Access | None = None) -> Starlette:
    """An ASGI application for a `service`, which it runs for as long as it does itself.

    To mount it in another, make `service.running` that one's lifespan.

    Watching the live page changes no client's answers, uses up no alert and keeps no session open.
    The page's own forecasts take at most 5% of the server's time for the list, and about as much
    for single sessions. So among hundreds of silent sessions with no alerts, "overdue" may show
    minutes late there.

    Args:
        service: What answers.
        access: Who may call. The default is this machine, or whoever has `NEXTACT_TOKEN`.
    """
    routes = _Routes(service, access := access or Access())
    return web_app(
        [
            # As a path, a name with a slash is refused for that, and not merely unknown.
            Route("/v1/sessions/{name:path}/events", routes.event, methods=["POST"]),
            Route("/v1/sessions/{name}", routes.session, methods=["GET", "DELETE"]),
            WebSocketRoute("/v1/sessions/{name}/ticks", routes.ticks),
            Route("/v1/forecast", routes.forecast, methods=["POST"]),
            Route("/healthz", routes.health),
            Route("/metrics", routes.metrics),
            Route("/openapi.json", routes.openapi),
            *page_routes(service, access),
        ],
        access=access,
        most_bytes=FRAME_BYTES,
        lifespan=service.running,
    )


class _Routes:
    def __init__(self, service: Service, access: Access) -> None:
        self._service, self._access = service, access
        self._forecasting, self._forecasts, self._arriving = asyncio.Lock(), 0, 0

    async def event(self, request: Request) -> Response:
        try:
            body = await self._body(request, self._service.most_bytes)
        except RefusedError as error:
            return _response(Answer.refusing(error))
        name, fields = request.path_params["name"], request.query_params
        return _response(await self._service.send(name, body, fields=fields))

    async def session(self, request: Request) -> Response:
        name, since = request.path_params["name"], request.query_params.get("since")
        if request.method == "DELETE":
            return _response(await self._service.end(name))
        if since is None:
            # A HEAD has no body, so it must not count as having told of any alert.
            return _response(
                await self._service.tick(name, math.inf if request.method == "HEAD" else None)
            )
        with suppress(ValueError):
            if math.isfinite(seconds := float(since)):
                return _response(await self._service.tick(name, seconds))
        error = FieldError('"since" is no number. Give the "time" of a tick.', "since")
        return _response(Answer.refusing(error))

    async def ticks(self, socket: WebSocket) -> None:
        name = socket.path_params["name"]
        with ExitStack() as stack:
            try:
                ticks = stack.enter_context(self._service.subscribe(name))
            except NextactError as error:
                return await socket.send_denial_response(_response(Answer.refusing(error)))
            await socket.accept()
            jobs = self._take_events(socket, name, ticks), _give_ticks(socket, ticks)
            tasks = [asyncio.create_task(job) for job in jobs]
            for task in tasks:
                stack.callback(task.cancel)
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                with suppress(WebSocketDisconnect):
                    task.result()
        return None

    async def forecast(self, request: Request) -> Response:
        try:
            body = await self._body(request, EVENT_BYTES)
            if self._forecasts >= MOST_FORECASTS:
                raise RefusedError("Too many histories are waiting. Try later.", 503, retry_after=1)
            self._forecasts += 1
            try:
                async with self._forecasting:
                    return _response(Answer(await asyncio.to_thread(self._forecast, body)))
            finally:
                self._forecasts -= 1
        except NextactError as error:
            return _response(Answer.refusing(error))

    async def health(self, _: Request) -> Response:
        health = self._service.health()
        return json_response(health, 503 if health["status"] == "unavailable" else 200)

    async def metrics(self, _: Request) -> Response:
        text = generate_latest(self._service.metrics.registry)
        return Response(text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def openapi(self, request: Request) -> Response:
        schema, root = self._service.served.model.schema, request.scope.get("root_path", "")
        return json_response(openapi(schema, has_token=self._access.has_token, root=root))

    def _forecast(self, body: bytes) -> bytes:
        question = converted(event_fields(body), HistoryQuestion)
        return as_json(forecast_history(self._service.served.settings, question))

    async def _body(self, request: Request, most: int) -> bytes:
        chunks, size = [], 0
        try:
            async for chunk in request.stream():
                size, self._arriving = size + len(chunk), self._arriving + len(chunk)
                chunks.append(chunk)
                if size > most:
                    raise HTTPException(
                        413, f"The body is over the limit of {most:,} bytes. Send less."
                    )
                if self._arriving > MOST_ARRIVING:
                    raise RefusedError("Too many uploads are under way.", 503, retry_after=1)
        finally:
            self._arriving -= size
        return b"".join(chunks)

    async def _take_events(self, socket: WebSocket, name: str, ticks: Subscription) -> None:
        while (message := await socket.receive())["type"] == "websocket.receive":
            event = message.get("bytes") or message.get("text") or ""
            # It is finished even if the socket closes, as a request would be.
            answer = await asyncio.shield(self._service.send(name, event, via=ticks))
            ticks.put(SessionTick(name, answer.body))
            await ticks.emptied()  # Whoever does not read their answers is not read either.
            if ticks.overflowed:
                await asyncio.sleep(CLOSING_SECONDS)
                return


async def _give_ticks(socket: WebSocket, ticks: Subscription) -> None:
    # uvicorn raises this if it has closed the socket itself, as for a ping that got no answer.
    with suppress(RuntimeError):
        async for tick in ticks:
            await socket.send_text(tick.body.decode())
        await socket.close(WS_1013_TRY_AGAIN_LATER, "The client fell behind. Connect again.")


def _response(answer: Answer) -> Response:
    headers = {"Retry-After": str(answer.retry_after)} if answer.retry_after else None
    return Response(answer.body, answer.status, headers, "application/json")
