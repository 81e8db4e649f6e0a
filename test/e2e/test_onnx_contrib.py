"""ONNX Runtime's fused and quantised operators, against ONNX Runtime."""

import numpy as np
import pytest
import torch
from onnx import helper, numpy_helper
from torch import randn, tensor

from harness import check_onnx


def check(operator, inputs, outputs=("y",), domain="com.microsoft", **attributes):
    """A NumPy array among the inputs is a weight, and None is left out."""
    names = ["" if x is None else f"x{place}" for place, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if torch.is_tensor(x)}
    graph = helper.make_graph(
        [helper.make_node(operator, names, outputs, domain=domain, **attributes)],
        "g",
        [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.numpy().dtype), x.shape)
            for k, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
        [numpy_helper.from_array(x, name) for name, x in zip(names, inputs, strict=True) if isinstance(x, np.ndarray)],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    check_onnx(helper.make_model(graph, opset_imports=opsets, ir_version=9), given)


def weight(*shape):
    return (randn(shape) / 3).numpy()


def integers(values):
    return tensor(values, dtype=torch.int32)


def test_activations():
    x = 2 * randn(2, 5, 7)
    check("Gelu", [x])
    check("BiasGelu", [x, weight(7)])
    check("FastGelu", [x, weight(7)])
    check("QuickGelu", [x], alpha=1.3)


def test_norms():
    x, skip = randn(2, 5, 7), randn(2, 5, 7)
    check("SkipLayerNormalization", [x, skip, weight(7), weight(7), weight(7)], ["y", "", "", "sum"], epsilon=1e-3)
    check("SkipSimplifiedLayerNormalization", [x, skip, weight(7)], ["y", "", "", "sum"], epsilon=1e-3)
    check("SimplifiedLayerNormalization", [x, weight(7)], domain="", epsilon=1e-3)


def test_embedding():
    ids, segments, mask = (
        integers([[3, 1, 4], [1, 5, 0]]),
        integers([[0, 1, 1], [0, 0, 1]]),
        integers([[1] * 3, [1, 1, 0]]),
    )
    tables = [weight(9, 8), weight(6, 8), weight(2, 8), weight(8), weight(8)]
    check("EmbedLayerNormalization", [ids, segments, *tables, mask], ["y", "lengths"])


def test_fused_matmul():
    check("FusedMatMul", [randn(2, 5, 3), randn(2, 7, 5)], transA=1, transB=1, alpha=0.3)


@pytest.mark.parametrize("mask", [None, [5, 3], [[1, 1, 1, 1, 1], [1, 1, 0, 1, 0]]])
@pytest.mark.parametrize("causal", [0, 1])
def test_attention(mask, causal):
    mask = mask and integers(mask)
    check("Attention", [randn(2, 5, 12), weight(12, 36), weight(36), mask], num_heads=3, unidirectional=causal)


def test_multi_head_attention():
    q, k, v = randn(2, 3, 12), randn(2, 3, 12), randn(2, 3, 12)
    check("MultiHeadAttention", [q, k, v, weight(36), integers([[1, 1, 1], [1, 0, 1]]), randn(1, 3, 3, 3)], num_heads=3)
    past = [randn(2, 3, 4, 4), randn(2, 3, 4, 4)]
    check("MultiHeadAttention", [q, k, v, None, None, None, *past], ["y", "k", "v"], num_heads=3, unidirectional=1)


@pytest.mark.parametrize(("new", "past"), [(5, 0), (1, 6)])
@pytest.mark.parametrize("window", [-1, 3])
def test_group_query_attention(new, past, window):
    q, k, v = randn(1, new, 64), randn(1, new, 32), randn(1, new, 32)
    caches = [randn(1, 2, past, 16), randn(1, 2, past, 16), integers([new + past - 1]), integers(new + past)]
    settings = dict(num_heads=4, kv_num_heads=2, do_rotary=1, local_window_size=window)
    check("GroupQueryAttention", [q, k, v, *caches, weight(9, 8), weight(9, 8)], ["y", "k", "v"], **settings)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary(interleaved):
    for positions in (tensor([2]), tensor([[4, 1, 0], [2, 3, 8]])):
        check("RotaryEmbedding", [randn(2, 3, 16), positions, weight(9, 4), weight(9, 4)], interleaved=interleaved)


@pytest.mark.parametrize("has_zeros", [False, True])
def test_four_bit_weights(has_zeros):
    random = np.random.default_rng(0)
    codes, zeros = random.integers(256, size=(5, 3, 8), dtype=np.uint8), random.integers(256, size=10, dtype=np.uint8)
    check(
        "MatMulNBits", [randn(2, 40), codes, weight(15), zeros if has_zeros else None], K=40, N=5, bits=4, block_size=16
    )
