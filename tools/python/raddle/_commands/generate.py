"""`raddle generate --prompt`. With `--input` instead, the `raddle` program generates by itself."""

import argparse
import json
import os
import signal
import sys

from .._errors import Error
from .options import MAX_COUNT, add_engine_options, between, count, open_engine

EXAMPLE = 'raddle generate chat.plan --chat --prompt "What is a loom?"'
SUMMARY = "Continues a text, or answers it, and prints the new text as it comes."
DEFAULT_NEW_TOKENS = 256


def text(argument: str) -> str:
    try:
        return os.fsencode(argument).decode()
    except UnicodeDecodeError as error:
        raise argparse.ArgumentTypeError(f"byte {error.start} is not UTF-8") from error


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--prompt", type=text, required=True, metavar="TEXT", help="The text to continue")
    add("--chat", action="store_true", help="Answer the prompt as a user's message, through the chat template")
    add("--system", type=text, metavar="TEXT", help="A system message; it implies --chat")
    add("--max-new-tokens", type=count, metavar="N", help=f"Default: {DEFAULT_NEW_TOKENS}, or what the context allows")
    add("--stop", type=text, action="append", default=[], metavar="TEXT", help="End before this; may be repeated")
    stops = parser.add_mutually_exclusive_group().add_argument
    token = between(0, MAX_COUNT)
    stops("--stop-token", type=token, action="append", metavar="ID", help="May be repeated (default: the plan's)")
    stops("--ignore-stop", action="store_true", help="Go on past the plan's stop tokens")
    add("--temperature", type=between(0.0, 1e6), metavar="X", help="Default: 0, greedy; or 1 with --top-k or --top-p")
    add("--top-k", type=between(0, MAX_COUNT), metavar="N", help="Sample from the N likeliest tokens")
    add("--top-p", type=between(1e-9, 1.0), metavar="X", help="Sample from this much of the probability")
    add("--seed", type=between(0, 2**64 - 1), default=0, metavar="N", help="For sampling (default: 0)")
    add("--json", action="store_true", help="Print the text, its tokens and their counts at the end, as JSON")
    add_engine_options(parser)


def run(options: argparse.Namespace) -> None:
    from .._text.codec import Codec
    from .._text.stream import TextStream

    with open_engine(options) as engine:
        codec = Codec(engine.read_file)
        chats = options.chat or options.system is not None
        if chats:
            turns = {"system": options.system, "user": options.prompt}
            prompt = codec.encode_chat([{"role": role, "content": t} for role, t in turns.items() if t is not None])
        else:
            prompt = codec.encode(options.prompt)
        room = engine.describe().max_sequence_tokens - len(prompt)
        samples = options.top_k is not None or options.top_p is not None
        engine.submit(
            prompt,
            options.max_new_tokens or max(1, min(DEFAULT_NEW_TOKENS, room)),
            stop_tokens=[] if options.ignore_stop else options.stop_token or engine.stop_tokens,
            temperature=float(samples) if options.temperature is None else options.temperature,
            top_k=options.top_k or 0,
            top_p=options.top_p or 1.0,
            seed=options.seed,
        )
        stream, finish = TextStream(codec, () if chats else prompt, list(filter(None, options.stop))), None
        pieces, tokens = [], []
        while not finish:
            for token in engine.step():
                piece, finish = stream.add(token.token, token.finish)
                pieces.append(piece)
                tokens.append(token.token)
                write("" if options.json else piece)
        report = {
            "text": "".join(pieces),
            "finish_reason": finish,
            "input_ids": prompt,
            "output_ids": tokens,
            "tokens_computed": engine.describe().tokens_computed,
        }
        write(json.dumps(report) + "\n" if options.json else "\n")


def write(piece: str) -> None:
    """In UTF-8, whatever the locale, and with no buffer."""
    try:
        data = piece.encode()
        while data:
            data = data[os.write(sys.stdout.fileno(), data) :]
    except BrokenPipeError:  # The reader has had enough.
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        raise Error(f"cannot write to standard output: {error.strerror}") from error
