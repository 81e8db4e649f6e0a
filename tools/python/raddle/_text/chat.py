"""Applies a model's chat template, so that only the template can put a special token in the prompt.

A message that spells `<|im_end|>` must not end its turn. So such spellings are hidden while the template runs; each
that is then in the text is the template's, and becomes a secret alias; the hidden ones come back; and the tokenizer
knows the aliases as tokens, but takes the real spellings as plain text. Without such a message, the tokens are those
of `apply_chat_template` in the transformers library.
"""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import AddedToken, Tokenizer

from .._errors import Error, InvalidArgument
from .tokens import tokenize

# The keys "role" and "content", and perhaps "name".
Message = Mapping[str, str]


class GenerationTag(Extension):
    """`{% generation %}` marks the assistant's words for training, and changes no text."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def compile_template(source: str) -> jinja2.Template:
    """In a sandbox, with what the transformers library gives a template."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, loopcontrols]
    )
    environment.filters["tojson"] = to_json
    functions = {"raise_exception": raise_exception, "strftime_now": lambda form: datetime.now().strftime(form)}
    try:
        return environment.from_string(source, globals=functions)
    except jinja2.TemplateError as error:
        raise Error(f"the plan's chat template cannot be read: {error}") from error


class Substitution:
    """Replaces many strings in one pass, the longest first."""

    def __init__(self, table: Mapping[str, str]) -> None:
        self._table = table
        self._pattern = re.compile("|".join(map(re.escape, sorted(table, key=len, reverse=True))))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._table[match[0]], text) if self._table else text


class ChatFormat:
    def __init__(self, template: str, variables: Mapping[str, str], tokenizer: Tokenizer) -> None:
        """Takes over `tokenizer`, and changes it."""
        self._template, self._variables, self._tokenizer = compile_template(template), variables, tokenizer
        specials = {number: token for number, token in tokenizer.get_added_tokens_decoder().items() if token.special}
        secret = secrets.token_hex(12)
        masks = {token.content: f"{secret}m{number}m" for number, token in specials.items()}
        aliases = {token.content: f"{secret}t{number}t" for number, token in specials.items()}
        self._hide, self._rename = Substitution(masks), Substitution(aliases)
        self._reveal = Substitution({mask: spelling for spelling, mask in masks.items()})

        tokenizer.encode_special_tokens = True
        tokenizer.add_tokens(
            [
                AddedToken(
                    aliases[token.content], lstrip=token.lstrip, rstrip=token.rstrip, normalized=token.normalized
                )
                for token in specials.values()
            ]
        )
        self._real_ids = {tokenizer.token_to_id(aliases[token.content]): number for number, token in specials.items()}
        # Any text may come out as the unknown token, which has a role only if the template spells it.
        unknown = {variables.get("unk_token"), getattr(tokenizer.model, "unk_token", None)}
        self._reserved = {number: token.content for number, token in specials.items() if token.content not in unknown}

    def encode(self, messages: Sequence[Message], limit: int | None) -> list[int]:
        hidden = [{key: self._hide(text) for key, text in message.items()} for message in messages]
        try:
            text = self._template.render(
                messages=hidden, tools=None, documents=None, add_generation_prompt=True, **self._variables
            )
        except Exception as error:  # A template can raise whatever Python's operators can.
            cause = self._reveal(str(error))
            raise InvalidArgument(f"the model's chat template refuses these messages: {cause}") from error
        text = self._reveal(self._rename(text))
        ids = tokenize(self._tokenizer, text, limit, add_special_tokens=False)
        # Some vocabularies also list their special tokens as ordinary pieces.
        if forged := self._reserved.keys() & ids:
            spelling = self._reserved[min(forged)]
            raise InvalidArgument(
                f"a message spells the special token {spelling}, which this model cannot read as text"
            )
        return [self._real_ids.get(number, number) for number in ids]
