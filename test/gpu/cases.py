"""The models, inputs and options of the plans that a GPU bundle holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
import transformers
from torch import bfloat16, float16, float32, nn, randn
from torch.nn import functional

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Case:
    model: Callable[..., nn.Module]  # Takes `dtype`.
    inputs: Callable[[int, int], Tensors]  # Takes a batch and a length.
    dtype: torch.dtype = float32
    sizes: Sequence[tuple[int, int]] = ((3, 17), (2, 64))  # What differs between them is dynamic in the plan.
    flags: Sequence[str] = ()  # For `raddle translate`.
    large: bool = False  # Timed, instead of sanitized.
    rehearsed: bool = False  # Goes through the timing code on the emulator.
    memory_bound: bool = False  # One kernel, which touches each byte of its inputs, weights and outputs once.
    trains: bool = False  # On logits, against random labels. Its gradients are checked instead of its outputs.
    generates: bool = False  # Its tokens are checked instead.
    has_plugin: bool = False  # Calls the CUDA half of examples/extension.
    note: str = ""

    def examples(self) -> list[Tensors]:
        return [cast(self.inputs(*size), self.dtype) for size in self.sizes]


def cast(tensors: Tensors, dtype: torch.dtype) -> Tensors:
    return {name: tensor.to(dtype) if tensor.is_floating_point() else tensor for name, tensor in tensors.items()}


def architecture(auto_class: str, model_type: str, **config: object) -> Callable[..., nn.Module]:
    def build(dtype: torch.dtype, **overrides: object) -> nn.Module:
        settings = transformers.AutoConfig.for_model(model_type, **{**config, **overrides})
        return getattr(transformers, auto_class).from_config(settings, dtype=dtype)

    return build


def tokens(batch: int, length: int, vocabulary: int = 149) -> Tensors:
    return {"input_ids": torch.randint(3, vocabulary, (batch, length))}


def text(batch: int, length: int, vocabulary: int = 149) -> Tensors:
    """The last row is padded, so that the mask matters."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, length // 2 + 1 :] = 0
    return {**tokens(batch, length, vocabulary), "attention_mask": mask}


def text_pair(batch: int, length: int) -> Tensors:
    return {**text(batch, length), "decoder_input_ids": tokens(batch, length + 3)["input_ids"]}


def image(batch: int, length: int) -> Tensors:
    return {"pixel_values": randn(batch, 3, 40, 40)}


WIDTH = 4096


class ResidualNorm(nn.RMSNorm):
    def __init__(self) -> None:
        super().__init__(WIDTH, eps=1e-5)

    def forward(self, x, residual):
        total = x + residual
        return super().forward(total), total

    @staticmethod
    def inputs(batch: int, length: int) -> Tensors:
        return {"x": randn(batch, length // 2, WIDTH), "residual": randn(batch, length // 2, WIDTH)}


class BiasActivation(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(WIDTH))

    def forward(self, x):
        return functional.gelu(x + self.bias)

    @staticmethod
    def inputs(batch: int, length: int) -> Tensors:
        return {"x": randn(batch, length, WIDTH)}


class SwiGlu(nn.Module):
    def forward(self, gate, up):
        return functional.silu(gate) * up

    @staticmethod
    def inputs(batch: int, length: int) -> Tensors:
        return {"gate": randn(batch, length, WIDTH), "up": randn(batch, length, WIDTH)}


class Rotary(nn.Module):
    def forward(self, x, cos, sin):
        first, second = x.chunk(2, -1)
        return x * cos + torch.cat([-second, first], -1) * sin

    @staticmethod
    def inputs(batch: int, length: int) -> Tensors:
        angles = 3 * randn(length, 128)
        return {"x": randn(batch, WIDTH // 128, length, 128), "cos": angles.cos(), "sin": angles.sin()}


class MaskedSoftmax(nn.Module):
    def forward(self, scores, hidden):
        return (scores * 0.125).masked_fill(hidden, -torch.inf).softmax(-1)

    @staticmethod
    def inputs(batch: int, length: int) -> Tensors:
        return {"scores": 8 * randn(batch, 4, length, 1024), "hidden": torch.rand(batch, 1, 1, 1024) < 0.2}


class Embedding(nn.Embedding):
    def __init__(self, rows: int) -> None:
        super().__init__(rows, WIDTH)

    @staticmethod
    def inputs(batch: int, length: int) -> Tensors:
        return {"input": torch.randperm(batch * length).reshape(batch, length)}


@torch.library.custom_op("gated::swish", mutates_args=())
def swish(x: torch.Tensor, gain: torch.Tensor, beta: float) -> torch.Tensor:
    return gain * x * (beta * x).sigmoid()


swish.register_fake(lambda x, gain, beta: torch.empty_like(x))


class CustomOperator(nn.Module):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(24, 100, dtype=dtype), nn.Linear(100, 24, dtype=dtype)
        self.gain = nn.Parameter(torch.ones(100, dtype=dtype))

    def forward(self, x):
        return self.down(swish(self.up(x), self.gain, 1.5))


class ControlFlow(nn.Linear):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__(24, 24, dtype=dtype)

    def forward(self, x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (super().forward(x),))
        [y] = torch.while_loop(lambda y: y.abs().max() > 0.1, lambda y: (y / 3,), (y,))
        return y[x > 0]


def rows(batch: int, length: int) -> Tensors:
    return {"x": randn(batch, length, 24)}


def kernel(name: str, layer: type, arguments: Callable[[int], tuple] = lambda rows: ()) -> dict[str, Case]:
    """One fused kernel, at a size ten times a GPU's cache, and at a small one."""

    def at(batch: int, length: int) -> Case:
        def model(dtype: torch.dtype) -> nn.Module:
            return layer(*arguments(batch * length)).to(dtype)

        return Case(model, layer.inputs, bfloat16, [(batch, length)], memory_bound=True)

    return {f"{name}-small": replace(at(2, 6), rehearsed=True), name: replace(at(16, 2048), large=True)}


def training(model: Callable[..., nn.Module], *flags: str) -> Case:
    mode = ["--mode", "train", "--optimizer", "sgd", "--loss", "cross-entropy"]
    return Case(model, text, sizes=[(3, 17)], flags=[*mode, *flags], trains=True)


def generation(model: Callable[..., nn.Module], dtype: torch.dtype = float32, *flags: str) -> Case:
    return Case(model, tokens, dtype, flags=["--mode", "generate", *flags], generates=True)


TOKENS = dict(vocab_size=149, bos_token_id=1, eos_token_id=2, pad_token_id=0, use_cache=False)
BLOCKS = dict(hidden_size=96, num_hidden_layers=2, num_attention_heads=6, intermediate_size=104)
BERT = architecture("AutoModel", "bert", vocab_size=149, **BLOCKS)
GPT2 = architecture("AutoModelForCausalLM", "gpt2", **TOKENS, n_embd=96, n_layer=2, n_head=6)
LLAMA = architecture("AutoModelForCausalLM", "llama", **TOKENS, **BLOCKS, num_key_value_heads=2)
T5 = architecture("AutoModelForSeq2SeqLM", "t5", **TOKENS, d_model=72, d_kv=8, d_ff=100, num_layers=2, num_heads=6)
VIT = architecture("AutoModelForImageClassification", "vit", **BLOCKS, num_labels=11, image_size=40, patch_size=8)
RESNET = architecture(
    "AutoModelForImageClassification", "resnet", num_labels=11, embedding_size=12, hidden_sizes=[24, 40], depths=[1, 1]
)
BERT_BASE = architecture("AutoModel", "bert")
LLAMA_8B = partial(
    LLAMA,
    vocab_size=128256,
    hidden_size=4096,
    intermediate_size=14336,
    num_attention_heads=32,
    num_key_value_heads=8,
    max_position_embeddings=8192,
)

CASES = {
    "bert": Case(BERT, text),
    "gpt2": Case(GPT2, text),
    "llama": Case(LLAMA, text),
    "t5": Case(T5, text_pair),
    "vit": Case(VIT, image),
    "resnet": Case(RESNET, image),
    "bert-bf16": Case(BERT, text, bfloat16, rehearsed=True),
    "llama-bf16": Case(LLAMA, text, bfloat16),
    "gpt2-f16": Case(GPT2, text, float16),
    "llama-head-100": Case(partial(LLAMA, head_dim=100), text, bfloat16),
    "llama-tp2": Case(LLAMA, text, flags=["--parallel", "tp=2"]),
    "gpt2-train": training(GPT2, "--parallel", "microbatches=2"),
    "llama-train-bf16": training(LLAMA, "--precision", "bf16"),
    "llama-train-pp2": training(LLAMA, "--parallel", "pp=2,microbatches=3"),
    "gpt2-generate": generation(GPT2),
    "llama-generate-bf16": generation(LLAMA, bfloat16),
    "llama-generate-int8": generation(LLAMA, bfloat16, "--quantize", "int8"),
    "control-flow": Case(ControlFlow, rows),
    "plugin": Case(CustomOperator, rows, has_plugin=True),
    "bert-base": Case(BERT_BASE, partial(text, vocabulary=30522), bfloat16, [(32, 512)], large=True),
    "llama-8b": Case(
        partial(LLAMA_8B, num_hidden_layers=8),
        partial(tokens, vocabulary=128256),
        bfloat16,
        [(1, 2048)],
        large=True,
        note="8 of the 32 layers, with the whole embedding and head",
    ),
    **kernel("residual-norm", ResidualNorm),
    **kernel("bias-activation", BiasActivation),
    **kernel("swiglu", SwiGlu),
    **kernel("rotary", Rotary),
    **kernel("masked-softmax", MaskedSoftmax),
    **kernel("embedding", Embedding, lambda rows: (rows,)),
}
