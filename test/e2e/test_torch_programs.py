"""What surrounds the operators in a .pt2 archive: names, weights, guards, state, and files that must be refused."""

import json
import math
import random
import zipfile
from collections import namedtuple

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn
from torch.export import Dim

from harness import assert_close, attempt, check_module, export, refusal, save, translate


def save_program(module, args, folder, kwargs=None, **options):
    torch.export.save(torch.export.export(module, args, kwargs, **options), folder / "model.pt2")
    return folder / "model.pt2"


def rewrite(model, edit=lambda program: None, compression=zipfile.ZIP_STORED):
    """A copy of the archive, after `edit` has changed the program's JSON."""
    copy = model.with_name("edited.pt2")
    with zipfile.ZipFile(model) as source, zipfile.ZipFile(copy, "w", compression) as target:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith("models/model.json"):
                program = json.loads(data)
                edit(program)
                data = json.dumps(program)
            target.writestr(name, data)
    return copy


def translation_refusal(model):
    return refusal("translate", model, "-o", model.with_suffix(".plan"))


Pair = namedtuple("Pair", ["key", "value"])
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="test.Pair")


class Nested(nn.Module):
    def forward(self, X, past, scale, *, unused=None, bias):
        assert past[0].key.shape[0] % 2 == 0
        torch._check(bias.shape[0] % 2 == 0)
        joined = torch.cat([past[0].key, past[0].value, bias])
        return {"scaled": X * scale, "nothing": None, "parts": (joined, X), "rows": joined.shape[0]}


@pytest.mark.parametrize("strict", [False, True])
def test_names_and_guards_follow_nested_arguments(strict, tmp_path):
    args, kwargs = (randn(2), [Pair(randn(4), randn(3))], 3), {"unused": None, "bias": randn(6)}
    shapes = (None, [Pair([Dim.DYNAMIC], None)], None, None, [Dim.DYNAMIC])
    model = save_program(Nested(), args, tmp_path, kwargs, dynamic_shapes=shapes, strict=strict)
    plan = translate(model, tmp_path / "model.plan")
    assert [port["name"] for port in plan.info["outputs"]] == ["scaled", "parts_0", "parts_1", "rows"]

    x, key, value, bias = randn(2), randn(8), randn(3), randn(2)
    inputs = {"X": x, "past_0_key": key, "past_0_value": value, "bias": bias}
    assert_close(plan.run(inputs), [x * 3, torch.cat([key, value, bias]), x, torch.tensor(13)])
    assert "past_0_key" in plan.refusal(inputs | {"past_0_key": randn(5)})
    assert "bias" in plan.refusal(inputs | {"bias": randn(5)})


class Layouts(nn.Module):
    def __init__(self):
        super().__init__()
        storage = randn(6, 4)
        self.whole, self.corner = nn.Parameter(storage), nn.Parameter(storage[2:, 1::2])
        self.transposed, self.repeated = nn.Parameter(randn(3, 4).t()), nn.Parameter(randn(1, 4).expand(3, 4))
        self.low, self.empty = nn.Parameter(randn(4).bfloat16()), nn.Parameter(randn(0, 4))
        self.never_used = nn.Parameter(randn(2, dtype=torch.complex64))
        self.register_buffer("order", torch.tensor([[9, 9], [3, 0], [1, 2]])[1:].t(), persistent=False)
        self.register_buffer("keeps", torch.tensor([True, False, False, True]))
        self.register_buffer("gain", randn(3)[2])

    def forward(self, x):
        y = torch.cat([x * self.keeps * self.gain + self.low, self.empty, self.repeated, self.whole])
        return y @ self.corner, y @ self.transposed, y[:, self.order]


def test_weights_keep_their_strides_offsets_and_types():
    check_module(Layouts(), (randn(2, 4),), (randn(5, 4),))


def test_archive_zipped_again_is_read_unless_it_is_compressed(tmp_path):
    module, x = nn.Linear(4, 3), randn(2, 4)
    model = save_program(module, (x,), tmp_path)
    assert_close(translate(rewrite(model), tmp_path / "model.plan").run([x]), [module(x)])
    assert "compressed" in translation_refusal(rewrite(model, compression=zipfile.ZIP_DEFLATED))


def test_pickled_weights_are_refused_by_name(tmp_path):
    from torch.testing._internal.two_tensor import TwoTensor

    module = nn.Linear(4, 3)
    module.bias = nn.Parameter(TwoTensor(randn(3), randn(3)))
    assert "'bias' is pickled" in translation_refusal(save_program(module, (randn(2, 4),), tmp_path))


@pytest.fixture
def vectors(tmp_path):
    """A program of two vectors with unrelated lengths."""
    return export(lambda x, y: torch.cat([x, y]), [(randn(6), randn(4)), (randn(2), randn(3))], tmp_path)


@pytest.mark.parametrize(
    "guard",
    [
        "(X % 3) == 0",
        "X != Y and not X < 2",
        "X == 1 or 2*Y > X + 1",
        "min(X, 6) + max(Y, 3) ** 2 >= 22 - -X // 4",
        "math.ceil(X / 4) == math.trunc(0.5*torch.sym_float(Y))",
        "((X*Y) % (Y + 2)) == 0",
    ],
)
def test_guard_means_what_it_does_in_python(guard, vectors, tmp_path):
    code = guard.replace("X", "L['tensors'][0].size()[0]").replace("Y", "L['tensors'][1].size()[0]")
    plan = translate(rewrite(vectors, lambda program: program["guards_code"].append(code)), tmp_path / "model.plan")
    for lengths in [(6, 4), (1, 1), (3, 3), (4, 2), (5, 4), (9, 4), (9, 7), (12, 2)]:
        inputs = save({"tensors_0": randn(lengths[0]), "tensors_1": randn(lengths[1])}, tmp_path / "in.safetensors")
        result = attempt("run", plan.path, "--input", inputs, "--output", tmp_path / "out.safetensors")
        holds = eval(guard, {"X": lengths[0], "Y": lengths[1], "math": math, "torch": torch})
        assert result.returncode == (0 if holds else 1), (lengths, result.stderr)


@pytest.mark.parametrize("guard", ["math.log2(L['tensors'][0].size()[0]) > 2", "L['z'].size()[0] > 2", "(" * 9999])
def test_guard_that_cannot_be_read_is_not_dropped(guard, vectors):
    message = translation_refusal(rewrite(vectors, lambda program: program["guards_code"].append(guard)))
    assert guard[:20].lower() in message


class Derived(nn.Module):
    def forward(self, x, y):
        return x[::2] + y[1:]


@pytest.mark.parametrize("strict", [False, True])
def test_derived_dimensions_and_declared_ranges(strict, tmp_path):
    half = Dim("half", min=3, max=9)
    shapes = ({0: 2 * half}, {0: half + 1})
    model = save_program(Derived(), (randn(8), randn(5)), tmp_path, dynamic_shapes=shapes, strict=strict)
    plan = translate(model, tmp_path / "model.plan")
    x, y = randn(18), randn(10)
    assert_close(plan.run([x, y]), [Derived()(x, y)])
    for lengths in [(4, 3), (20, 11), (8, 6), (9, 5)]:
        assert "input '" in plan.refusal({"x": randn(lengths[0]), "y": randn(lengths[1])})


@pytest.mark.parametrize("function", [lambda x: x[:2] / x[:2].shape[0], lambda x: x.squeeze().sum(0)])
def test_size_of_one_is_refused_where_the_trace_assumed_more(function, tmp_path):
    plan = translate(export(function, [(randn(4, 3),), (randn(5, 3),)], tmp_path), tmp_path / "model.plan")
    x = randn(2, 3)
    assert_close(plan.run([x]), [function(x)])
    assert "at least 2" in plan.refusal({"tensors_0": randn(1, 3)})


def test_subgraphs_are_inlined_and_share_storage():
    def function(x):
        y = x + 1
        with torch.no_grad():
            F.dropout(y, 0.5, training=False)[0].mul_(x.shape[0])
            with torch.autocast("cpu", enabled=False):
                z = y @ y.t()
        return y, z

    check_module(function, (randn(3, 4),), (randn(1, 4),))


def test_unused_random_number_is_no_obstacle():
    def layer_drop(x):
        torch.rand([])
        return x + 1

    check_module(layer_drop, (randn(3),))


def test_one_hot_refuses_a_class_out_of_range(tmp_path):
    labels = torch.tensor([[0, 4], [2, 2]])
    plan = translate(export(lambda x: F.one_hot(x, 5), [(labels,)], tmp_path), tmp_path / "model.plan")
    assert_close(plan.run([labels]), [F.one_hot(labels, 5)])
    assert "node 'one_hot'" in plan.refusal({"tensors_0": labels + 1})


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.zeros(2))

    def forward(self, x):
        self.steps.to(x.dtype)[0].add_(1)
        return x + self.steps


@pytest.mark.parametrize("form", ["pt2", "pt2-core"])
@pytest.mark.parametrize(
    "function, named",
    [
        (Counter(), "writes to the buffer 'steps'"),
        (lambda x: x[0].relu_() + 1, "writes to the input 'tensors_0'"),
        (nn.Dropout(), "model.eval()"),
        (nn.BatchNorm1d(2), "model.eval()"),
        (lambda x: torch.linalg.eigh(x[:2])[1], "result 1 of aten."),
        (lambda x: x.add(1).view(torch.int32), "aten.view.dtype"),
    ],
    ids=["buffer", "input", "dropout", "batch-norm", "result", "overload"],
)
def test_what_a_plan_cannot_do_is_refused_by_name(function, named, form, tmp_path):
    assert named in translation_refusal(export(function, [(randn(4, 2),)], tmp_path, form))


def test_autocast_is_refused(tmp_path):
    def function(x):
        with torch.autocast("cpu", torch.bfloat16):
            return x @ x

    assert "autocast is enabled" in translation_refusal(export(function, [(randn(2, 2),)], tmp_path))


def test_result_that_differs_from_its_record_is_an_error(tmp_path):
    def lengthen(program):
        program["graph_module"]["graph"]["tensor_values"]["relu"]["sizes"][0]["as_int"] += 1

    message = translation_refusal(rewrite(export(torch.relu, [(randn(3),)], tmp_path), lengthen))
    assert "node 'relu'" in message and "[3] f32" in message and "[4] f32" in message


def test_malformed_program_never_crashes(tmp_path):
    layers = nn.Sequential(nn.Conv1d(2, 4, 3), nn.MaxPool1d(2), nn.Flatten(), nn.Linear(8, 4), nn.LayerNorm(4))
    model = export(layers, [(randn(2, 2, 6),), (randn(3, 2, 6),)], tmp_path)
    junk = [None, -1, 0, 7, 2**63 - 1, -(2**63), 0.5, "", "Symbol('u0')", [], {}, {"as_none": True}, {"as_ints": []}]
    generator = random.Random(0)

    def slots(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            if key not in ("metadata", "device"):
                yield node, key
                yield from slots(node[key]) if isinstance(node[key], dict | list) else ()

    def damage(program):
        parent, key = generator.choice(list(slots(program)))
        parent[key] = generator.choice(junk)

    for trial in range(100):
        result = attempt("translate", rewrite(model, damage), "--emit", "import")
        assert result.returncode in (0, 1), (trial, result.stderr)
