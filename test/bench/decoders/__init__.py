"""Other engines that decode a Llama of the transformers library, for `./dev bench decode`."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass
class Decoder:
    # Takes a sequence's next tokens and the position of the first, and gives the logits after the last.
    # Position 0 starts a new sequence.
    step: Callable[[list[int], int], np.ndarray]
    weight_bytes: int  # That one step reads.

    def prefill(self, prompt: list[int]) -> float:
        start = time.perf_counter()
        self.step(prompt, 0)
        return time.perf_counter() - start

    def decode(self, prompt: list[int], count: int) -> tuple[list[int], float]:
        """Greedy tokens, and the seconds for each but the first, which comes with the prompt."""
        tokens = [int(self.step(prompt, 0).argmax())]
        start = time.perf_counter()
        for position in range(len(prompt), len(prompt) + count - 1):
            tokens.append(int(self.step(tokens[-1:], position).argmax()))
        return tokens, (time.perf_counter() - start) / (count - 1)
