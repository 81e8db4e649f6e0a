"""Past each limit that docs/formats.md states, a refusal names it, in little memory and processor time."""

import json
import resource
import shutil
import struct
import zipfile
from pathlib import Path

import onnx
import pytest
import torch

from harness import assert_close, attempt, export, onnx_model, refusal, translate

STORED = Path(__file__).with_name("stored") / "version-1"
NESTED = b"[" * 10_000_000
HEADER = '<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'


def cap():
    """Processor time, unlike the clock's, does not depend on what else the machine is doing."""
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def refused(*args):
    return refusal(*args, preexec_fn=cap)


def refused_model(model, folder, *flags):
    if isinstance(model, str):
        onnx.save(onnx_model(model), folder / "model.onnx")
        model = folder / "model.onnx"
    return refused("translate", model, "-o", folder / "plan", *flags)


def with_zeros(path, head, size_bytes):
    """A sparse file."""
    with open(path, "wb") as file:
        file.write(head)
        file.truncate(size_bytes)
    return path


def test_safetensors(tmp_path):
    def run(file):
        return refused("run", STORED / "infer.plan", "--input", file, "--output", tmp_path / "out")

    assert "limit of 100 mb" in run(with_zeros(tmp_path / "long", struct.pack("<Q", 1 << 32) + b"{", 1 << 33))
    (tmp_path / "deep").write_bytes(struct.pack("<Q", 5 + len(NESTED)) + b'{"x":' + NESTED)
    assert "limit of 512" in run(tmp_path / "deep")


def test_checkpoint_manifest(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    with_zeros(next(run.glob("*/manifest.json")), b"{", 1 << 33)
    assert "limit of 100 mb" in refused("checkpoint", "export", run, "-o", tmp_path / "out")


@pytest.mark.parametrize("flag", ["--cluster", "--mounts"])
def test_yaml(flag, tmp_path):
    def plan(file):
        return refused("plan", tmp_path / "model.onnx", flag, file)

    onnx.save(onnx_model("g (float[2] x) => (float[2] y) { y = Neg(x) }"), tmp_path / "model.onnx")
    assert ("64 kib" if flag == "--cluster" else "1 mib") in plan(with_zeros(tmp_path / "long.yaml", b"", 1 << 33))
    (tmp_path / "deep.yaml").write_bytes(NESTED[:60_000])
    assert "nested" in plan(tmp_path / "deep.yaml")


def with_program(folder, change, shapes=((2, 5, 8), (3, 6, 9))):
    """An export of a dynamic size, whose program is `change` of it."""
    original = export(torch.neg, [[torch.ones(shape)] for shape in shapes], folder)
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(folder / "changed.pt2", "w") as archive:
        for name in source.namelist():
            archive.writestr(name, change(source.read(name)) if "/models/" in name else source.read(name))
            if "/models/" in name and change is bytes:
                archive.getinfo(name).file_size = 2_000_000_000  # As if it unpacked to that.
    return folder / "changed.pt2"


def test_pt2_program(tmp_path):
    assert "limit of 1000 mb" in refused_model(with_program(tmp_path, bytes), tmp_path)
    assert "limit of 512" in refused_model(with_program(tmp_path, lambda _: NESTED), tmp_path)


@pytest.mark.parametrize("bound", [1e20, 2**63, 2.5])
def test_pt2_integer(bound, tmp_path):
    ranges = {"range_constraints": {"s0": {"min_val": 2, "max_val": bound}}}
    model = with_program(tmp_path, lambda program: json.dumps(json.loads(program) | ranges))
    assert "is not a 64-bit integer" in refused_model(model, tmp_path)


@pytest.mark.parametrize(
    ("guard", "limit"),
    [("(" * 100_000, "limit of 256"), ("(({0} * {1} + {1} * {2} + {2}) ** 20) ** 20", "limit of 2048")],
    ids=["deep", "wide"],
)
def test_size_expression(guard, limit, tmp_path):
    text = guard.format(*(f"L['tensors'][0].size()[{dim}]" for dim in range(3))) + " != 7"
    model = with_program(tmp_path, lambda program: json.dumps(json.loads(program) | {"guards_code": [text]}))
    assert limit in refused_model(model, tmp_path)


def test_nested_remainders(tmp_path):
    text = "{0} % -{1} % {2} % (not {3} % -{4} % -{5} % -{4} % -{6} % -{4} % -{7} % -{8} % {2}) != 7"
    guards = {"guards_code": [text.format(*(f"L['tensors'][0].size()[{dim}]" for dim in range(9)))]}
    model = with_program(tmp_path, lambda program: json.dumps(json.loads(program) | guards), [[2] * 9, [3] * 9])
    assert "limit of 134217728" in refused_model(model, tmp_path)


def test_a_size_that_doubles_at_each_node(tmp_path):
    steps = "".join(f"h{i} = Div(n{i}, m) t{i} = Div(n{i}, k) n{i + 1} = Max(h{i}, t{i}) " for i in range(200))
    graph = f"""g (float[a, b, c] x) => (float[d] y) {{
      n0 = Shape<end = 1>(x) m = Shape<start = 1, end = 2>(x) k = Shape<start = 2>(x) {steps} y = ConstantOfShape(n200)
    }}"""
    assert "limit of 2048" in refused_model(graph, tmp_path)


def chain_of_functions(length, calls, opset):
    def function(index, body):
        return f'<domain: "local", opset_import: ["" : {opset}, "local" : 1]> F{index} (x) => (y) {{ {body} }}'

    bodies = [
        f"h = local.F{index + 1}(x) y = " + (f"local.F{index + 1}(h)" if calls == 2 else "Identity(h)")
        for index in range(length)
    ]
    functions = map(function, range(length + 1), [*bodies, "y = Neg(x)"])
    return HEADER.format(opset=opset) + "g (float[2] x) => (float[2] y) { y = local.F0(x) }" + "".join(functions)


@pytest.mark.parametrize("opset", [11, 20])
def test_onnx_functions(opset, tmp_path):
    assert "limit of 2097152" in refused_model(chain_of_functions(60, 2, opset), tmp_path)
    assert "limit of 100" in refused_model(chain_of_functions(5000, 1, opset), tmp_path)
    onnx.save(onnx_model(chain_of_functions(90, 1, opset)), tmp_path / "model.onnx")
    assert_close(translate(tmp_path / "model.onnx", tmp_path / "plan").run([torch.ones(2)]), [-torch.ones(2)])


def test_unrolled_loops(tmp_path):
    def loop(level, inner):
        body = f"(int64 i{level}, bool c{level}, float[2] x{level}) => (bool c{level}, float[2] y{level})"
        return f'Loop<body = b{level} {body} {{ y{level} = {inner} }}>(count, "", x{level - 1})'

    graph = f"""g (float[2] x) => (float loss) <float[2] w = {{1, 2}}, int64 count = {{4000}}> {{
      x0 = Mul(x, w) y = {loop(1, loop(2, "Neg(x2)"))} loss = ReduceSum<keepdims = 0>(y)
    }}"""
    assert "limit of 2097152" in refused_model(graph, tmp_path, "--mode=train")


def test_options(tmp_path):
    result = attempt("plan", "model.onnx", "--parallel=pp=64,microbatches=1048576")
    assert result.returncode == 2 and "limit of 1048576" in result.stderr
    paths = ["data", "eval-data", "checkpoint", "log", "trace", "metrics", "jobs"]
    result = attempt("train", STORED / "train.plan", "--steps=1", *(f"--{name}={'x' * 4000}" for name in paths))
    assert result.returncode == 2 and "limit of 24576" in result.stderr


def test_rank(tmp_path):
    def negation(rank):
        return "g (float[{0}] x) => (float[{0}] y) {{ y = Neg(x) }}".format(", ".join(["1"] * (rank - 1) + ["3"]))

    assert "limit of 64" in refused_model(negation(50_000), tmp_path)
    onnx.save(onnx_model(negation(64)), tmp_path / "model.onnx")
    x = torch.randn(*[1] * 63, 3)
    assert torch.equal(translate(tmp_path / "model.onnx", tmp_path / "plan").run([x])[0], -x)
