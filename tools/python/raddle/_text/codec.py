"""The tokenizer that a plan carries. It is read from memory, and holds no code."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property

from tokenizers import Tokenizer

from .._errors import Error, InvalidArgument
from .chat import ChatFormat, Message
from .tokens import tokenize

ReadFile = Callable[[str], bytes | None]


class Codec:
    def __init__(self, read_file: ReadFile) -> None:
        self._read_file = read_file
        self._tokenizer = self._load_tokenizer()
        added = self._tokenizer.get_added_tokens_decoder()
        self._special_ids = frozenset(number for number, token in added.items() if token.special)

    def encode(self, text: str, limit: int | None = None) -> list[int]:
        """The text may spell special tokens. Adds those that the tokenizer puts around any text.

        With a `limit`, here and below, a text that is far past it raises `TooLong`.
        """
        return tokenize(self._tokenizer, text, limit, add_special_tokens=True)

    def encode_chat(self, messages: Sequence[Message], limit: int | None = None) -> list[int]:
        """The conversation, up to where the assistant's next turn begins."""
        if self.chat_format is None:
            raise InvalidArgument("the model has no chat template, so it can only continue a plain prompt")
        return self.chat_format.encode(messages, limit)

    def decode(self, tokens: Sequence[int]) -> str:
        text: str = self._tokenizer.decode(tokens, skip_special_tokens=True)
        return text

    def has_text(self, token: int) -> bool:
        """A model's vocabulary is often padded with numbers that stand for nothing."""
        return token not in self._special_ids and self._tokenizer.id_to_token(token) is not None

    @cached_property
    def chat_format(self) -> ChatFormat | None:
        settings = {**self._read_settings("special_tokens_map.json"), **self._read_settings("tokenizer_config.json")}
        file = self._read_file("chat_template.jinja")
        template = file.decode(errors="replace") if file else settings.get("chat_template")
        if isinstance(template, list):
            template = next((entry.get("template") for entry in template if entry.get("name") == "default"), None)
        if not isinstance(template, str):
            return None
        tokens = {name: value.get("content") if isinstance(value, dict) else value for name, value in settings.items()}
        variables = {name: text for name, text in tokens.items() if name.endswith("_token") and isinstance(text, str)}
        return ChatFormat(template, variables, self._load_tokenizer())

    def _read_settings(self, name: str) -> dict[str, object]:
        settings = json.loads(self._read_file(name) or "{}")
        return settings if isinstance(settings, dict) else {}

    def _load_tokenizer(self) -> Tokenizer:
        file = self._read_file("tokenizer.json")
        if file is None:
            raise Error("the plan has no tokenizer; use `raddle export`, or translate the model with --tokenizer DIR")
        try:
            tokenizer: Tokenizer = Tokenizer.from_buffer(file)
        except ValueError as error:
            raise Error(f"the plan's tokenizer.json cannot be read: {error}") from error
        # A file keeps these from its last use, and they would change a prompt without a word.
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer
