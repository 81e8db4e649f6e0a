"""A phase that fails leaves a file with which raddle-opt fails alike."""

import subprocess

import torch

from harness import export, refusal, translate


class Spectrum(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.rand(5) + 1)

    def forward(self, x):
        return {"loss": (x * self.weight).lgamma().sum()}


def test_a_failure_is_reproduced_and_a_success_leaves_nothing(tmp_path):
    model, reproducer = export(Spectrum(), [{"x": torch.rand(2, 5)}], tmp_path), tmp_path / "failure.mlir"
    assert "gradient" in refusal("translate", model, "-o", tmp_path / "p", "--mode=train", "--reproducer", reproducer)
    again = subprocess.run(["raddle-opt", "--run-reproducer", reproducer], capture_output=True, text=True)
    assert again.returncode == 1 and "gradient" in again.stderr.splitlines()[0]

    pins = ["--mode=train", "--parallel=dp=2,pp=7"]
    cause = refusal("translate", model, "-o", tmp_path / "p", *pins, "--reproducer", reproducer).splitlines()[-1]
    again = subprocess.run(["raddle-opt", "--run-reproducer", reproducer], capture_output=True, text=True)
    assert again.returncode == 1 and cause[-40:] in again.stderr.lower()

    translate(model, tmp_path / "p", "--reproducer", reproducer)
    assert not reproducer.exists()
