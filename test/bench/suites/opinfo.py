"""PyTorch's OpInfo entries for float32. An entry's first five samples are one model, for `raddle.translate`."""

import contextlib
import functools
import io
import itertools
import logging

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import raddle

from . import Verdict

SAMPLES = 5
# The tolerance of PyTorch's own test of its compiler against OpInfo.
RTOL, ATOL = 1.3e-5, 1.5e-5

logging.disable(logging.CRITICAL)
torch.set_num_threads(1)


@functools.cache
def list_cases():
    return {info.full_name: info for info in op_db if torch.float32 in info.supported_dtypes("cpu")}


class Samples(torch.nn.Module):
    """Every tensor of every sample is an input."""

    def __init__(self, info):
        super().__init__()
        torch.manual_seed(0)
        samples = itertools.islice(info.sample_inputs("cpu", torch.float32), SAMPLES)
        self.operator = info.op
        self.leaves, self.tree = pytree.tree_flatten([((x.input, *x.args), x.kwargs) for x in samples])

    def examples(self):
        return [leaf.detach().clone() for leaf in self.leaves if torch.is_tensor(leaf)]

    def forward(self, tensors):
        given = (tensor.clone() for tensor in tensors)  # A plan may not write to its inputs.
        calls = pytree.tree_unflatten([next(given) if torch.is_tensor(x) else x for x in self.leaves], self.tree)
        results = pytree.tree_leaves([self.operator(*args, **kwargs) for args, kwargs in calls])
        return [x if torch.is_tensor(x) else as_tensor(x) for x in results if x is not None]


def as_tensor(number):
    is_real, is_truth = isinstance(number, float | torch.SymFloat), isinstance(number, bool | torch.SymBool)
    return torch.scalar_tensor(number, dtype=torch.float64 if is_real else torch.bool if is_truth else torch.int64)


def as_real(tensor):
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def compare(info, actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        ours, theirs = torch.from_dlpack(ours), as_real(theirs)
        if info.has_nondeterministic_output or "empty" in info.name:
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        elif theirs.dtype in (torch.float32, torch.float64):
            # A sum's error goes with its terms, not with what is left of them.
            largest = float(theirs.nan_to_num(0, 0, 0).abs().max()) if theirs.numel() else 0
            torch.testing.assert_close(ours, theirs, rtol=RTOL, atol=max(ATOL, 1e-6 * largest), equal_nan=True)
        else:
            torch.testing.assert_close(ours, theirs, equal_nan=True)


def judge(name):
    info = list_cases()[name]
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            model = Samples(info)
            expected = model(model.examples())
            program = torch.export.export(model, (model.examples(),))
            torch.export.save(program, io.BytesIO())
    except Exception as error:
        return Verdict("unexportable", f"{type(error).__name__}: {error}")
    try:
        with raddle.translate(program) as plan:
            if "random_seed" in plan.input_names:
                return Verdict("unjudged", "it draws random numbers, from another generator than PyTorch's")
            inputs = {f"tensors_{number}": as_real(tensor) for number, tensor in enumerate(model.examples())}
            actual = plan.run(inputs)
    except raddle.Error as error:
        try:
            program.module()(model.examples())
        except RuntimeError as own:
            return Verdict("unexportable", f"the exported program fails in PyTorch too: {own}")
        return Verdict("refused", str(error).split("model.pt2: ")[-1])
    except Exception as error:
        return Verdict("crashed", repr(error))
    try:
        compare(info, actual.values(), expected)
    except (AssertionError, ValueError) as error:
        # PyTorch's own rounding error may be the greater.
        try:
            exact = model([x.double() if x.dtype == torch.float32 else x for x in model.examples()])
            compare(info, actual.values(), [x.to(y.dtype) for x, y in zip(exact, expected, strict=True)])
        except (AssertionError, RuntimeError, ValueError):
            return Verdict("wrong", str(error))
    return Verdict("passed")
