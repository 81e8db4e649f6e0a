"""Options that several commands share."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from .._native import Engine

Number = TypeVar("Number", int, float)

MAX_COUNT = 2**31 - 1


def between(low: Number, high: Number) -> Callable[[str], Number]:
    """An option's type: a number of the same kind as the bounds, which are allowed."""

    def number(text: str) -> Number:
        value = type(low)(text)
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return value

    return number


count = between(1, MAX_COUNT)
seconds = between(1e-3, 1e6)


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plan", metavar="PLAN", help="A plan from `raddle translate --mode generate`")
    add = parser.add_argument_group("the engine").add_argument
    add("--weights", metavar="PATH", help="For a weightless plan: a safetensors file, or a folder of them")
    add("--threads", type=count, default=0, metavar="N", help="Threads for each device (default: they share the cores)")
    add("--hang-timeout", type=seconds, default=0, metavar="SECONDS", help="How long a device may keep others waiting")
    add("--cache-tokens", type=count, default=0, metavar="N", help="The positions that the cache holds")
    add("--step-tokens", type=count, default=0, metavar="N", help="The most tokens in one step")
    add("--step-requests", type=count, default=0, metavar="N", help="The most requests in one step")


def open_engine(options: argparse.Namespace) -> "Engine":
    from .._native import Engine

    return Engine(
        options.plan,
        weights=options.weights,
        threads=options.threads,
        hang_timeout_seconds=options.hang_timeout,
        cache_tokens=options.cache_tokens,
        step_tokens=options.step_tokens,
        step_requests=options.step_requests,
    )
