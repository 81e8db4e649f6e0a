"""Decides who may use the server, before any of a body is read, and counts the responses."""

import hashlib
import hmac
import ipaddress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import ApiError
from .metrics import Metrics

OPEN_PATHS = {"/health"}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"


class Gate:
    def __init__(self, app: ASGIApp, api_key: bytes | None, is_local: bool, metrics: Metrics) -> None:
        self._app, self._is_local, self._metrics = app, is_local, metrics
        # Digests have one length, so comparing them does not reveal the key's.
        self._key_digest = None if api_key is None else hashlib.sha256(api_key).digest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def count_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._metrics.responses.labels(message["status"]).inc()
            await send(message)

        is_guarded = scope["type"] == "http" and scope["path"] not in OPEN_PATHS
        refusal = self._find_refusal(Headers(scope=scope)) if is_guarded else None
        await (refusal.response() if refusal else self._app)(scope, receive, count_and_send)

    def _find_refusal(self, headers: Headers) -> ApiError | None:
        if self._key_digest is not None:
            scheme, _, key = headers.get("authorization", "").encode("latin-1").partition(b" ")
            matches = hmac.compare_digest(hashlib.sha256(key.strip()).digest(), self._key_digest)
            if matches and scheme.lower() == b"bearer":
                return None
            message = "The API key is missing or wrong; send it as 'Authorization: Bearer KEY'."
            return ApiError(401, message, code="invalid_api_key", headers={"WWW-Authenticate": "Bearer"})
        # A web site can point its own name at the loopback address, and then its pages could use the server.
        host = headers.get("host", "localhost")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if self._is_local and not is_loopback(name):
            return ApiError(403, "With no API key, this server answers only to localhost and the loopback addresses.")
        return None
