"""A .pt2 file whose nodes have arguments that PyTorch would never write is refused or compiled, with no crash."""

import json
import zipfile

import pytest
import torch
import torch.nn.functional as F

from harness import attempt, export

OFFSETS = torch.tensor([0, 2])
FUNCTIONS = {
    "as_strided": lambda x, v: x.as_strided((2, 2), (1, 2), 1),
    "conv": lambda x, v: F.conv1d(x, x[:2, :, None], v[:2], stride=2, padding=1),
    "embedding_bag": lambda x, v: F.embedding_bag(v.long(), x, OFFSETS),
    "histogram": lambda x, v: torch.histogramdd(x[:, :2], [2, 2], range=[0.0, 1.0, 0.0, 1.0])[0],
    "lstm_cell": lambda x, v: torch.lstm_cell(x, (v[:, None], v[:, None]), x, v[:, None], v, v),
    "lu_unpack": lambda x, v: torch.lu_unpack(x, v.int() + 1),
    "matrix_power": lambda x, v: torch.linalg.matrix_power(x, 2),
    "pdist": lambda x, v: torch.pdist(x),
    "searchsorted": lambda x, v: torch.searchsorted(v, x),
    "slogdet": lambda x, v: torch.linalg.slogdet(x),
}


def wrong_values(kind, value, inputs):
    if kind == "as_tensor":
        return [each["as_tensor"] for each in inputs if each["as_tensor"] != value]
    if kind == "as_int":
        return [0, -7]
    if kind == "as_ints":
        return [value[:-1], [*value, 1], [0] * len(value)]
    return [value[:-1]] if isinstance(value, list) else []


def damaged_programs(program):
    """Each has one wrong argument, which its name describes."""
    graph = program["graph_module"]["graph"]
    for node in graph["nodes"]:
        for argument in node["inputs"]:
            ((kind, value),) = argument["arg"].items()
            for wrong in wrong_values(kind, value, graph["inputs"]):
                argument["arg"][kind] = wrong
                yield f"{node['target']} with {argument['name']}={wrong}", json.dumps(program)
            argument["arg"][kind] = value


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_wrong_argument_never_crashes(name, tmp_path):
    examples = [torch.rand(4, 4), torch.rand(4), torch.rand(())]
    model, plan = export(lambda x, v, scalar: FUNCTIONS[name](x, v), [examples], tmp_path), tmp_path / "plan"
    assert attempt("translate", model, "-o", plan).returncode == 0
    with zipfile.ZipFile(model) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    (program,) = (member for member in members if "/models/" in member)

    statuses = {}
    for damage, text in damaged_programs(json.loads(members[program])):
        with zipfile.ZipFile(tmp_path / "damaged.pt2", "w") as archive:
            for member, contents in (members | {program: text}).items():
                archive.writestr(member, contents)
        statuses[damage] = attempt("translate", tmp_path / "damaged.pt2", "-o", plan).returncode
    assert {damage: status for damage, status in statuses.items() if status not in (0, 1)} == {}
    assert 1 in statuses.values()
