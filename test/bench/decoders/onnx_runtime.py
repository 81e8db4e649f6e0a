"""Decodes with ONNX Runtime's own fused operators, and a key-value cache that they update in place."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from harness.cache import cached

from . import Decoder

CONTRIB = "com.microsoft"


def cache_names(config) -> list[str]:
    return [f"{kind}{layer}" for layer in range(config.num_hidden_layers) for kind in ("keys", "values")]


def write_graph(model: torch.nn.Module, folder: Path) -> None:
    config, nodes, weights = model.config, [], []

    def constant(tensor: torch.Tensor) -> str:
        weights.append(numpy_helper.from_array(tensor.detach().contiguous().numpy(), f"weight{len(weights)}"))
        return weights[-1].name

    def apply(operator: str, *inputs: str, more: tuple[str, ...] = (), **attributes: object) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"value{len(nodes)}", *more], **attributes))
        return nodes[-1].output[0]

    def project(x: str, *layers: torch.nn.Linear) -> str:
        return apply("MatMul", x, constant(torch.cat([layer.weight for layer in layers]).T))

    def add_and_norm(x: str, update: str, norm: torch.nn.Module) -> tuple[str, str]:
        total = f"sum{len(nodes)}"
        settings = {"domain": CONTRIB, "epsilon": config.rms_norm_eps, "more": ("", "", total)}
        return total, apply("SkipSimplifiedLayerNormalization", x, update, constant(norm.weight), **settings)

    angles = torch.outer(torch.arange(config.max_position_embeddings), model.model.rotary_emb.inv_freq)
    rotary = constant(angles.cos()), constant(angles.sin())
    norms = [*(layer.input_layernorm for layer in model.model.layers), model.model.norm]
    x = apply("Gather", constant(model.model.embed_tokens.weight), "tokens")
    normed = apply("SimplifiedLayerNormalization", x, constant(norms[0].weight), epsilon=config.rms_norm_eps)
    for index, layer in enumerate(model.model.layers):
        attention, mlp, cache = layer.self_attn, layer.mlp, (f"keys{index}", f"values{index}")
        attended = apply(
            "GroupQueryAttention",
            *(project(normed, attention.q_proj, attention.k_proj, attention.v_proj), "", ""),
            *(*cache, "last_position", "length", *rotary),
            more=tuple(f"next_{name}" for name in cache),
            domain=CONTRIB,
            num_heads=config.num_attention_heads,
            kv_num_heads=config.num_key_value_heads,
            do_rotary=1,
        )
        x, normed = add_and_norm(x, project(attended, attention.o_proj), layer.post_attention_layernorm)
        gate = project(normed, mlp.gate_proj)
        hidden = apply("Mul", apply("Mul", gate, apply("Sigmoid", gate)), project(normed, mlp.up_proj))
        x, normed = add_and_norm(x, project(hidden, mlp.down_proj), norms[index + 1])
    logits = project(normed, model.lm_head)

    port = helper.make_tensor_value_info
    cache_shape = [1, config.num_key_value_heads, "capacity", config.head_dim]
    inputs = [
        port("tokens", TensorProto.INT64, [1, "count"]),
        port("last_position", TensorProto.INT32, [1]),
        port("length", TensorProto.INT32, []),
        *(port(name, TensorProto.FLOAT, cache_shape) for name in cache_names(config)),
    ]
    outputs = [
        port(logits, TensorProto.FLOAT, [1, "count", config.vocab_size]),
        *(port(f"next_{name}", TensorProto.FLOAT, cache_shape) for name in cache_names(config)),
    ]
    graph = helper.make_graph(nodes, "llama", inputs, outputs, weights)
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid(CONTRIB, 1)]
    whole = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    onnx.save(whole, folder / "model.onnx", save_as_external_data=True, location="weights")


def decoder(model: torch.nn.Module, capacity: int, threads: int) -> Decoder:
    config = model.config
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    file = cached("llama-onnxruntime", lambda folder: write_graph(model, folder), config.to_dict())
    session = onnxruntime.InferenceSession(file, settings)
    binding = session.io_binding()
    shape = (1, config.num_key_value_heads, capacity, config.head_dim)
    cache = {name: np.zeros(shape, np.float32) for name in cache_names(config)}
    for name, array in cache.items():
        binding.bind_input(name, "cpu", 0, array.dtype, shape, array.ctypes.data)
        binding.bind_output(f"next_{name}", "cpu", 0, array.dtype, shape, array.ctypes.data)
    output = session.get_outputs()[0].name

    def step(tokens: list[int], position: int) -> np.ndarray:
        if position == 0:
            for array in cache.values():
                array.fill(0)
        length = position + len(tokens)
        inputs = {
            "tokens": np.array([tokens], np.int64),
            "last_position": np.array([length - 1], np.int32),
            "length": np.array(length, np.int32),
        }
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        logits = np.empty((1, len(tokens), config.vocab_size), np.float32)
        binding.bind_output(output, "cpu", 0, logits.dtype, logits.shape, logits.ctypes.data)
        session.run_with_iobinding(binding)
        return logits[0, -1]

    return Decoder(step, sum(weight.nbytes for weight in model.parameters()))
