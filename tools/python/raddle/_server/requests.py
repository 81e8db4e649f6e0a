"""The bodies of the two POST routes. A parameter is honoured, or changes nothing, or is refused by name."""

import json
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic_core
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from pydantic_core import PydanticCustomError

from .errors import ApiError

Count = Annotated[int, Field(ge=1, lt=2**63)]
StopString = Annotated[str, Field(min_length=1, max_length=256)]


class Strict(BaseModel):
    """A null is as good as no value. So is a value at which a parameter that we lack would have no effect."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    neutral: ClassVar[dict[str, list[Any]]] = {}
    # These have no effect on a completion at any value.
    inert: ClassVar[set[str]] = set()

    @model_validator(mode="before")
    @classmethod
    def refuse_unsupported(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise PydanticCustomError("object", "should be a JSON object")
        for name, value in given.items():
            if name in cls.model_fields or name in cls.inert or value is None:
                continue
            allowed = cls.neutral.get(name, [])
            if not any(value == each and isinstance(value, bool) == isinstance(each, bool) for each in allowed):
                remedy = f"leave it out, or send {json.dumps(allowed[0])}" if allowed else "leave it out"
                raise PydanticCustomError("unsupported", "is not supported; {remedy}", {"remedy": remedy, "name": name})
        return {name: value for name, value in given.items() if value is not None}


class StreamOptions(Strict):
    include_usage: bool = False

    neutral = {"include_obfuscation": [False], "continuous_usage_stats": [False]}


class Request(Strict):
    model: str | None = None
    max_tokens: Count | None = None
    n: Annotated[int, Field(ge=1, le=128)] = 1
    temperature: Annotated[float, Field(ge=0, le=2)] = 1
    top_p: Annotated[float, Field(ge=0, le=1)] = 1
    top_k: Annotated[int, Field(ge=-1, lt=2**63)] = 0
    seed: Annotated[int, Field(ge=-(2**63), lt=2**64)] | None = None
    stop: Annotated[list[StopString], Field(max_length=16, fail_fast=True)] = []
    stream: bool = False
    stream_options: StreamOptions | None = None

    neutral = {
        "frequency_penalty": [0],
        "presence_penalty": [0],
        "repetition_penalty": [1],
        "min_p": [0],
        "logit_bias": [{}],
        "logprobs": [False],
    }
    inert = {"user"}

    @field_validator("stop", mode="before")
    @classmethod
    def list_stop_strings(cls, stop: Any) -> Any:
        return stop if not isinstance(stop, str) else [stop] if stop else []

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            # Unlike the standard parser, this refuses lone surrogates and deep nesting.
            request = cls.model_validate(pydantic_core.from_json(body, allow_inf_nan=False, cache_strings=False))
        except ValidationError as error:
            raise describe_fault(error) from None
        except ValueError as error:
            raise ApiError(400, f"The body is not JSON: {error}.") from None
        if request.stream_options and not request.stream:
            raise ApiError(400, "'stream_options' needs 'stream' to be true.", param="stream_options")
        return request


def describe_fault(error: ValidationError) -> ApiError:
    fault = error.errors()[0]
    is_unsupported = fault["type"] == "unsupported"
    path = [*fault["loc"], *([fault["ctx"]["name"]] if is_unsupported else [])]
    param = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")[:200]
    cause = "is required" if fault["type"] == "missing" else fault["msg"].removeprefix("Input ")
    message = f"'{param}'{':' if cause[0].isupper() else ''} {cause}" if param else f"The body {cause}"
    if isinstance(fault["input"], str | int | float):
        message += f", not {json.dumps(fault['input'])[:50]}"
    return ApiError(400, message + ".", param=param or None, code="unsupported_parameter" if is_unsupported else None)


def is_tokens(value: Any) -> bool:
    return isinstance(value, list) and all(type(token) is int for token in value)


class CompletionRequest(Request):
    # Each is a string, or a list of tokens.
    prompt: list[Any]

    neutral = {**Request.neutral, "best_of": [1], "echo": [False], "suffix": [""]}

    @field_validator("prompt", mode="before")
    @classmethod
    def list_prompts(cls, prompt: Any) -> Any:
        if isinstance(prompt, str) or is_tokens(prompt):
            return [prompt]
        if isinstance(prompt, list) and all(isinstance(each, str) or is_tokens(each) for each in prompt):
            return prompt
        raise PydanticCustomError("prompt", "should be a string, a list of tokens, or a list of those")


class TextPart(Strict):
    type: Literal["text"]
    text: str

    @model_validator(mode="before")
    @classmethod
    def refuse_media(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("type", "text") != "text":
            raise PydanticCustomError(
                "media", "is of the type {type}; only text is supported", {"type": str(given["type"])[:50]}
            )
        return given


class ChatMessage(Strict):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[list[TextPart], Field(fail_fast=True)]
    name: str | None = None

    neutral = {"tool_calls": [[]], "annotations": [[]]}

    @field_validator("content", mode="before")
    @classmethod
    def list_parts(cls, content: Any) -> Any:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    def for_template(self) -> dict[str, str]:
        role = "system" if self.role == "developer" else self.role
        name = {} if self.name is None else {"name": self.name}
        return {"role": role, "content": "\n".join(part.text for part in self.content), **name}


class ChatRequest(Request):
    messages: Annotated[list[ChatMessage], Field(min_length=1, fail_fast=True)]
    max_completion_tokens: Count | None = None

    neutral = {
        **Request.neutral,
        "top_logprobs": [0],
        "tools": [[]],
        "tool_choice": ["none", "auto"],
        "functions": [[]],
        "function_call": ["none", "auto"],
        "response_format": [{"type": "text"}],
        "modalities": [["text"]],
        "service_tier": ["auto", "default"],
        "store": [False],
    }
    inert = {*Request.inert, "metadata", "parallel_tool_calls", "prompt_cache_key", "safety_identifier"}
