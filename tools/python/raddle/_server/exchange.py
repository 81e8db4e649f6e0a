"""One HTTP request, with a bound on what its client may send, and on how long it may keep the server waiting."""

import asyncio
import json
from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from .errors import ApiError
from .settings import Settings

# The last keeps nginx from holding a stream back.
STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


async def read_json_body(request: Request, settings: Settings) -> bytes:
    # A web page can make its visitor's browser post other types to any address, this machine's included.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise ApiError(415, "Send the body with the header 'Content-Type: application/json'.")
    too_large = f"The body is larger than the server's limit of {settings.max_body_bytes} bytes."
    if int(request.headers.get("content-length", 0)) > settings.max_body_bytes:
        raise ApiError(413, too_large, code="body_too_large")
    body = bytearray()
    try:
        async with asyncio.timeout(settings.client_timeout_seconds):
            async for chunk in request.stream():
                body += chunk
                if len(body) > settings.max_body_bytes:
                    raise ApiError(413, too_large, code="body_too_large")
    except TimeoutError:
        message = f"The body did not arrive within {settings.client_timeout_seconds:g} seconds."
        raise ApiError(408, message, headers={"Connection": "close"}) from None
    except ClientDisconnect:
        raise ApiError(400, "The connection closed before the body had arrived.") from None
    return bytes(body)


class Writer:
    """Sends either one JSON body, or a stream of server-sent events."""

    def __init__(self, send: Send, timeout_seconds: float) -> None:
        self._send, self._timeout_seconds = send, timeout_seconds
        self.is_streaming = False

    async def send_json(self, content: object) -> None:
        response = JSONResponse(content)
        await self._put({"type": "http.response.start", "status": 200, "headers": response.raw_headers})
        await self._put({"type": "http.response.body", "body": response.body})

    async def start_stream(self) -> None:
        self.is_streaming = True
        await self._put({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS})

    async def send_event(self, content: object) -> None:
        # In ASCII, since some clients also break lines at U+2028 and its like.
        event = f"data: {json.dumps(content, separators=(',', ':'))}\n\n"
        await self._put({"type": "http.response.body", "body": event.encode(), "more_body": True})

    async def end_stream(self) -> None:
        await self._put({"type": "http.response.body", "body": b"data: [DONE]\n\n"})

    async def _put(self, message: Message) -> None:
        async with asyncio.timeout(self._timeout_seconds):
            await self._send(message)


class CancellableResponse(Response):
    """Runs `respond`, and cancels it as soon as the client goes, whether or not anything has been sent."""

    def __init__(self, respond: Callable[[Writer], Awaitable[None]], settings: Settings) -> None:
        super().__init__()
        self._respond, self._timeout_seconds = respond, settings.client_timeout_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def await_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        async with asyncio.TaskGroup() as group:
            responder = group.create_task(self._respond_or_explain(scope, receive, send))
            watcher = group.create_task(await_disconnect())
            responder.add_done_callback(lambda _: watcher.cancel())
            watcher.add_done_callback(lambda _: responder.cancel())

    async def _respond_or_explain(self, scope: Scope, receive: Receive, send: Send) -> None:
        writer = Writer(send, self._timeout_seconds)
        try:
            try:
                await self._respond(writer)
            except ApiError as error:
                if writer.is_streaming:
                    await writer.send_event(error.body)
                    await writer.end_stream()
                else:
                    await error.response()(scope, receive, send)
        except TimeoutError:
            pass  # The client has stopped reading, and uvicorn closes a connection whose response is unfinished.
