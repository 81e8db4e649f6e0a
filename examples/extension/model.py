"""Exports a model that calls the extension: `python model.py build/libgated.so model.pt2`."""

import sys

import torch


def register(library: str) -> None:
    """Tells PyTorch the shapes of the operator's results, and its gradient."""
    torch.ops.load_library(library)
    torch.library.register_fake("gated::swish", lambda x, gain, beta=1.0: torch.empty_like(x))

    def keep(ctx: torch.autograd.function.FunctionCtx, inputs: tuple[object, ...], output: torch.Tensor) -> None:
        ctx.arguments = inputs

    torch.library.register_autograd(
        "gated::swish",
        lambda ctx, gradient: (*torch.ops.gated.swish_backward(gradient, *ctx.arguments), None),
        setup_context=keep,
    )


class Block(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = torch.nn.Linear(24, 100), torch.nn.Linear(100, 24)
        self.gain = torch.nn.Parameter(torch.rand(100) + 0.5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.down(torch.ops.gated.swish(self.up(x), self.gain, 1.5))


if __name__ == "__main__":
    register(sys.argv[1])
    program = torch.export.export(Block(), (torch.randn(7, 24),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.export.save(program, sys.argv[2])
