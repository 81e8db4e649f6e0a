"""ONNX operators against ONNX Runtime, many to a graph, on dynamic shapes that fit no vector width."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import assert_close, check_onnx, onnx_model, translate

LARGEST, SMALLEST = 2**63 - 1, -(2**63)
RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int64):
    return RANDOM.integers(low, high, shape).astype(dtype)


class Graph:
    """`g.Add(x, 1.0)` adds a node whose results are all outputs. An operand that is not a name is an initializer."""

    def __init__(self, opset=20):
        self.opset, self.nodes, self.initializers, self.inputs, self.makers = opset, [], [], [], []

    def input(self, *shape, make=normal):
        """`make(*extents)` gives the values. Names in the shape are dynamic."""
        name, dtype = f"input{len(self.inputs)}", make(*[1] * len(shape)).dtype
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape))
        self.makers.append(lambda sizes: make(*(sizes.get(dim, dim) for dim in shape)))
        return name

    def operand(self, value):
        if isinstance(value, str):
            return value
        array = np.array(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        self.initializers.append(numpy_helper.from_array(array, f"constant{len(self.initializers)}"))
        return self.initializers[-1].name

    def __getattr__(self, operator):
        def add(*operands, results=1, **attributes):
            names = [f"{operator}{len(self.nodes)}_{index}" for index in range(results)]
            self.nodes.append(helper.make_node(operator, map(self.operand, operands), names, **attributes))
            return names[0] if results == 1 else names

        return add

    def each(self, operators, *operands):
        for operator in operators.split():
            getattr(self, operator)(*operands)

    def model(self):
        outputs = [helper.make_empty_tensor_value_info(name) for node in self.nodes for name in node.output]
        graph = helper.make_graph(self.nodes, "graph", self.inputs, outputs, self.initializers)
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", self.opset)])

    def check(self, **sizes):
        """`check(n=(1, 37))` runs one plan at n = 1 and at n = 37."""
        cases = [dict(zip(sizes, values, strict=True)) for values in zip(*sizes.values(), strict=True)] or [{}]
        check_onnx(self.model(), *([make(case) for make in self.makers] for case in cases))


def test_functions_of_floats():
    g = Graph()
    x, y = g.input("n", 19), g.input(19)
    g.each("Abs Neg Exp Tanh Sigmoid Erf Sin Cos Floor Ceil Round Sign Sinh Cosh Reciprocal", x)
    g.each("Add Sub Mul Div Min Max Sum Mean Less LessOrEqual Greater GreaterOrEqual Equal", x, y)
    g.Tan(g.Tanh(x))
    g.Atanh(g.Mul(g.Tanh(x), 0.9))
    g.Max(x, y, 0.5)
    g.Mod(x, 0.7, fmod=1)
    g.Pow(g.Abs(x), y)
    g.Pow(x, 3)
    g.Pow(x, 2.0)
    g.Clip(x, -0.5, 0.25)
    g.Clip(x, "", 0.25)
    g.Clip(x, 1.0, -1.0)
    g.IsNaN(g.Sqrt(x))
    g.IsInf(g.Div(x, 0.0), detect_negative=0)
    g.Log(x)
    g.Where(g.Less(x, y), x, 2.0)
    g.Dropout(x, 0.5, results=2)
    g.check(n=(1, 37))


def test_functions_of_integers_and_booleans():
    g = Graph()
    x = g.input("n", 5, make=lambda *shape: integers(-50, 50, *shape))
    divisors = [7, -7, 1, -2, 3]
    g.Div(x, divisors)
    g.Mod(x, divisors)
    g.Mod(x, divisors, fmod=1)
    g.Pow(x, 2)
    g.Abs(x)
    g.Sign(x)
    g.BitwiseAnd(x, divisors)
    g.BitwiseOr(x, divisors)
    g.BitwiseXor(x, divisors)
    g.BitwiseNot(x)
    p, q = g.Greater(x, 0), g.Less(x, 20)
    g.And(p, q)
    g.Or(p, q)
    g.Xor(p, q)
    g.Not(p)
    g.Equal(p, q)
    g.CastLike(p, 1.0)
    for dtype in ["BOOL", "UINT8", "INT8", "INT16", "INT32", "FLOAT16", "FLOAT", "DOUBLE"]:
        g.Cast(g.Cast(x, to=getattr(TensorProto, dtype)), to=TensorProto.INT64)
    g.check(n=(1, 13))


def test_activations():
    g = Graph()
    x = g.Mul(g.input("n", 3, "m"), 4.0)
    g.each("Relu LeakyRelu Elu Selu Celu Softplus Softsign Mish HardSigmoid HardSwish Gelu", x)
    g.Gelu(x, approximate="tanh")
    g.Celu(x, alpha=2.0)
    g.PRelu(x, normal(3, 1))
    g.ThresholdedRelu(x, alpha=0.5)
    g.Shrink(x, bias=0.25)
    for axis in (0, 1, -1):
        g.Softmax(x, axis=axis)
        g.LogSoftmax(x, axis=axis)
        g.Hardmax(x, axis=axis)
    g.check(n=(1, 5), m=(1, 37))


@pytest.mark.parametrize("opset", [13, 20])
def test_reductions(opset):
    g = Graph(opset)
    x = g.input("n", 3, "m")
    for index, name in enumerate(["Prod", "Min", "Max", "Mean", "L1", "L2", "SumSquare", "LogSumExp"]):
        reduce, axes = getattr(g, "Reduce" + name), [[-1], [0, 2], [1]][index % 3]
        if opset >= 18:
            reduce(x, axes, keepdims=index % 2)
        else:
            reduce(x, axes=axes, keepdims=index % 2)
    g.ReduceSum(x, [2, 0], keepdims=0)
    g.ReduceSum(x, noop_with_empty_axes=1)
    g.ReduceLogSum(g.Abs(x))
    ties = g.Round(x)
    g.ArgMax(ties, axis=2)
    g.ArgMin(ties, keepdims=0)
    g.ArgMax(ties, axis=-1, select_last_index=1)
    g.CumSum(x, 0)
    g.CumSum(x, -1, exclusive=1)
    g.CumSum(x, 2, reverse=1, exclusive=1)
    g.GlobalAveragePool(x)
    g.GlobalMaxPool(x)
    g.check(n=(1, 4), m=(1, 19))


def test_products():
    g = Graph()
    x, matrix = g.input("b", 2, "s", 7), g.input("s", 7)
    g.MatMul(x, normal(7, 5))
    g.MatMul(x, normal(7))
    g.MatMul(normal(7), g.Transpose(x, perm=[0, 1, 3, 2]))
    g.MatMul(matrix, normal(3, 7, 2))
    g.MatMul(x, normal(2, 7, 3))
    g.Gemm(matrix, normal(5, 7), normal(5), transB=1, alpha=0.5, beta=2.0)
    g.Gemm(matrix, matrix, transA=1)
    g.Einsum(x, x, equation="bhqd,bhkd->bhqk")
    g.Einsum(x, matrix, equation="...sd,sd->...s")
    g.check(b=(1, 3), s=(1, 11))


def test_normalization():
    g = Graph(23)
    x = g.input("n", 6, "m", 5)
    g.LayerNormalization(x, normal(5), normal(5), results=3)
    g.RMSNormalization(x, normal(5), epsilon=0.1)
    g.LayerNormalization(g.Transpose(x, perm=[0, 2, 1, 3]), normal(6, 5), axis=-2)
    g.BatchNormalization(x, normal(6), normal(6), normal(6), np.abs(normal(6)))
    g.InstanceNormalization(x, normal(6), normal(6))
    g.GroupNormalization(x, normal(6), normal(6), num_groups=2)
    g.LpNormalization(x, axis=1)
    g.LpNormalization(x, p=1)
    g.LRN(x, size=3, alpha=0.5)
    g.MeanVarianceNormalization(x)
    g.check(n=(1, 3), m=(1, 9))


def test_slices_clamp_at_every_length():
    g = Graph()
    x = g.input(2, "n")
    for start, end, step in [
        (0, 1, 1),
        (1, LARGEST, 1),
        (SMALLEST, -1, 1),
        (-3, 2**31 - 1, 1),
        (2, 6, 1),
        (1, -1, 2),
        (5, 2, 1),
        (-1, SMALLEST, -1),
        (LARGEST, 0, -3),
        (-4, SMALLEST, -2),
        (0, LARGEST, LARGEST),
    ]:
        g.Slice(x, [start], [end], [-1], [step])
    g.check(n=(1, 2, 3, 5, 20))


def test_rearrangements():
    g = Graph()
    x = g.input("n", 4, "m", 6)
    g.Reshape(x, [0, -1, 3])
    g.Reshape(x, [-1])
    g.Flatten(x, axis=0)
    g.Flatten(x, axis=-1)
    g.Transpose(x)
    g.Squeeze(g.Unsqueeze(x, [-1, 1]), [1])
    g.Expand(x, [2, 1, 1, 1, 1])
    g.Tile(x, [2, 1, 3, 1])
    g.Concat(x, g.Neg(x), x, axis=2)
    g.Split(x, [1, 0, 5], axis=-1, results=3)
    g.Split(x, axis=3, num_outputs=2, results=2)
    g.Split(x, axis=2, num_outputs=2, results=2)
    g.DepthToSpace(x, blocksize=2)
    g.DepthToSpace(x, blocksize=2, mode="CRD")
    g.SpaceToDepth(g.Transpose(x, perm=[0, 2, 1, 3]), blocksize=2)
    g.Trilu(x)
    g.Trilu(x, -1, upper=0)
    g.Pad(x, [0, 1, 2, -1, 1, 0, -1, 3], 1.5)
    for mode in ("reflect", "edge", "wrap"):
        g.Pad(x, [2, 1, 1, 3], "", [2, -1], mode=mode)
    g.check(n=(1, 3), m=(3, 10))


def test_indexing():
    g = Graph()
    x = g.input("n", 5, 7)
    indices = g.input("n", 4, 2, make=lambda *shape: integers(-5, 5, *shape))
    g.Gather(x, indices, axis=2)
    g.Gather(x, -1)
    g.Gather(x, [[3]], axis=1)
    g.Gather(x, [4, 0, -2], axis=1)
    g.GatherElements(x, indices, axis=1)
    g.GatherND(x, indices, batch_dims=1)
    g.GatherND(normal(5, 6, 3), indices)
    g.ScatterElements(x, indices, g.input("n", 4, 2), axis=2, reduction="add")
    g.ScatterElements(x, [[[6, -7]]], [[[1.0, 2.0]]], axis=2)
    g.ScatterND(x, [[0, 1], [-1, 3]], normal(2, 7))
    g.ScatterND(normal(5, 5), indices, g.input("n", 4), reduction="add")
    g.OneHot(indices, 4, [-1.0, 2.0], axis=1)
    g.check(n=(1, 6))


def test_convolutions():
    g = Graph()
    x = g.input("n", 4, "h", 9)
    g.Conv(x, normal(5, 4, 3, 2), normal(5), pads=[1, 0, 2, 1], strides=[2, 3], dilations=[1, 2])
    g.Conv(x, normal(6, 2, 2, 2), group=2, auto_pad="SAME_LOWER", strides=[1, 2])
    g.Conv(x, normal(4, 1, 3, 3), group=4, auto_pad="SAME_UPPER")
    g.Conv(g.Reshape(x, [0, 4, -1]), normal(3, 4, 5))
    g.ConvTranspose(x, normal(4, 3, 3, 2), normal(6), group=2, strides=[2, 3], pads=[1, 0, 0, 1], output_padding=[1, 0])
    g.ConvTranspose(x, normal(4, 2, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")
    g.check(n=(1, 2), h=(3, 8))


def test_pooling():
    g = Graph()
    x = g.input("n", 3, "h", 9)
    windows = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}
    for ceil_mode in (0, 1):
        g.MaxPool(x, ceil_mode=ceil_mode, **windows)
        g.AveragePool(x, ceil_mode=ceil_mode, **windows)
    g.AveragePool(x, count_include_pad=1, **windows)
    g.MaxPool(x, kernel_shape=[2, 2], dilations=[2, 3])
    g.MaxPool(x, kernel_shape=[2, 4], strides=[1, 2], auto_pad="SAME_UPPER")
    g.check(n=(1, 2, 1), h=(3, 8, 9))


def test_resizing():
    g = Graph()
    x = g.input(1, 2, "h", 6)
    g.Resize(x, "", [1, 1, 2.0, 0.7])
    g.Resize(x, "", "", [1, 2, 7, 4], nearest_mode="ceil")
    g.Resize(x, "", [1, 1, 2.0, 3], coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    for transformation in ("half_pixel", "pytorch_half_pixel", "align_corners"):
        for mode in ("linear", "cubic"):
            g.Resize(x, "", "", [5, 11], axes=[2, 3], mode=mode, coordinate_transformation_mode=transformation)
    g.check(h=(2, 9))


def test_attention():
    g = Graph(23)
    query, key, value = g.input("b", 4, "s", 8), g.input("b", 2, "s", 8), g.input("b", 2, "s", 6)
    g.Attention(query, key, value)
    g.Attention(query, key, value, is_causal=1, scale=0.2)
    g.Attention(query, key, value, g.input("s", "s"))
    g.Attention(query, key, value, softcap=2.0)
    g.Attention(query, key, value, "", g.input("b", 2, "p", 8), g.input("b", 2, "p", 6), results=3)
    hidden = g.input("b", "s", 32)
    g.Attention(hidden, hidden, hidden, q_num_heads=4, kv_num_heads=4)
    positions = g.input("b", "s", make=lambda *shape: integers(0, 20, *shape))
    g.RotaryEmbedding(query, normal(20, 4), normal(20, 4), positions)
    g.RotaryEmbedding(hidden, normal(20, 2), normal(20, 2), positions, num_heads=4, rotary_embedding_dim=4)
    g.RotaryEmbedding(query, normal(20, 4), normal(20, 4), positions, interleaved=1)
    g.check(b=(1, 2), s=(1, 13), p=(3, 5))


def test_shape_arithmetic():
    g = Graph()
    x = g.input("n", "m", 6)
    shape = g.Shape(x)
    n, m = g.Gather(shape, 0), g.Gather(shape, 1)
    g.Reshape(x, g.Concat(g.Unsqueeze(g.Mul(n, m), [0]), [-1], axis=0))
    g.Size(x)
    g.Shape(x, start=-2)
    g.Range(0, m, 1)
    g.Range(m, -3, -2)
    g.Range(5, m, 3)
    g.Range(0.5, 2.0, 0.4)
    g.Range(0, g.Mod(m, 4), 1)
    real = g.Cast(m, to=TensorProto.FLOAT)
    g.Range(0.0, real, 1.0)
    g.Range(0, g.Cast(g.Ceil(g.Div(real, 3.0)), to=TensorProto.INT64), 1)
    g.ConstantOfShape(g.Max(g.Sub(shape, 2), 1), value=numpy_helper.from_array(np.array([7], np.int32)))
    g.Expand(1.5, g.Where(g.Greater(shape, 4), 2, shape))
    g.Tile([1, 2], g.ReduceProd(g.Slice(shape, [0], [2])))
    g.Slice(x, g.Div(g.Shape(x, start=1, end=2), 2), [LARGEST], [1])
    g.EyeLike(g.ReduceSum(x, [2], keepdims=0), k=1)
    g.check(n=(1, 3, 5), m=(1, 4, 11))


@pytest.mark.parametrize("opset", [7, 9, 10, 11])
def test_old_opsets_keep_their_meaning(opset):
    g = Graph(opset)
    x = g.input("n", 3, 4, 5)
    g.Softmax(x)
    g.LogSoftmax(x, axis=2)
    g.Hardmax(x)
    g.ReduceSum(x, axes=[1])
    g.Unsqueeze(x, axes=[0])
    g.Split(x, axis=1, split=[1, 2], results=2)
    g.MatMul(x, normal(5, 7))
    g.BatchNormalization(x, normal(3), normal(3), normal(3), np.abs(normal(3)))
    if opset < 11:
        g.Clip(x, max=0.5)
        g.Pad(x, pads=[0, 0, 1, 0, 0, 0, 0, 2], value=3.0)
    if opset == 9:
        g.Upsample(x, [1, 1, 2.0, 1.5])
        g.Upsample(x, [1, 1, 2.0, 3], mode="linear")
    if opset == 10:
        g.Resize(x, [1, 1, 0.6, 1.5])
        g.Resize(x, [1, 1, 2.0, 0.6], mode="linear")
    g.check(n=(1, 2))


def test_functions_and_branches_are_inlined():
    model = """
        <ir_version: 10, opset_import: ["" : 20, "local" : 1]>
        g (float[n, 3] x) => (float[n, 3] y, float[n, 3] z) {
            y = local.Twice <slope = 0.5> (x)
            columns = Shape <start = 1> (x)
            three = Constant <value_ints = [3]> ()
            fits = Equal(columns, three)
            z = If(fits) <then_branch = a () => (float[n, 3] t) { t = local.Leak(x, y) },
                          else_branch = b () => (float[n, 3] e) { e = Neg(x) }>
        }
        <domain: "local", opset_import: ["" : 20]>
        Leak <alpha: float = 0.25> (x, low) => (y) {
            leaked = LeakyRelu <alpha: float = @alpha> (x)
            y = Identity(leaked)
        }
        <domain: "local", opset_import: ["" : 20, "local" : 1]>
        Twice <slope> (x, low) => (y) {
            once = local.Leak <alpha: float = @slope> (x)
            twice = local.Leak(once)
            y = Clip(twice, low)
        }"""
    check_onnx(model, [normal(1, 3)], [normal(9, 3)])


def test_every_encoding_of_a_tensor():
    g = Graph()
    for dtype in (np.float32, np.float64, np.float16, np.int64, np.int32, np.int8, np.uint8, np.bool_):
        for count in (3, 20_001):
            values = integers(-100, 100, count, dtype=dtype)
            code = helper.np_dtype_to_tensor_dtype(values.dtype)
            g.Identity(values)
            g.Constant(value=helper.make_tensor("typed", code, values.shape, values))
    g.Neg(g.input(2))
    g.check()


def test_equal_dimensions_are_checked_when_the_model_runs(tmp_path):
    model = onnx_model("g (float[n] x, float[m] y) => (float[n] z) { w = Concat <axis = 0> (x, x)  z = Add(w, y) }")
    onnx.save(model, tmp_path / "m.onnx")
    plan = translate(tmp_path / "m.onnx", tmp_path / "m.plan")
    x, y = normal(3), normal(6)
    assert_close(plan.run([x, y]), [np.tile(x, 2) + y])
    assert "'y'" in plan.refusal({"x": x, "y": y[:5]})


def test_model_in_a_download_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    x, weight = normal(5), normal(5)
    model = onnx_model("g (float[5] x) => (float[5] y) { y = Add(x, w) }", w=weight)
    onnx.save(model, snapshot / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for digest, name in enumerate(["m.onnx", "m.data"]):
        (snapshot / name).symlink_to((snapshot / name).rename(blobs / str(digest)))
    assert_close(translate(snapshot / "m.onnx", tmp_path / "m.plan").run([x]), [x + weight])
