"""Writes a decoder-only transformer of any size as an ONNX graph with no weights, in milliseconds."""

from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import TensorProto, helper

OPSET = 23


@dataclass(frozen=True)
class Transformer:
    """A gated MLP makes it like Llama. Otherwise it is like GPT, with biases and a tied head."""

    layers: int
    hidden: int
    heads: int
    kv_heads: int
    ffn: int
    gated_mlp: bool
    vocab: int

    @property
    def head_size(self) -> int:
        return self.hidden // self.heads

    def write(self, path: Path) -> Path:
        onnx.save(_Writer(self).model(), path)
        return path

    def training_flags(self, batch: int, length: int) -> list[str]:
        shapes = [f"--shape=tokens={batch}x{length}"]
        if self.gated_mlp:
            shapes.append(f"--shape=angles={batch}x{length}x{self.head_size // 2}")
        return ["--mode=train", "--loss=cross-entropy", *shapes]


class _Writer:
    def __init__(self, shape: Transformer) -> None:
        self.shape = shape
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def op(self, kind: str, *inputs: str, **attributes: object) -> str:
        name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def weight(self, *dims: int) -> str:
        tensor = TensorProto(name=f"weight{len(self.weights)}", dims=dims, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="#absent")
        self.weights.append(tensor)
        return tensor.name

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        product = self.op("MatMul", x, self.weight(inputs, outputs))
        return product if self.shape.gated_mlp else self.op("Add", product, self.weight(outputs))

    def norm(self, x: str) -> str:
        gain = self.weight(self.shape.hidden)
        if self.shape.gated_mlp:
            return self.op("RMSNormalization", x, gain)
        return self.op("LayerNormalization", x, gain, self.weight(self.shape.hidden))

    def attention(self, x: str, rotation: tuple[str, str] | None) -> str:
        shape = self.shape

        def project(heads: int, rotates: bool) -> str:
            y = self.linear(x, shape.hidden, heads * shape.head_size)
            return self.op("RotaryEmbedding", y, *rotation, num_heads=heads) if rotates and rotation else y

        operands = project(shape.heads, True), project(shape.kv_heads, True), project(shape.kv_heads, False)
        mixed = self.op("Attention", *operands, q_num_heads=shape.heads, kv_num_heads=shape.kv_heads, is_causal=1)
        return self.linear(mixed, shape.heads * shape.head_size, shape.hidden)

    def mlp(self, x: str) -> str:
        shape = self.shape
        wide = self.linear(x, shape.hidden, shape.ffn)
        if shape.gated_mlp:
            gate = self.op("Mul", wide, self.op("Sigmoid", wide))
            wide = self.op("Mul", gate, self.linear(x, shape.hidden, shape.ffn))
        else:
            wide = self.op("Gelu", wide)
        return self.linear(wide, shape.ffn, shape.hidden)

    def model(self) -> onnx.ModelProto:
        shape, rows = self.shape, ["batch", "length"]
        inputs = [helper.make_tensor_value_info("tokens", TensorProto.INT64, rows)]
        rotation = None
        if shape.gated_mlp:
            inputs.append(helper.make_tensor_value_info("angles", TensorProto.FLOAT, [*rows, shape.head_size // 2]))
            rotation = self.op("Cos", "angles"), self.op("Sin", "angles")

        table = self.weight(shape.vocab, shape.hidden)
        x = self.op("Gather", table, "tokens")
        for _ in range(shape.layers):
            x = self.op("Add", x, self.attention(self.norm(x), rotation))
            x = self.op("Add", x, self.mlp(self.norm(x)))
        head = self.weight(shape.hidden, shape.vocab) if shape.gated_mlp else self.op("Transpose", table)
        logits = self.op("MatMul", self.norm(x), head)

        outputs = [helper.make_tensor_value_info(logits, TensorProto.FLOAT, [*rows, shape.vocab])]
        graph = helper.make_graph(self.nodes, "transformer", inputs, outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)])
