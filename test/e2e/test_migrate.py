"""`raddle migrate`, and plans that call the plug-ins that it makes."""

import json
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import onnx
import pytest
import torch
from torch import randn

from harness import assert_close, attempt, check_module, export, onnx_model, raddle, refusal, save, translate
from harness.cuda import TARGET_FLAGS
from harness.extensions import EXAMPLE, NVCC, build_plugin, cmake, configure, migrate_example
from harness.training import Training

MODEL = runpy.run_path(str(EXAMPLE / "model.py"))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    build = configure(EXAMPLE, tmp_path_factory.mktemp("original"))
    cmake("--build", build)
    MODEL["register"](str(build / "libgated.so"))
    return build / "libgated.so"


@pytest.fixture(scope="module")
def plugin(original, tmp_path_factory):
    return migrate_example(tmp_path_factory.mktemp("example"), with_cuda=bool(NVCC))


@pytest.mark.parametrize("flags", [*TARGET_FLAGS, ["--parallel", "dp=2"], ["--parallel", "tp=3"]])
def test_the_example_matches_pytorch(plugin, flags):
    check_module(MODEL["Block"](), [randn(7, 24)], [randn(34, 24)], flags=["--plugin", plugin, *flags])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_dispatch_rounds_as_pytorch_does(plugin, dtype):
    x = (randn(9, 301) * torch.logspace(-7, 4, 301)).to(dtype)
    check_module(lambda x, gain: torch.ops.gated.swish(x, gain), [x, randn(301).to(dtype)], flags=["--plugin", plugin])


@pytest.mark.parametrize("flags", [[], ["--parallel", "dp=2"], ["--parallel", "tp=2"]])
def test_a_declared_gradient_trains(plugin, flags, tmp_path):
    class Loss(MODEL["Block"]):
        def forward(self, x):
            return (super().forward(x) - x).square().mean()

    Training(Loss(), [{"x": randn(6, 24)} for _ in range(3)], tmp_path).check("--plugin", plugin, *flags)


def test_the_plan_carries_the_plugin_and_no_libtorch(plugin, tmp_path):
    assert "torch" not in subprocess.run(["ldd", plugin], capture_output=True, text=True, check=True).stdout
    module, x, copy = MODEL["Block"](), randn(3, 24), shutil.copy(plugin, tmp_path)
    model = export(module, [[x]], tmp_path)
    assert "gated.swish: 1 use" in (message := refusal("translate", model, "-o", tmp_path / "m.plan"))
    assert "raddle migrate" in message
    report = json.loads(raddle("check", model, "--plugin", copy, "--json"))
    assert [entry["op"] for entry in report["unfused"]] == ["gated::swish"] and not report["unsharded"]
    plan = translate(model, tmp_path / "m.plan", "--plugin", copy)
    Path(copy).unlink()
    assert_close(plan.run([x]), [module(x)])


def test_an_onnx_node_calls_the_plugin(plugin, tmp_path):
    text = """<ir_version: 9, opset_import: ["" : 18, "gated" : 1]>
        g (float[n, 5] x, float[5] gain) => (float[n, 5] y) { y = gated.swish<beta = 0.5>(x, gain) }"""
    onnx.save(onnx_model(text), tmp_path / "m.onnx")
    x, gain = randn(3, 5), randn(5)
    plan = translate(tmp_path / "m.onnx", tmp_path / "m.plan", "--plugin", plugin)
    assert_close(plan.run([x, gain]), [torch.ops.gated.swish(x, gain, 0.5)])


@pytest.mark.skipif(not NVCC, reason="needs nvcc")
def test_the_cuda_half_keeps_its_kernel_and_joins_a_gpu_plan(plugin, tmp_path):
    before, after = (EXAMPLE / "Kernels.cu").read_text(), (plugin.parents[1] / "src/Kernels.cu").read_text()
    assert before[before.index("template <") : before.index("static at::")] in after
    assert "RADDLE_LAUNCH(" in after and "at::" not in after
    model = export(MODEL["Block"](), [[randn(3, 24)]], tmp_path)
    plan = translate(model, tmp_path / "m.plan", "--plugin", plugin, "--target", "cuda:sm_90")
    assert plan.info["custom_operators"] == ["gated::swish"]


def migrate(text, folder):
    source = folder / "my ops" / "é.cpp"
    source.parent.mkdir()
    source.write_bytes(text.encode())
    folders = [Path(sys.prefix, "include"), sysconfig.get_path("include")]
    command = ["clang++", "-std=c++20", "-DTORCH_EXTENSION_NAME=mine", *(f"-I{path}" for path in folders), "-c", source]
    entry = {"directory": str(folder), "file": str(source), "arguments": list(map(str, command))}
    (folder / "compile_commands.json").write_text(json.dumps([entry]))
    ended = attempt("migrate", source, "-p", folder, "-o", folder / "out")
    assert source.read_bytes() == text.encode()
    return ended


PYBIND = """\ufeff#include <ATen/ops/empty_like.h>
#include <pybind11/pybind11.h>
#include <torch/library.h>
#define CHECK_ROWS(x) TORCH_CHECK(x.size(0) < 5, #x " has too many rows: ", x.sizes())
using namespace at;
// The results come out in the other order than they are made in.
std::vector<Tensor> twice(Tensor x, std::optional<Tensor> shift, std::vector<int64_t> by, std::string how) {
  CHECK_ROWS(x);
  Tensor low = at::empty_like(x), high = at::empty_like(x);
  auto in = x.accessor<float, 2>();
  for (int64_t i = 0; i < x.numel(); ++i) {
    float value = in[i / x.size(1)][i % x.size(1)] + (shift ? *shift->data_ptr<float>() : 0);
    low.data_ptr<float>()[i] = value * by[0];
    high.data_ptr<float>()[i] = value * by[1] + how.size();
  }
  return {high, low};
}
void bump(Tensor &x) { x.data_ptr<float>()[1] += 1; }
TORCH_LIBRARY(other, m) { m.def("bump(Tensor(a!) x) -> ()", &bump); }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("split", &twice, "Scales twice");
}
""".replace("\n", "\r\n")


def test_a_pybind_module_becomes_a_plugin(tmp_path):
    ended = migrate(PYBIND, tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert "é.cpp:21:9: remark: operator 'split', in PYBIND11_MODULE" in ended.stderr
    library = build_plugin(tmp_path / "out")

    @torch.library.custom_op("mine::split", mutates_args=())
    def split(x: torch.Tensor, shift: torch.Tensor | None, by: list[int], how: str) -> list[torch.Tensor]:
        x = x if shift is None else x + shift
        return [x * by[1] + len(how), x * by[0]]

    split.register_fake(lambda x, *_: [torch.empty_like(x), torch.empty_like(x)])

    @torch.library.custom_op("other::bump", mutates_args=["x"])
    def bump(x: torch.Tensor) -> None:
        x.view(-1)[1] += 1

    def model(x, shift):
        y = x.sin()
        bump(y[2] if form == "pt2" else y)
        return split(x, shift, [2, 3], "four"), split(y.t(), None, [5, -1], "")

    for form in ("pt2-core", "pt2"):
        check_module(model, [randn(3, 4), randn(())], form=form, flags=["--plugin", library])
    inputs = [randn(6, 4), randn(())]
    plan = translate(export(model, [inputs], tmp_path), tmp_path / "m.plan", "--plugin", library)
    data = save(dict(zip((port["name"] for port in plan.info["inputs"]), inputs, strict=True)), tmp_path / "in")
    assert "x has too many rows: [6, 4] (é.cpp:8)" in refusal("run", plan.path, "-i", data, "-o", tmp_path / "o")


def test_each_call_that_cannot_be_migrated_is_a_diagnostic(tmp_path):
    text = """#include <ATen/TensorOperators.h>
        #include <ATen/ops/mm.h>
        #include <torch/library.h>
        at::Tensor f(at::Tensor x) {
          auto y = at::mm(x, x).contiguous();
          return y.relu() + x;
        }
        TORCH_LIBRARY(mine, m) { m.def("f", f); }"""
    ended = migrate(text, tmp_path)
    errors = [line.split("é.cpp:")[1].split(";")[0] for line in ended.stderr.splitlines() if ": error: cannot" in line]
    assert ended.returncode == 1
    assert sorted(errors) == [
        "5:24: error: cannot migrate 'at::mm'",
        "6:20: error: cannot migrate 'at::Tensor::relu'",
        "6:27: error: cannot migrate 'at::operator+'",
    ]
    source = tmp_path / "my ops/é.cpp"
    assert "exists" in refusal("migrate", source, "-p", tmp_path, "-o", tmp_path / "out")
    assert "compile_commands.json" in refusal("migrate", source, "-p", tmp_path / "out", "-o", tmp_path / "new")
