"""Puts the server together, runs it on uvicorn, and drains it at SIGTERM."""

import asyncio
import logging
import signal
import socket
import sys

import uvicorn

from .._errors import Error
from .._native import Engine
from .._text.codec import Codec
from .app import create_app
from .completions import Completions
from .errors import ApiError
from .gate import Gate, is_loopback
from .metrics import Metrics
from .scheduler import Scheduler
from .settings import Settings

# After the drain, for telling the remaining clients why they get no more.
FAREWELL_SECONDS = 2
# How long the engine's thread may wait for the GIL between two steps. Python's default would often double a step.
SWITCH_SECONDS = 0.0005


class DrainingServer(uvicorn.Server):
    """Stops listening at a signal, lets the requests that it has go on for a time, and then ends them with an error."""

    def __init__(self, config: uvicorn.Config, scheduler: Scheduler, drain_seconds: int) -> None:
        super().__init__(config)
        self._scheduler, self._drain_seconds = scheduler, drain_seconds

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        async with self._scheduler.running():
            await super().serve(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        error = ApiError(503, "The server is shutting down.", code="shutting_down", headers={"Retry-After": "1"})
        asyncio.get_running_loop().call_later(self._drain_seconds, self._scheduler.fail_all, error)
        print(f"raddle: stopping; requests have {self._drain_seconds} s to finish", file=sys.stderr)
        await super().shutdown(sockets)


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise Error(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from error
    # Connections inherit this, and then send each token at once.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(engine: Engine, settings: Settings) -> None:
    """Returns once the server has drained."""
    logging.basicConfig(format="raddle: %(message)s")
    sys.setswitchinterval(SWITCH_SECONDS)
    codec, metrics = Codec(engine.read_file), Metrics(engine)
    routes = "completions and chat" if codec.chat_format else "completions only: it has no chat template"
    scheduler = Scheduler(engine, metrics, settings.max_queue)
    app = create_app(Completions(scheduler, codec, engine.describe(), settings), scheduler, metrics, settings)

    with listen(settings.host, settings.port) as listener:
        address, port = listener.getsockname()[:2]
        config = uvicorn.Config(
            Gate(app, settings.api_key, is_loopback(address), metrics),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=settings.drain_timeout_seconds + FAREWELL_SECONDS,
        )
        server = DrainingServer(config, scheduler, settings.drain_timeout_seconds)
        # uvicorn passes a signal on once it has drained, and by then that signal has had its effect.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)

        if settings.api_key is None and not is_loopback(address):
            print(f"raddle: warning: there is no API key, so all who reach {address} can use this", file=sys.stderr)
        url = f"http://[{address}]:{port}/v1" if ":" in address else f"http://{address}:{port}/v1"
        print(f"raddle: serving {settings.model_name} at {url} ({routes})", file=sys.stderr)
        server.run([listener])
