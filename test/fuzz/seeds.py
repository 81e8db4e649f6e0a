"""Small valid inputs from which each fuzzer starts. Each function has its target's name."""

import io
import json
import struct
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from onnx.backend.test.loader import load_model_tests

from harness import export, translate
from harness.transformer_graph import Transformer

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "test/e2e/stored"
MOST_BYTES = 8192


def checkpoint():
    return [file.read_bytes().split(b"\n", 1)[1] for file in STORED.rglob("manifest.json")]


def cluster():
    return [(ROOT / "examples/cluster.yaml").read_bytes(), b"version: 1\nnode_types: [{preset: h100, count: 2}]\n"]


def mounts():
    return [b"mounts:\n  /corpus: [/fast, 's3://bucket/corpus']\n  logs: gs://bucket/logs\n"]


def npy():
    for array in [np.arange(5, dtype="u2"), np.ones((2, 3), "f4").T, np.array(True)]:
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()


def safetensors():
    return [file.read_bytes() for file in STORED.rglob("*.safetensors")]


def manifest_of(plan_path):
    contents = plan_path.read_bytes()
    offset, size = struct.unpack_from("<QQ", contents, len(contents) - 32)
    return contents[offset : offset + size]


def plan():
    yield from map(manifest_of, STORED.rglob("*.plan"))
    model = Transformer(layers=2, hidden=16, heads=2, kv_heads=2, ffn=16, gated_mlp=False, vocab=16)
    training = [*model.training_flags(4, 4), "--optimizer=sgd", "--parallel=pp=2,microbatches=2"]
    with tempfile.TemporaryDirectory() as scratch:
        file, output = model.write(Path(scratch, "model.onnx")), Path(scratch, "plan")
        for flags in [
            ["--parallel=tp=2"],
            ["--quantize=int4"],
            ["--target=cuda-emulated"],
            ["--mode=generate"],
            training,
        ]:
            yield manifest_of(translate(file, output, *flags).path)
        yield manifest_of(translate(export(branch, [[torch.ones(3)]], Path(scratch)), output).path)


def expression():
    return [
        b"Add(Mul(Integer(2), Symbol('s7', positive=True, integer=True)), FloorDiv(Symbol('s1'), Integer(3)))",
        b"L['past'][0].size()[2] % 4 == 0 and not min(s1, 8) ** 2 < -max(s2, 1)",
        b"TruncToInt(FloatTrueDiv(ToFloat(s0), Float('2.5e0', precision=53))) // PythonMod(s1, 7)",
        b"math.floor(0.5 * torch.sym_float(s0)) != CeilDiv(s0, 2) or Eq(Mod(s0, s1), 0)",
    ]


def onnx():
    """The models of ONNX's own node tests."""
    files = (Path(case.model_dir, "model.onnx") for case in load_model_tests(kind="node"))
    return [file.read_bytes() for file in files if file.stat().st_size < MOST_BYTES]


def branch(x):
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)).nonzero()


def members_of(archive_path):
    """Without what the importer never reads, on which changes would be wasted."""
    unread = ("nn_module_stack", "torch_fn", "stack_trace", "from_node")
    with zipfile.ZipFile(archive_path) as archive:
        for name in archive.namelist():
            contents = archive.read(name)
            if name.endswith(".json"):
                tree = json.loads(contents, object_hook=lambda each: {k: each[k] for k in each if k not in unread})
                contents = json.dumps(tree, separators=(",", ":")).encode()
            if "sample_inputs" not in name:
                yield name.encode() + b"\n" + contents


def pt2():
    functions = [
        torch.nn.Sequential(torch.nn.Linear(6, 2), torch.nn.LayerNorm(2)),
        torch.nn.Sequential(torch.nn.Conv1d(4, 2, 3, padding=1), torch.nn.BatchNorm1d(2), torch.nn.MaxPool1d(2)).eval(),
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
        lambda x: torch.cat(x.transpose(1, 2).split(2, 1), 2)[:, :, 1::2].flatten(1),
        lambda x: x.topk(2).values.cumsum(1).repeat(1, 2, 1).sum((0, -1)),
        lambda x: F.interpolate(F.pad(x, (1, 2), "reflect"), scale_factor=2.0).roll(1, 1),
        lambda x: torch.einsum("bij,bkj->bik", x, x).gather(1, x.argmax(1, True)[..., :4]).tril(),
        branch,
    ]
    with tempfile.TemporaryDirectory() as scratch:
        for function in functions:
            file = export(function, [[torch.ones(2, 4, 6)], [torch.ones(3, 4, 6)]], Path(scratch))
            yield b"\n--member--\n".join(members_of(file))
