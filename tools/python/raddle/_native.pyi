"""libraddle's C API. No call holds the GIL while it is in the runtime, and a failure raises `raddle.Error`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, final

@final
class Token:
    """The next token of one request."""

    @property
    def request(self) -> int: ...
    @property
    def token(self) -> int: ...
    @property
    def log_probability(self) -> float:
        """Under the model's own distribution, whatever the sampling settings."""
    @property
    def finish(self) -> Literal["stop", "length"] | None:
        """Why this is the request's last token, if it is."""

@final
class EngineInfo:
    """The engine at one moment. The counts of tokens and recoveries are since it was opened."""

    @property
    def vocabulary(self) -> int: ...
    @property
    def max_sequence_tokens(self) -> int:
        """The most that a prompt and its new tokens may come to."""
    @property
    def cache_tokens(self) -> int: ...
    @property
    def cache_tokens_in_use(self) -> int: ...
    @property
    def requests_running(self) -> int: ...
    @property
    def requests_waiting(self) -> int: ...
    @property
    def tokens_computed(self) -> int: ...
    @property
    def tokens_reused(self) -> int: ...
    @property
    def recoveries(self) -> int: ...

@final
class Engine:
    """A plan that generates, with its cache and its queue. Any thread may submit, cancel or describe during a step."""

    def __init__(
        self,
        plan: str | os.PathLike[str],
        *,
        weights: str | os.PathLike[str] | None = None,
        threads: int = 0,
        hang_timeout_seconds: float = 0.0,
        cache_tokens: int = 0,
        step_tokens: int = 0,
        step_requests: int = 0,
    ) -> None:
        """A number that is 0 takes its default. A plan holds native code: trust it as you would a shared library."""
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
    def submit(
        self,
        prompt: Sequence[int],
        max_new_tokens: int,
        *,
        stop_tokens: Sequence[int] = (),
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
    ) -> int:
        """Queues a request and returns its number. It is refused only if it could never run."""
    def cancel(self, request: int) -> None:
        """No later step gives it a token. Accepts a request that has ended."""
    def step(self) -> list[Token]:
        """Runs the model once, unless there are no requests, and gives at most one token for each.

        If it fails, the error's `requests` have ended, and the others go on at the next step.
        """
    def describe(self) -> EngineInfo: ...
    def read_file(self, name: str) -> bytes | None:
        """A file that came with the model, such as "tokenizer.json"."""
    @property
    def model_name(self) -> str: ...
    @property
    def stop_tokens(self) -> list[int]:
        """The model's own. A request stops at them only if it is given them."""

@final
class Session:
    """What `raddle.Plan` wraps."""

    def __init__(
        self,
        plan: str | os.PathLike[str],
        *,
        weights: str | os.PathLike[str] | None = None,
        threads: int = 0,
        hang_timeout_seconds: float = 0.0,
    ) -> None: ...
    def close(self) -> None: ...
    def run(self, inputs: Mapping[str, Any], ml_dtypes: bool = False) -> dict[str, Any]:
        """With `ml_dtypes`, an output of bfloat16 is a NumPy array too."""
    @property
    def input_names(self) -> list[str]: ...
    @property
    def output_names(self) -> list[str]: ...
