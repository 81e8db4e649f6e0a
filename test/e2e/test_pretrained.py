"""Published models with their real weights, whose outliers random weights do not have."""

import runpy
import shutil
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

from harness import assert_close, translate
from harness.compare import run_onnxruntime, run_pytorch
from harness.pretrained import PRETRAINED, published_minilm, segmented_text
from harness.training import Training, events

pytestmark = pytest.mark.pretrained

ROOT = Path(__file__).resolve().parents[2]
LAYOUTS = {"one-device": [], "two-devices": ["--devices", "2"], "tensor-parallel": ["--parallel", "tp=2"]}
SIZES = [(1, 128), (3, 21)]


@pytest.fixture
def plan_path(tmp_path):
    """pytest keeps its folders, and these plans are large."""
    yield tmp_path / "m.plan"
    (tmp_path / "m.plan").unlink(missing_ok=True)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", ["pt2", "onnx"])
@pytest.mark.parametrize("name", PRETRAINED)
def test_matches_pytorch(name, form, layout, plan_path):
    model = PRETRAINED[name]
    plan, module = translate(model.export(form), plan_path, *LAYOUTS[layout]), model.load()
    assert plan.info["devices"] == (2 if LAYOUTS[layout] else 1)
    for batch, length in SIZES:
        inputs = model.inputs(batch, length)
        assert_close(plan.run(inputs), run_pytorch(module, inputs))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_published_onnx_file_matches_onnxruntime(layout, plan_path):
    model = published_minilm()
    plan = translate(model, plan_path, *LAYOUTS[layout])
    assert plan.info["devices"] == (2 if LAYOUTS[layout] else 1)
    for batch, length in SIZES:
        inputs = segmented_text(batch, length)
        assert_close(plan.run(inputs), run_onnxruntime(model, inputs))


def test_the_fine_tuning_example_follows_pytorch(tmp_path):
    example, text = runpy.run_path(ROOT / "examples/fine_tune.py"), ROOT / "LICENSE"
    tuned = example["fine_tune"](text, tmp_path)
    rows, steps, size = example["rows_of"](text.read_text()), example["STEPS"], example["BATCH"]
    places = (torch.arange(steps * size) % len(rows["labels"])).view(steps, size)
    batches = [{name: tensor[place] for name, tensor in rows.items()} for place in places]
    reference = Training(example["load_model"](), batches, tmp_path, "adamw", tuned, lr=example["LEARNING_RATE"])
    expected, weights = reference.train_in_pytorch(steps)

    actual = [event["loss"] for event in events(tmp_path / "log.jsonl", "step")]
    print(f"largest difference in the loss: {max(abs(a - e) for a, e in zip(actual, expected, strict=True)):.1e}")
    assert actual == pytest.approx(expected, abs=1e-3)
    loaded, report = AutoModelForCausalLM.from_pretrained(tuned, output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    reference.module.load_state_dict(weights)
    with torch.no_grad():
        assert loaded(**batches[0]).loss.item() == pytest.approx(reference.module(**batches[0]).loss.item(), abs=1e-3)
    shutil.rmtree(tmp_path)  # pytest keeps its folders, and this one is large.
