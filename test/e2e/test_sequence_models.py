"""The architectures that may follow the transformer, against PyTorch."""

import pytest
import torch
import transformers
from torch import fft, nn, randn
from torch._higher_order_ops import scan
from torch.nn import functional

from harness import check_module
from harness.training import Training

WIDTH = 12


class SelectiveScan(nn.Module):
    """Mamba's recurrence, for any length."""

    def __init__(self):
        super().__init__()
        self.rate, self.project = nn.Parameter(torch.rand(WIDTH, 5)), nn.Linear(WIDTH, WIDTH + 10)

    def forward(self, x):
        x = x.transpose(0, 1)
        delta, b, c = self.project(x).split([WIDTH, 5, 5], -1)
        delta = functional.softplus(delta)[..., None]

        def step(state, given):
            state = given[0] * state + given[1]
            return state, (state * given[2][:, None]).sum(-1)

        inputs = [(-delta * self.rate).exp(), delta * b[:, :, None] * x[..., None], c]
        return scan(step, x.new_zeros(x.shape[1], WIDTH, 5), inputs)[1].transpose(0, 1)


def convolve(x, kernel):
    length = x.shape[1]
    spectrum = fft.rfft(x, 2 * length, dim=1) * fft.rfft(kernel, 2 * length, dim=0)
    return fft.irfft(spectrum, 2 * length, dim=1)[:, :length]


class Hyena(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.filter = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(1, WIDTH)

    def forward(self, x):
        time = torch.arange(x.shape[1])[:, None] / 50
        gate, value = self.project(x).chunk(2, -1)
        return gate * convolve(value, self.filter(time).sin() * (-time).exp())


class DiagonalS4(nn.Module):
    def __init__(self):
        super().__init__()
        self.decay, self.turn = nn.Parameter(torch.rand(WIDTH, 4)), nn.Parameter(randn(WIDTH, 4))
        self.out = nn.Parameter(randn(WIDTH, 4, 2))

    def forward(self, x):
        a = -self.decay.exp() + 1j * self.turn
        c = torch.view_as_complex(self.out) * ((a / 10).exp() - 1) / a
        powers = (a[..., None] / 10 * torch.arange(x.shape[1])).exp()
        return convolve(x, 2 * torch.einsum("hn,hnl->lh", c, powers).real)


class Retention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.norm = nn.Linear(WIDTH, 3 * WIDTH), nn.GroupNorm(3, WIDTH)

    def forward(self, x):
        q, k, v = self.project(x).unflatten(-1, (3, 3, -1)).permute(2, 0, 3, 1, 4)
        distance = torch.arange(x.shape[1])[:, None] - torch.arange(x.shape[1])
        decay = ((1 - 2.0 ** -(3 + torch.arange(3)))[:, None, None] ** distance.clamp(min=0)).tril()
        heads = (q @ k.transpose(-1, -2) * decay) @ v
        return self.norm(heads.transpose(1, 2).reshape(-1, WIDTH)).view_as(x)


class Monarch(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Parameter(randn(3, 4, 4)), nn.Parameter(randn(4, 3, 3))

    def forward(self, x):
        blocks = torch.einsum("...kp,kqp->...qk", x.unflatten(-1, (3, 4)), self.first)
        return torch.einsum("...qk,qsk->...sq", blocks, self.second).flatten(-2)


class LargeKernel(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide = nn.Conv2d(3, 3, 31, padding=15, groups=3)

    def forward(self, x):
        return self.wide(x.unflatten(-1, (3, 4)).transpose(1, 2)).transpose(1, 2).flatten(-2)


@pytest.mark.parametrize("layer", [SelectiveScan, Retention, Monarch, LargeKernel])
def test_at_any_length(layer):
    check_module(layer(), [randn(2, 9, WIDTH)], [randn(3, 70, WIDTH)])


@pytest.mark.parametrize(("layer", "length"), [(Hyena, 2048), (Hyena, 331), (DiagonalS4, 200)])
def test_long_convolutions(layer, length):
    check_module(layer(), [randn(2, length, WIDTH)], [randn(3, length, WIDTH)])


def test_a_long_convolution_at_any_length():
    check_module(Hyena(), [randn(2, 9, WIDTH)], [randn(2, 50, WIDTH)])


@pytest.mark.parametrize("layer", [Hyena, DiagonalS4, Retention, Monarch])
def test_trains(layer, tmp_path):
    class Loss(layer):
        def forward(self, x):
            return (super().forward(x) - x).tanh().square().mean()

    Training(Loss(), [{"x": randn(2, 10, WIDTH)} for _ in range(3)], tmp_path).check()


def test_mamba_of_transformers():
    config = transformers.MambaConfig(vocab_size=53, hidden_size=20, state_size=5, num_hidden_layers=2, use_cache=False)
    check_module(transformers.MambaForCausalLM(config).eval(), {"input_ids": torch.randint(53, (2, 7))})
