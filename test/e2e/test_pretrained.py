"""Published models with their real weights, whose outliers random weights do not have."""

import pytest

from harness import assert_close, translate
from harness.compare import run_onnxruntime, run_pytorch
from harness.pretrained import PRETRAINED, published_minilm, segmented_text

pytestmark = pytest.mark.pretrained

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
