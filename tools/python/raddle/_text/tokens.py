"""Tokenises a text, without spending seconds on one that is far too long to be of use."""

from tokenizers import Tokenizer

from .._errors import InvalidArgument

# More than most tokens have, so that a text within its limit is nearly always read once.
CHARACTERS_PER_TOKEN = 16
# What follows a cut changes only the few tokens before it.
CUT_TOKENS = 256


class TooLong(InvalidArgument):
    """The start of a text already has more tokens than the limit."""


def tokenize(tokenizer: Tokenizer, text: str, limit: int | None, *, add_special_tokens: bool) -> list[int]:
    """Raises `TooLong` only if the text has more than `limit` tokens, but may also return that many."""
    most = len(text) if limit is None else limit + CUT_TOKENS
    length = most * CHARACTERS_PER_TOKEN
    while True:
        # Unlike `encode`, this lets other threads run.
        ids: list[int] = tokenizer.encode_batch_fast([text[:length]], add_special_tokens=add_special_tokens)[0].ids
        if length >= len(text):
            return ids
        if len(ids) > most:
            raise TooLong(f"the prompt has more tokens than the limit of {limit}")
        length *= 4
