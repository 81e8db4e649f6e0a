"""`raddle check`."""

import json

import onnx
import pytest
import torch
from torch import randn

from harness import attempt, export, onnx_model, raddle, refusal, save


def test_lists_every_unsupported_operator(tmp_path):
    def model(x):
        return torch.linalg.eig(x)[1].abs() + torch.linalg.eig(x.t())[1].abs() + torch.special.airy_ai(x)

    path = export(model, [[randn(3, 3)]], tmp_path)
    ended = attempt("check", path, "--json")
    entries = {entry["op"].split(".")[1]: entry for entry in json.loads(ended.stdout)["unsupported"]}
    assert ended.returncode == 1
    assert {name: entry["count"] for name, entry in entries.items()} == {"linalg_eig": 2, "special_airy_ai": 1}
    assert all(".py:" in entry["source"] and entry["remedy"] for entry in entries.values())
    assert "linalg_eig: 2 uses" in attempt("check", path).stdout


def test_lists_what_runs_unfused_or_unsharded(tmp_path):
    def model(x, w):
        weights = (x @ x.t()).softmax(0).sqrt()
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (weights @ x,)), w.cumsum(0)

    path = export(model, [[randn(5, 3), randn(9)]], tmp_path)
    report = json.loads(raddle("check", path, "--json"))
    assert {key: [entry["op"] for entry in entries] for key, entries in report.items()} == {
        "unsupported": [],
        "unfused": ["softmax", "if"],
        "unsharded": ["if", "cumsum"],
    }
    assert raddle("check", path).startswith("Every operator is supported.\nWould run unfused:\n  softmax: 1 use")


class Fragile(torch.nn.Linear):
    """In bf16, nothing is left of x after the subtraction."""

    def forward(self, x):
        shifted = super().forward(x).sin() + 300
        return (shifted - 300).exp()


@pytest.mark.parametrize(("form", "node"), [("pt2", "node 'sub', aten.sub.Tensor"), ("onnx-torchscript", "Sub")])
def test_names_the_first_node_that_diverges(form, node, tmp_path):
    path = export(Fragile(9, 9), [[randn(4, 9)]], tmp_path, form)
    assert raddle("check", path, "--against-reference").startswith("The plan matches")
    ended = attempt("check", path, "--against-reference", "--precision", "bf16", "--tolerance", "0.02", "--json")
    report = json.loads(ended.stdout)
    assert ended.returncode == 1 and not report["matches"]
    assert node in report["node"] and report["node"] in ended.stderr


def test_the_reference_takes_given_inputs(tmp_path):
    onnx.save(onnx_model("g (float[n] x) => (float[n] y) { y = Exp(x) }"), tmp_path / "m.onnx")
    check = ["check", tmp_path / "m.onnx", "--against-reference", "--input"]
    assert "matches ONNX Runtime" in raddle(*check, save({"x": randn(50)}, tmp_path / "x"))
    assert "'x'" in refusal(*check, save({"z": randn(50)}, tmp_path / "z"))
