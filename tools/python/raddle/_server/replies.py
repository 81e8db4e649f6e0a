"""The JSON of a completion: whole, or as the chunks of a stream."""

import secrets
import time
from abc import ABC, abstractmethod

from .._text.stream import Finish

Json = dict[str, object]


class Reply(ABC):
    id_prefix: str
    whole_object: str
    chunk_object: str

    def __init__(self, model_name: str) -> None:
        self._header = {"id": self.id_prefix + secrets.token_hex(12), "created": int(time.time()), "model": model_name}

    def whole(self, choices: list[Json], usage: Json) -> Json:
        return {**self._header, "object": self.whole_object, "choices": choices, "usage": usage}

    def chunk(self, choices: list[Json]) -> Json:
        return {**self._header, "object": self.chunk_object, "choices": choices}

    @abstractmethod
    def choice(self, index: int, text: str, finish: Finish | None) -> Json:
        """For `whole`."""

    @abstractmethod
    def deltas(self, index: int, text: str, finish: Finish | None, is_first: bool) -> list[Json]:
        """For `chunk`, one each."""


def choice_of(index: int, finish: Finish | None, **content: object) -> Json:
    return {"index": index, **content, "logprobs": None, "finish_reason": finish}


def usage_of(prompt_tokens: int, completion_tokens: int) -> Json:
    total = prompt_tokens + completion_tokens
    return {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens, "total_tokens": total}


class CompletionReply(Reply):
    id_prefix, whole_object, chunk_object = "cmpl-", "text_completion", "text_completion"

    def choice(self, index: int, text: str, finish: Finish | None) -> Json:
        return choice_of(index, finish, text=text)

    def deltas(self, index: int, text: str, finish: Finish | None, is_first: bool) -> list[Json]:
        return [self.choice(index, text, finish)]


class ChatReply(Reply):
    id_prefix, whole_object, chunk_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def choice(self, index: int, text: str, finish: Finish | None) -> Json:
        return choice_of(index, finish, message={"role": "assistant", "content": text, "refusal": None})

    def deltas(self, index: int, text: str, finish: Finish | None, is_first: bool) -> list[Json]:
        opening = [choice_of(index, None, delta={"role": "assistant", "content": ""})] if is_first else []
        content = [choice_of(index, None, delta={"content": text})] if text else []
        return opening + content + ([choice_of(index, finish, delta={})] if finish else [])
