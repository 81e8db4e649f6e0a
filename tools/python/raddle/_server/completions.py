"""Carries a completion or a chat from its parsed request to its response."""

import asyncio
import secrets
from collections.abc import Callable
from functools import partial

from .._errors import InvalidArgument
from .._native import EngineInfo
from .._text.codec import Codec
from .._text.stream import Finish, TextStream
from .._text.tokens import TooLong
from .errors import ApiError
from .exchange import Writer
from .replies import ChatReply, CompletionReply, Reply, usage_of
from .requests import ChatRequest, CompletionRequest, Request
from .scheduler import Job, Sampling, Scheduler
from .settings import Settings

# OpenAI's, for a plain completion. A chat may fill the context.
DEFAULT_COMPLETION_TOKENS = 16


def sampling_of(request: Request, choice: int) -> Sampling:
    seed = secrets.randbits(64) if request.seed is None else (request.seed + choice) % 2**64
    # To the engine a top_p of 0 is no limit; here it leaves only the likeliest token.
    top_k = 1 if request.top_p == 0 else max(request.top_k, 0)
    return Sampling(request.temperature, top_k, request.top_p, seed)


class Completions:
    def __init__(self, scheduler: Scheduler, codec: Codec, info: EngineInfo, settings: Settings) -> None:
        self._scheduler, self._codec, self._settings = scheduler, codec, settings
        self._vocabulary, self._context = info.vocabulary, info.max_sequence_tokens
        self._longest_prompt = min(self._context - 1, settings.max_prompt_tokens or self._context)
        # Tokenising takes a hundred times the memory of its text, so few do it at once.
        self._tokenising = asyncio.Semaphore(2)

    def check_model(self, name: str | None) -> None:
        if name not in (None, self._settings.model_name):
            message = f"This server has only the model '{self._settings.model_name}'."
            raise ApiError(404, message, param="model", code="model_not_found")

    async def complete(self, request: CompletionRequest, writer: Writer) -> None:
        self.check_model(request.model)
        with self._scheduler.admit(len(request.prompt) * request.n) as job:
            prompts, rooms = [], []
            for given in request.prompt:
                is_text = isinstance(given, str)
                prompts.append(await self._encode(partial(self._codec.encode, given), "prompt") if is_text else given)
                rooms.append(self._find_room(prompts[-1], "prompt", request.max_tokens))
            for prompt, room in zip(prompts, rooms, strict=True):
                limit = request.max_tokens or min(DEFAULT_COMPLETION_TOKENS, room)
                for choice in range(request.n):
                    text = TextStream(self._codec, prompt, request.stop)
                    self._scheduler.submit(job, prompt, limit, sampling_of(request, choice), text)
            await respond(job, request, CompletionReply(self._settings.model_name), sum(map(len, prompts)), writer)

    async def chat(self, request: ChatRequest, writer: Writer) -> None:
        def encode(limit: int) -> list[int]:
            return self._codec.encode_chat([message.for_template() for message in request.messages], limit)

        self.check_model(request.model)
        wanted = request.max_completion_tokens or request.max_tokens
        if request.max_tokens not in (None, wanted):
            raise ApiError(400, "'max_tokens' and 'max_completion_tokens' differ; send only one.", param="max_tokens")
        with self._scheduler.admit(request.n) as job:
            prompt = await self._encode(encode, "messages")
            room = self._find_room(prompt, "messages", wanted)
            for choice in range(request.n):
                text = TextStream(self._codec, stop_strings=request.stop)
                self._scheduler.submit(job, prompt, wanted or room, sampling_of(request, choice), text)
            await respond(job, request, ChatReply(self._settings.model_name), len(prompt), writer)

    async def _encode(self, encode: Callable[[int], list[int]], param: str) -> list[int]:
        try:
            async with self._tokenising:
                return await asyncio.to_thread(encode, self._longest_prompt)
        except InvalidArgument as error:
            code = "context_length_exceeded" if isinstance(error, TooLong) else None
            raise ApiError(400, f"Cannot make a prompt: {error}.", param=param, code=code) from None

    def _find_room(self, prompt: list[int], param: str, wanted: int | None) -> int:
        """How many tokens may follow the prompt. Refuses it if that is none, or fewer than are wanted."""
        if not prompt:
            raise ApiError(400, "The prompt has no tokens.", param=param)
        room = self._context - len(prompt)
        if len(prompt) > self._longest_prompt:
            message = f"The prompt has {len(prompt)} tokens, and the limit is {self._longest_prompt}."
            raise ApiError(400, message, param=param, code="context_length_exceeded")
        if wanted and wanted > room:
            message = (
                f"The prompt's {len(prompt)} tokens and {wanted} new ones exceed the model's maximum context length "
                f"of {self._context}; ask for at most {room}."
            )
            raise ApiError(400, message, param="max_tokens", code="context_length_exceeded")
        for token in (min(prompt), max(prompt)):
            if not 0 <= token < self._vocabulary:
                raise ApiError(400, f"The token {token} is not in the vocabulary of {self._vocabulary}.", param=param)
        return room


async def respond(job: Job, request: Request, reply: Reply, prompt_tokens: int, writer: Writer) -> None:
    if not request.stream:
        texts: list[list[str]] = [[] for _ in job.numbers]
        finishes: dict[int, Finish | None] = {}
        async for piece in job.pieces():
            texts[piece.index].append(piece.text)
            finishes[piece.index] = piece.finish
        choices = [reply.choice(index, "".join(parts), finishes[index]) for index, parts in enumerate(texts)]
        await writer.send_json(reply.whole(choices, usage_of(prompt_tokens, job.generated_tokens)))
        return

    reports_usage = request.stream_options is not None and request.stream_options.include_usage
    no_usage_yet = {"usage": None} if reports_usage else {}
    begun: set[int] = set()
    await writer.start_stream()
    async for piece in job.pieces():
        for delta in reply.deltas(piece.index, piece.text, piece.finish, piece.index not in begun):
            await writer.send_event({**reply.chunk([delta]), **no_usage_yet})
        begun.add(piece.index)
    if reports_usage:
        await writer.send_event({**reply.chunk([]), "usage": usage_of(prompt_tokens, job.generated_tokens)})
    await writer.end_stream()
