"""Files as people really save them give the result of clean ones, or a message that says why not."""

import shutil
import zipfile

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from harness import assert_identical, export, raddle, refusal, translate
from harness.exports import call


class Lookup(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(50, 4)

    def forward(self, ids, scale):
        return self.table(ids) * scale


@pytest.fixture(scope="module")
def lookup(tmp_path_factory):
    """The plan, its inputs as arrays, and its result."""
    folder, module = tmp_path_factory.mktemp("lookup"), Lookup().requires_grad_(False)
    inputs = {"ids": torch.randint(50, (3, 5)), "scale": torch.randn(3, 5, 4)}
    plan = translate(export(module, [inputs], folder), folder / "plan")
    return plan, {name: tensor.numpy() for name, tensor in inputs.items()}, call(module, inputs)


def run(plan, source):
    raddle("run", plan.path, "--input", source, "--output", source.with_name("out"))
    return list(load_file(source.with_name("out")).values())


def refused(plan, source):
    return refusal("run", plan.path, "--input", source, "--output", source.with_name("out"))


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("integer", ["int64", "int32", "uint8"])
def test_npz(write, order, integer, lookup, tmp_path):
    plan, inputs, expected = lookup
    write(tmp_path / "in.npz", ids=inputs["ids"].astype(integer, order), scale=inputs["scale"].copy(order))
    assert_identical(run(plan, tmp_path / "in.npz"), expected)


@pytest.mark.parametrize("shape", [(), (7,), (2, 3)])
def test_npy_is_the_only_input(shape, tmp_path):
    x = torch.randint(-9, 9, shape, dtype=torch.int32)
    plan = translate(export(torch.neg, [[x]], tmp_path), tmp_path / "plan")
    np.save(tmp_path / "in.npy", x.long().numpy())
    assert_identical(run(plan, tmp_path / "in.npy"), [-x])
    np.save(tmp_path / "in.npy", np.full(shape, 2**31))
    assert str(2**31) in refused(plan, tmp_path / "in.npy")


def test_what_is_ambiguous_or_damaged_is_named(lookup, tmp_path):
    plan, inputs, _ = lookup
    np.save(tmp_path / "in.npy", inputs["ids"])
    assert "numpy.savez(file, ids=..., scale=...)" in refused(plan, tmp_path / "in.npy")
    archive = tmp_path / "in.npz"
    for scale, named in [(inputs["scale"].astype("f8"), "f64"), (inputs["scale"].astype(">f4"), ">f4"), ([{}], "|o")]:
        np.savez(archive, ids=inputs["ids"], scale=scale)
        assert named in refused(plan, archive)
    np.savez(archive, **inputs)
    whole = archive.read_bytes()
    archive.write_bytes(whole[:-30])
    assert "truncated" in refused(plan, archive)
    archive.write_bytes(whole.replace(inputs["scale"].tobytes(), bytes(inputs["scale"].nbytes)))
    assert "checksum" in refused(plan, archive)
    with zipfile.ZipFile(archive, "w") as other:
        other.writestr("data.pkl", "")
    assert "data.pkl" in refused(plan, archive)


@pytest.mark.parametrize(("form", "name"), [("pt2", "modèle final.onnx"), ("onnx-torchscript", "模型 (1).pt2")])
def test_a_model_is_known_by_its_contents_under_any_name(form, name, tmp_path):
    folder = tmp_path / "Mes données"
    folder.mkdir()
    x = torch.randn(2, 3)
    model = shutil.move(export(torch.neg, [[x]], tmp_path, form), folder / name)
    np.save(folder / "entrée 1.npy", x.numpy())
    assert_identical(run(translate(model, folder / "plan à 2", "--parallel=dp=2"), folder / "entrée 1.npy"), [-x])


def test_a_git_lfs_pointer_is_named(tmp_path):
    (tmp_path / "m.onnx").write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    assert "git lfs pull" in refusal("translate", tmp_path / "m.onnx", "-o", tmp_path / "plan")
