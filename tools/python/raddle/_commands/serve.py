"""`raddle serve`."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

from .._errors import Error
from .options import add_engine_options, between, count, open_engine, seconds

EXAMPLE = "raddle serve chat.plan --port 8000"
SUMMARY = "Serves a plan over the OpenAI completions and chat-completions API."
KEY_VARIABLE = "RADDLE_API_KEY"


def add_options(parser: argparse.ArgumentParser) -> None:
    def add(name: str, metavar: str, meaning: str, kind: Callable[[str], object] = str, default: object = None) -> None:
        suffix = "" if default is None else f" (default: {default})"
        parser.add_argument(name, metavar=metavar, type=kind, default=default, help=meaning + suffix)

    add("--host", "ADDRESS", "The address to listen on", default="127.0.0.1")
    add("--port", "N", "The port, or 0 for a free one", between(0, 65535), 8000)
    add("--api-key", "KEY", f"The key that clients must send; prefer {KEY_VARIABLE}, which other users cannot see")
    add("--model-name", "NAME", "What clients call the model (default: its name in the plan)")
    add("--max-body-bytes", "N", "The largest request", count, 4 << 20)
    add("--max-prompt-tokens", "N", "The longest prompt (default: what the context allows)", count)
    add("--max-queue", "N", "The most completions that may be running or waiting", count, 256)
    add(
        "--client-timeout",
        "SECONDS",
        "How long a client may take to send its body, or leave a stream unread",
        seconds,
        60,
    )
    add("--drain-timeout", "SECONDS", "How long requests may go on after SIGTERM", between(0, 10**6), 60)
    add_engine_options(parser)


def run(options: argparse.Namespace) -> None:
    key = os.environ.get(KEY_VARIABLE) if options.api_key is None else options.api_key
    if key is not None and (not key or key != key.strip()):
        raise Error(f"the API key, from --api-key or {KEY_VARIABLE}, is empty, or starts or ends with white space")
    if not options.host:
        raise Error("--host is empty; to listen on every address, give 0.0.0.0")

    from .._server.listener import serve
    from .._server.settings import Settings

    with open_engine(options) as engine:
        settings = Settings(
            host=options.host,
            port=options.port,
            api_key=None if key is None else os.fsencode(key),
            model_name=options.model_name or engine.model_name or Path(options.plan).stem,
            max_body_bytes=options.max_body_bytes,
            max_prompt_tokens=options.max_prompt_tokens,
            max_queue=options.max_queue,
            client_timeout_seconds=options.client_timeout,
            drain_timeout_seconds=options.drain_timeout,
        )
        serve(engine, settings)
