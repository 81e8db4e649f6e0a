"""Whatever is wrong, the command exits 1, names the cause, and leaves an earlier output as it was."""

import random
import resource
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from harness import assert_close, attempt, export, onnx_model, refusal, save, translate
from harness.zoo import VOCABULARY, Model, text

MEBIBYTE = 1 << 20


def refused(*args, **options):
    """The message of a failing command whose last option names its output. The output's folder must not change."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "earlier.out")
        output.write_bytes(b"an earlier result")
        message = refusal(*args, output, **options)
        assert {path: path.read_bytes() for path in Path(folder).iterdir()} == {output: b"an earlier result"}
    # Folders are named after the tests, and must not supply the words that those look for.
    for path in (arg for arg in args if isinstance(arg, Path)):
        message = message.replace(str(path.parent).lower(), "")
    return message


def refused_translation(model, *flags, **options):
    return refused("translate", model, *flags, "-o", **options)


def refused_run(plan, inputs, **options):
    with tempfile.TemporaryDirectory() as folder:
        source = save(inputs, Path(folder, "in.safetensors")) if isinstance(inputs, dict) else inputs
        return refused("run", plan, "--input", source, "--output", **options)


def write(path, data):
    path.write_bytes(data)
    return path


def truncated(source, share, folder):
    data = source.read_bytes()
    return write(folder / f"cut{source.suffix}", data[: int(len(data) * share)])


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return translate(Model("llama").export(), tmp_path_factory.mktemp("llama") / "m.plan").path


# Models


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
@pytest.mark.parametrize("form", ["pt2", "onnx-torchscript"])
def test_truncated_model(form, share, tmp_path):
    model = truncated(Model("bert").export(form), share, tmp_path)
    assert model.name in refused_translation(model)


@pytest.mark.parametrize("name", ["m.pt2", "m.onnx", "m.bin"])
@pytest.mark.parametrize("data", [b"<html>Not found</html>", random.Random(0).randbytes(5000)], ids=["text", "noise"])
def test_foreign_file(data, name, tmp_path):
    assert name in refused_translation(write(tmp_path / name, data))


def test_foreign_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.pt2", "w") as archive:
        archive.writestr("holiday/notes.txt", "no model here")
    assert "m.pt2" in refused_translation(tmp_path / "m.pt2")


def test_missing_model_and_folder_as_model(tmp_path):
    assert "m.onnx" in refused_translation(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").mkdir()
    assert "m.onnx" in refused_translation(tmp_path / "m.onnx")


@pytest.mark.parametrize("name", ["m.pt", "m.pt2"])
def test_saved_state_dict_gets_the_remedy(name, tmp_path):
    torch.save(torch.nn.Linear(3, 4).state_dict(), tmp_path / name)
    assert "torch.export" in refused_translation(tmp_path / name)


def test_damaged_model_never_crashes(tmp_path):
    graph = """g (float[n, 4] x) => (float[n, 2, 3] y) {
      product = MatMul(x, weight)
      split = Reshape(product, shape)
      y = Softmax<axis = 2>(split)
    }"""
    intact = onnx_model(graph, weight=np.ones((4, 6), np.float32), shape=np.array([0, 2, 3])).SerializeToString()
    generator, statuses = random.Random(0), {}
    for offset in generator.sample(range(len(intact)), 60):
        damaged = bytearray(intact)
        damaged[offset] ^= 1 << generator.randrange(8)
        model = write(tmp_path / "m.onnx", damaged)
        statuses[offset] = attempt("translate", model, "-o", tmp_path / "m.plan").returncode
    assert {offset: status for offset, status in statuses.items() if status not in (0, 1)} == {}
    assert 1 in statuses.values()


def test_every_unsupported_onnx_operator_is_listed(tmp_path):
    graph = """<ir_version: 9, opset_import: ["" : 18, "acme" : 1]>
    g (float[2] x) => (float[2] z) {
      a = acme.Frobnicate(x)
      b = Relu(a)
      c = acme.Twiddle(b)
      d = acme.Wobble(x)
      z = Add(c, d)
    }"""
    onnx.save(onnx_model(graph), tmp_path / "m.onnx")
    message = refused_translation(tmp_path / "m.onnx")
    assert [name for name in ("frobnicate", "twiddle", "wobble") if name not in message] == []


def test_every_unsupported_torch_operator_is_listed_with_its_line(tmp_path):
    library = torch.library.Library("acme", "FRAGMENT")
    for name in ("frobnicate", "twiddle"):
        library.define(f"{name}(Tensor x) -> Tensor")
        library.impl(name, torch.clone, "CompositeExplicitAutograd")

    class Custom(torch.nn.Module):
        def forward(self, x):
            return torch.ops.acme.twiddle(torch.ops.acme.frobnicate(x).relu())

    message = refused_translation(export(Custom(), [[torch.randn(2)]], tmp_path))
    assert "frobnicate" in message and "twiddle" in message
    assert f"{Path(__file__).name}:{Custom.forward.__code__.co_firstlineno + 1}" in message


def test_inconsistent_shapes_in_the_model(tmp_path):
    graph = "g (float[2, 35] x, float[47, 5] w) => (float[2, 5] y) { y = MatMul(x, w) }"
    onnx.save(onnx_model(graph), tmp_path / "m.onnx")
    message = refused_translation(tmp_path / "m.onnx")
    assert "35" in message and "47" in message


@pytest.mark.parametrize(
    "flags, named",
    [(["--shape", "tokens=2x7"], "tokens"), (["--shape", "input_ids=2x7x3"], "input_ids"), (["--cpu", "z80"], "z80")],
)
def test_option_that_does_not_fit(flags, named):
    assert named in refused_translation(Model("llama").export(), *flags)


# External data


def model_with_external_data(folder, location):
    """A model in a subfolder whose 400 bytes of weights are at `location`. Whole ones lie just outside it."""
    model = onnx_model("g (float[100] x) => (float[100] y) { y = Add(x, w) }", w=np.ones(100, np.float32))
    (weight,) = model.graph.initializer
    write(folder / "outside.data", weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, location, offset=0, length=len(weight.raw_data))
    weight.ClearField("raw_data")
    (folder / "model").mkdir()
    return write(folder / "model" / "m.onnx", model.SerializeToString())


def test_external_data_in_a_subfolder_is_read(tmp_path):
    model = model_with_external_data(tmp_path, "weights/inside.data")
    (model.parent / "weights").mkdir()
    shutil.copy(tmp_path / "outside.data", model.parent / "weights" / "inside.data")
    assert_close(translate(model, tmp_path / "m.plan").run([torch.ones(100)]), [torch.full([100], 2.0)])


@pytest.mark.parametrize("location", ["../outside.data", "{folder}/outside.data", "sub/../../outside.data"])
def test_external_data_outside_the_folder(location, tmp_path):
    model = model_with_external_data(tmp_path, location.format(folder=tmp_path))
    (model.parent / "sub").mkdir()
    assert "outside.data" in refused_translation(model)


@pytest.mark.parametrize("location, target", [("link", "../outside.data"), ("link/outside.data", "..")])
def test_external_data_behind_a_link_that_leaves_the_folder(location, target, tmp_path):
    model = model_with_external_data(tmp_path, location)
    (model.parent / "link").symlink_to(target)
    assert location in refused_translation(model)


def test_missing_and_truncated_external_data(tmp_path):
    model = model_with_external_data(tmp_path, "inside.data")
    assert "inside.data" in refused_translation(model)
    write(model.parent / "inside.data", bytes(399))
    assert "inside.data" in refused_translation(model)


# Plans


@pytest.mark.parametrize("share", [0, 0.0001, 0.5, 0.99])
def test_truncated_plan(share, llama, tmp_path):
    plan = truncated(llama, share, tmp_path)
    assert plan.name in refused_run(plan, text(2, 7))
    assert plan.name in refusal("inspect", plan)


def test_model_given_as_a_plan():
    assert "translate" in refused_run(Model("llama").export(), text(2, 7))


@pytest.mark.parametrize("landmark", [b"attention_mask", b"\x7fELF"], ids=["manifest", "code"])
def test_damaged_plan(landmark, llama, tmp_path):
    data = bytearray(llama.read_bytes())
    data[data.index(landmark) + 9] ^= 1
    assert "damaged.plan" in refused_run(write(tmp_path / "damaged.plan", data), text(2, 7))


# Inputs

WRONG_INPUTS = {
    "missing": (lambda ids, mask: {"input_ids": ids}, "attention_mask"),
    "misspelt": (lambda ids, mask: {"inputs_id": ids, "attention_mask": mask}, "input_ids"),
    "type": (lambda ids, mask: {"input_ids": ids.float(), "attention_mask": mask}, "input_ids"),
    "rank": (lambda ids, mask: {"input_ids": ids[0], "attention_mask": mask}, "input_ids"),
    "length": (lambda ids, mask: {"input_ids": ids, "attention_mask": mask[:, :3]}, "attention_mask"),
}


@pytest.mark.parametrize("case", WRONG_INPUTS)
def test_wrong_input(case, llama):
    change, named = WRONG_INPUTS[case]
    assert named in refused_run(llama, change(*text(2, 7).values()))


def test_wrong_fixed_dimension(tmp_path):
    plan = translate(Model("vit").export(), tmp_path / "m.plan")
    message = refused_run(plan.path, {"pixel_values": torch.randn(1, 3, 40, 57)})
    assert "pixel_values" in message and "57" in message


@pytest.mark.parametrize("share", [0, 0.01, 0.2, 0.99])
def test_truncated_input_file(share, llama, tmp_path):
    source = truncated(save(text(2, 7), tmp_path / "in.safetensors"), share, tmp_path)
    assert source.name in refused_run(llama, source)


def test_foreign_and_missing_input_file(llama, tmp_path):
    assert "in.npy" in refused_run(llama, tmp_path / "in.npy")
    np.save(tmp_path / "in.npy", np.arange(100))
    assert "in.npy" in refused_run(llama, tmp_path / "in.npy")


class BranchesOnParity(torch.nn.Module):
    def forward(self, signal):
        return signal * 2 if signal.shape[0] % 2 == 0 else signal * 3


def test_broken_guard(tmp_path):
    model = export(BranchesOnParity(), [[torch.ones(4)], [torch.ones(6)]], tmp_path)
    plan = translate(model, tmp_path / "m.plan")
    assert_close(plan.run([torch.ones(10)]), [torch.full([10], 2.0)])
    assert "signal" in refused_run(plan.path, {"signal": torch.ones(5)})


def test_size_outside_the_exported_range(tmp_path):
    shapes = [{0: torch.export.Dim("length", min=4, max=48)}]
    program = torch.export.export(torch.nn.ReLU(), (torch.ones(8),), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "m.pt2")
    plan = translate(tmp_path / "m.pt2", tmp_path / "m.plan")
    for length in (4, 48):
        assert_close(plan.run([torch.ones(length)]), [torch.ones(length)])
    assert "48" in refused_run(plan.path, {"input": torch.ones(49)})
    assert "input" in refused_run(plan.path, {"input": torch.ones(3)})


@pytest.mark.parametrize("flags", [[], ["--parallel", "tp=2"], ["--parallel", "dp=2"]], ids=["one", "tp", "dp"])
@pytest.mark.parametrize("form", ["pt2", "onnx-torchscript"])
def test_token_out_of_range(form, flags, tmp_path):
    plan = translate(Model("llama").export(form), tmp_path / "m.plan", *flags)
    for token in (VOCABULARY, -VOCABULARY - 1, 2**32 + 5):
        inputs = text(2, 7)
        inputs["input_ids"][1, 2] = token
        assert str(token) in refused_run(plan.path, inputs)


@pytest.mark.parametrize("form", ["pt2", "onnx-torchscript"])
def test_sequence_longer_than_the_position_table(form, tmp_path):
    model = Model("gpt2")
    plan, positions = translate(model.export(form), tmp_path / "m.plan"), model.module.config.n_positions
    message = refused_run(plan.path, text(1, positions + 1))
    assert str(positions) in message or str(positions + 1) in message


# Outputs


def limit_file_size():
    """Makes writes fail part of the way through a file, as they do on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (MEBIBYTE, MEBIBYTE))


def test_full_disk_while_translating(tmp_path):
    model = export(torch.nn.Linear(1024, 1024), [[torch.ones(2, 1024)]], tmp_path)
    assert "earlier.out" in refused_translation(model, preexec_fn=limit_file_size)


def test_full_disk_while_running(tmp_path):
    inputs = {"input": torch.ones(MEBIBYTE)}
    plan = translate(export(torch.nn.ReLU(), [inputs], tmp_path), tmp_path / "m.plan")
    assert "earlier.out" in refused_run(plan.path, inputs, preexec_fn=limit_file_size)


def test_output_in_a_missing_folder(llama, tmp_path):
    output, source = tmp_path / "nowhere" / "result", save(text(2, 7), tmp_path / "in.safetensors")
    assert "nowhere" in refusal("translate", Model("llama").export(), "-o", output)
    assert "nowhere" in refusal("run", llama, "--input", source, "--output", output)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "transmogrify",
        "translate",
        "translate m.pt2 -o m.plan --no-such-option",
        "translate m.pt2 -o m.plan --devices 0",
        "translate m.pt2 -o m.plan --devices two",
        "run m.plan",
        "run m.plan --input in.safetensors --output out.safetensors --threads -1",
        "bench m.plan --input in.safetensors --runs 0",
        "inspect",
    ],
)
def test_wrong_usage_exits_2(line, tmp_path):
    result = attempt(*line.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr
