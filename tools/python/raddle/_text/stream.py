"""Turns a request's tokens into text as they come, and finds its stop strings."""

from collections.abc import Sequence
from typing import Literal

from .codec import Codec

Finish = Literal["stop", "length"]

REPLACEMENT = "\ufffd"
MAX_CONTEXT_TOKENS = 8


class Detokenizer:
    """A token may be part of a character, and its text may depend on the token before, as a leading space does.

    So new tokens are decoded after those that gave the last text, and wait until they end in a whole character.
    """

    def __init__(self, codec: Codec, prompt: Sequence[int]) -> None:
        self._codec = codec
        self._pending: list[int] = []
        last = [token for token in prompt[-MAX_CONTEXT_TOKENS:] if codec.has_text(token)]
        tails = (last[-length:] for length in range(1, len(last) + 1))
        whole = next((tail for tail in tails if REPLACEMENT not in codec.decode(tail)), None)
        # Where the prompt does not end in a whole character, any word shows that the new text is not the first.
        self._context = whole or (codec.encode("a") if last else [])

    def add(self, token: int) -> str:
        if not self._codec.has_text(token):
            return ""
        self._pending.append(token)
        text = self.pending_text()
        if text.endswith(REPLACEMENT):
            return ""
        self._context, self._pending = self._pending, []
        return text

    def pending_text(self) -> str:
        before, after = self._codec.decode(self._context), self._codec.decode(self._context + self._pending)
        # To some decoders, one bad byte spoils the good ones before it.
        return after[len(before) :] if after.startswith(before) else self._codec.decode(self._pending)


class TextStream:
    """The pieces that it returns join to the same text however the tokens divide it."""

    def __init__(self, codec: Codec, prompt: Sequence[int] = (), stop_strings: Sequence[str] = ()) -> None:
        """`prompt` is the text that this one continues, if any."""
        self._detokenizer = Detokenizer(codec, prompt)
        self._stop_strings = stop_strings
        self._held = ""

    def add(self, token: int, finish: Finish | None) -> tuple[str, Finish | None]:
        """The text that is now certain, and why it ends, if it does. A stop token or string is left out."""
        text = self._held + ("" if finish == "stop" else self._detokenizer.add(token))
        if finish:
            text += self._detokenizer.pending_text()
        # Of two stop strings, the one that ends first counts.
        if found := [(start + len(stop), start) for stop in self._stop_strings if (start := text.find(stop)) >= 0]:
            return text[: min(found)[1]], "stop"
        certain = len(text) if finish else self._first_possible_stop(text)
        self._held = text[certain:]
        return text[:certain], finish

    def _first_possible_stop(self, text: str) -> int:
        starts = (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in self._stop_strings))
        return next(starts, len(text))
