"""Steps the engine on a thread of its own, and hands each token to its request on the event loop.

Only `_step_until_closed` runs off the loop, so the tables here need no lock. Nothing waits for a client: text that has
not been read collects in its job, and is bounded by the job's `max_new_tokens`.
"""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from .._errors import Error, InvalidArgument
from .._native import Engine, Token
from .._text.stream import Finish, TextStream
from .errors import ApiError
from .metrics import Metrics

RETRY_SECONDS = 1


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_k: int
    top_p: float
    seed: int


@dataclass(frozen=True)
class Piece:
    """More text for one of a job's choices."""

    index: int
    text: str
    finish: Finish | None


@dataclass(eq=False)
class Job:
    """The choices of one HTTP request."""

    # Its places in the queue: one for each choice that has not ended.
    places: int
    # The engine's number for each choice.
    numbers: list[int] = field(default_factory=list)
    generated_tokens: int = 0
    inbox: asyncio.Queue[Piece | ApiError] = field(default_factory=asyncio.Queue)

    async def pieces(self) -> AsyncIterator[Piece]:
        """Until every choice has ended."""
        unfinished = len(self.numbers)
        while unfinished:
            piece = await self.inbox.get()
            if isinstance(piece, ApiError):
                raise piece
            unfinished -= piece.finish is not None
            yield piece


@dataclass
class Choice:
    job: Job
    index: int
    text: TextStream
    submitted_at: float = field(default_factory=time.monotonic)
    last_token_at: float | None = None


class Scheduler:
    def __init__(self, engine: Engine, metrics: Metrics, max_queue: int) -> None:
        self._engine, self._metrics, self._max_queue = engine, metrics, max_queue
        self._stop_tokens = engine.stop_tokens
        self._choices: dict[int, Choice] = {}
        self._places_taken = 0
        self._has_work = threading.Event()
        self._is_closed = False
        # Whether the last step failed, in spite of the engine's own recovery.
        self.is_failing = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        thread = threading.Thread(target=self._step_until_closed, args=[asyncio.get_running_loop()], name="engine")
        thread.start()
        try:
            yield
        finally:
            self._is_closed = True
            self._has_work.set()
            await asyncio.to_thread(thread.join)

    @contextmanager
    def admit(self, choices: int) -> Iterator[Job]:
        """Takes places in the queue. What has not ended with the block is cancelled."""
        if choices > self._max_queue:
            message = f"The request asks for {choices} completions, and the server takes at most {self._max_queue}."
            raise ApiError(400, message, param="n")
        if self._places_taken + choices > self._max_queue:
            message = f"The queue of {self._max_queue} completions is full; try again shortly."
            raise ApiError(429, message, code="queue_full", headers={"Retry-After": str(RETRY_SECONDS)})
        job = Job(choices)
        self._places_taken += choices
        try:
            yield job
        finally:
            for number in job.numbers:
                self._end(number, "cancelled")
            self._places_taken -= job.places

    def submit(
        self, job: Job, prompt: Sequence[int], max_new_tokens: int, sampling: Sampling, text: TextStream
    ) -> None:
        """Starts the job's next choice."""
        try:
            number = self._engine.submit(prompt, max_new_tokens, stop_tokens=self._stop_tokens, **vars(sampling))
        except InvalidArgument as error:
            raise ApiError(400, f"The engine refuses the request: {error}.") from None
        self._choices[number] = Choice(job, len(job.numbers), text)
        job.numbers.append(number)
        self._metrics.prompt_tokens.inc(len(prompt))
        self._has_work.set()

    def fail_all(self, error: ApiError) -> None:
        self._fail(list(self._choices), error)

    def _fail(self, numbers: Sequence[int], error: ApiError) -> None:
        for number in numbers:
            if choice := self._choices.get(number):
                choice.job.inbox.put_nowait(error)
                self._end(number, "error")

    def _end(self, number: int, reason: str) -> None:
        if choice := self._choices.pop(number, None):
            self._engine.cancel(number)
            choice.job.places -= 1
            self._places_taken -= 1
            self._metrics.completions.labels(reason).inc()

    def _deliver(self, tokens: list[Token], now: float) -> None:
        self.is_failing = False
        for token in tokens:
            # A step that was under way may give a token to a choice that has since been cancelled.
            if (choice := self._choices.get(token.request)) is None:
                continue
            if choice.last_token_at is None:
                self._metrics.first_token.observe(now - choice.submitted_at)
            else:
                self._metrics.next_token.observe(now - choice.last_token_at)
            self._metrics.generated_tokens.inc()
            choice.last_token_at = now
            choice.job.generated_tokens += 1
            text, finish = choice.text.add(token.token, token.finish)
            if text or finish:
                choice.job.inbox.put_nowait(Piece(choice.index, text, finish))
            if finish:
                self._metrics.completion.observe(now - choice.submitted_at)
                self._end(token.request, finish)

    def _report_failure(self, error: Exception, handled: threading.Event) -> None:
        ended = error.requests if isinstance(error, Error) and error.requests else list(self._choices)
        logging.getLogger("raddle").error("a step failed, and with it %d completions: %s", len(ended), error)
        # What one request's tokens bring about says nothing of the server's health.
        self.is_failing = not isinstance(error, InvalidArgument)
        self._fail(ended, ApiError(500, "The model failed to run; the log has the cause.", code="engine_failed"))
        handled.set()

    def _step_until_closed(self, loop: asyncio.AbstractEventLoop) -> None:
        while self._has_work.wait() and not self._is_closed:
            self._has_work.clear()
            try:
                if tokens := self._engine.step():
                    loop.call_soon_threadsafe(self._deliver, tokens, time.monotonic())
            except Exception as error:
                # Another step before the requests have gone might only fail again.
                handled = threading.Event()
                loop.call_soon_threadsafe(self._report_failure, error, handled)
                handled.wait()
            info = self._engine.describe()
            if info.requests_running or info.requests_waiting or self._is_closed:
                self._has_work.set()
