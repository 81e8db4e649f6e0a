"""The generated code for the gradients of windows, views, indexing and reductions."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness.training import Training


class Branches(nn.Module):
    """Each branch scales the input by a parameter of its own, so that a wrong gradient names its branch."""

    def __init__(self, branches, shape):
        super().__init__()
        self.branches = branches
        self.layers = nn.ModuleDict({name: f for name, f in branches.items() if isinstance(f, nn.Module)})
        self.gains = nn.ParameterDict({f"{name}_gain": torch.randn(shape) for name in branches})

    def forward(self, x):
        loss = 0
        for name, branch in self.branches.items():
            y = branch(x * self.gains[f"{name}_gain"]).flatten(1)
            loss = loss + (y * (torch.arange(y.shape[1]) + 1.0).sin()).mean(0).sum()
        return loss


def windows():
    return {
        "padded": nn.Conv2d(4, 5, 3, padding=1),
        "strided": nn.Conv2d(4, 3, (3, 2), stride=(2, 3), padding=(1, 0)),
        "dilated": nn.Conv2d(4, 6, 2, dilation=(3, 2), groups=2),
        "depthwise": nn.Conv2d(4, 4, 3, stride=2, padding=2, groups=4),
        "patches": nn.Conv2d(4, 3, 2, stride=2),
        "transposed": nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1),
        "average": nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        "largest": nn.MaxPool2d(2, 1, dilation=2),
    }


def indexing():
    repeats = torch.tensor([2, 0, 2, -1])
    return {
        "strided": lambda x: x[:, 1::2, :, 2::3].flip(3),
        "tiled": lambda x: x[..., :4] * x[..., 5:],
        "gathered": lambda x: x[:, :, repeats],
        "one_of_each_row": lambda x: x.gather(2, x.argmax(2, keepdim=True)),
        "added": lambda x: x.index_add(3, repeats[:3], x[..., :3].cos()),
        "reflected": lambda x: F.pad(x, (2, 1, 1, 0), mode="reflect"),
        "enlarged": lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
        "running": lambda x: x.cumsum(2),
        "product": lambda x: x.relu()[:, :2].prod(1),
        "grouped": nn.GroupNorm(2, 4),
    }


@pytest.mark.parametrize("branches", [windows, indexing])
def test_gradients_are_pytorchs(branches, tmp_path):
    batch = {"x": torch.randn(3, 4, 7, 9)}
    Training(Branches(branches(), (4, 7, 9)), [batch], tmp_path, lr=0.1).check(steps=1)
