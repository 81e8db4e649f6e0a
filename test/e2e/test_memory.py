"""Running holds the weights once, and translating never holds them all."""

import tempfile
from pathlib import Path

import pytest
import torch

from harness import export, peak_memory_bytes, save, translate

WIDTH = 2048
LAYER_BYTES = 4 * WIDTH * (WIDTH + 1)
SHALLOW, DEEP = 4, 24  # Layers: 67 MB and 403 MB.


@pytest.fixture(scope="module", params=["pt2", "onnx"])
def models(request):
    """Exports by their number of layers, in a folder that pytest would otherwise keep."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = {}
        for layers in (SHALLOW, DEEP):
            blocks = (torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()) for _ in range(layers))
            folder = Path(scratch, str(layers))
            folder.mkdir()
            examples = [{"input": torch.ones(rows, WIDTH)} for rows in (2, 3)]
            paths[layers] = export(torch.nn.Sequential(*blocks).eval(), examples, folder, request.param)
        yield paths


def test_translation_memory_does_not_grow_with_the_weights(models):
    shallow, deep = (peak_memory_bytes("translate", path, "-o", path.with_suffix(".plan")) for path in models.values())
    assert deep - shallow < (DEEP - SHALLOW) * LAYER_BYTES / 5
    assert deep < DEEP * LAYER_BYTES


@pytest.mark.parametrize("devices", [1, 2])
def test_each_device_holds_its_share_of_the_weights_once(devices, models, tmp_path):
    plan = translate(models[DEEP], models[DEEP].with_suffix(".plan"), "--parallel", f"tp={devices}")
    source = save({"input": torch.randn(128, WIDTH)}, tmp_path / "in.safetensors")
    peak = peak_memory_bytes("run", plan.path, "--input", source, "--output", tmp_path / "out.safetensors")
    assert peak <= DEEP * LAYER_BYTES / devices * 1.15 + 100e6
