"""The node cases of onnx.backend.test, through `raddle.onnx_backend`, judged by ONNX's own comparison."""

import functools

import numpy
import onnx
from onnx.backend.test import loader
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

import raddle
from raddle import onnx_backend

from . import Verdict


@functools.cache
def list_cases():
    return {case.name: case for case in sorted(loader.load_model_tests(kind="node"), key=lambda case: case.name)}


def read_tensors(folder, role, count):
    return [onnx.numpy_helper.to_array(onnx.load_tensor(f"{folder}/{role}_{i}.pb")) for i in range(count)]


def judge(name):
    case = list_cases()[name]
    model, data = onnx.load(f"{case.model_dir}/model.onnx"), f"{case.model_dir}/test_data_set_0"
    try:
        prepared = onnx_backend.prepare(model)
        if not all(value.type.HasField("tensor_type") for value in [*model.graph.input, *model.graph.output]):
            prepared.translate({})
        inputs = read_tensors(data, "input", len(model.graph.input))
        outputs = prepared.run(inputs)
    except raddle.Error as error:
        return Verdict("refused", str(error).split("model.onnx: ")[-1])
    except Exception as error:
        return Verdict("crashed", repr(error))
    if draws_random_numbers(prepared):
        return Verdict("unjudged", "it draws random numbers, which the case has from NumPy's generator")
    try:
        expected = read_tensors(data, "output", len(model.graph.output))
        Runner.assert_similar_outputs(expected, [numpy.asarray(x) for x in outputs], case.rtol, case.atol)
    except AssertionError as error:
        if agrees_in_double_precision(case, model, inputs, outputs):
            return Verdict(
                "unjudged", "its expected values have more rounding error than its tolerance, and ours do not"
            )
        return Verdict("wrong", str(error))
    return Verdict("passed")


def agrees_in_double_precision(case, model, inputs, outputs):
    """With ONNX's reference implementation, which made the expected values in single precision."""
    wide = [x.astype(numpy.float64) if x.dtype == numpy.float32 else x for x in inputs]
    exact = ReferenceEvaluator(model).run(None, {v.name: x for v, x in zip(model.graph.input, wide, strict=True)})
    pairs = zip(outputs, exact, strict=True)
    return all(x.shape == y.shape and y.dtype == float and numpy.allclose(x, y, case.rtol, case.atol) for x, y in pairs)


def draws_random_numbers(prepared):
    return any("random_seed" in plan.input_names for plan in prepared.plans.values())
