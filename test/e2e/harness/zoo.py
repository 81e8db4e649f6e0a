"""Small models of real architectures, with random weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers

from .cache import cached
from .command import Plan
from .compare import assert_close, run_pytorch
from .exports import export

Tensors = dict[str, torch.Tensor]

VOCABULARY = 149  # A prime, so that no split of it is even.

# Batch and length: the size that was traced, the smallest, and two that fill no vector or tile exactly.
SIZES = [(2, 7), (1, 1), (3, 17), (1, 67)]


def text(batch: int, length: int) -> Tensors:
    """The last of several rows is padded, so that the mask matters."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    if batch > 1:
        mask[-1, length // 2 + 1 :] = 0
    return {"input_ids": torch.randint(3, VOCABULARY, (batch, length)), "attention_mask": mask}


def text_pair(batch: int, length: int) -> Tensors:
    return {**text(batch, length), "decoder_input_ids": text(batch, length + 3)["input_ids"]}


def speech(batch: int, length: int) -> Tensors:
    tokens = {f"decoder_{name}": tensor for name, tensor in text(batch, length).items()}
    return {"input_features": torch.randn(batch, 10, 36), **tokens}


def image(batch: int, length: int) -> Tensors:
    return {"pixel_values": torch.randn(batch, 3, 40, 40)}


@dataclass(frozen=True)
class Architecture:
    auto_class: str
    inputs: Callable[[int, int], Tensors]
    config: dict


def encoder(**config: object) -> Architecture:
    return Architecture("AutoModel", text, {"vocab_size": VOCABULARY, **config})


def decoder(**config: object) -> Architecture:
    return Architecture("AutoModelForCausalLM", text, {**TOKENS, **config})


def classifier(**config: object) -> Architecture:
    return Architecture("AutoModelForImageClassification", image, {"num_labels": 11, **config})


TOKENS = dict(vocab_size=VOCABULARY, bos_token_id=1, eos_token_id=2, pad_token_id=0, use_cache=False)
BLOCKS = dict(hidden_size=72, num_hidden_layers=2, num_attention_heads=6, intermediate_size=100)
GROUPED = dict(BLOCKS, num_key_value_heads=2, max_position_embeddings=256)
T5 = dict(TOKENS, d_model=72, d_kv=8, d_ff=100, num_layers=2, num_heads=6)
WHISPER = dict(
    TOKENS,
    d_model=72,
    encoder_layers=1,
    decoder_layers=2,
    encoder_attention_heads=6,
    decoder_attention_heads=6,
    encoder_ffn_dim=100,
    decoder_ffn_dim=100,
    num_mel_bins=10,
    max_source_positions=18,
    decoder_start_token_id=1,
)

# Keyed by the `model_type` of the transformers library.
ARCHITECTURES = {
    "bert": encoder(**BLOCKS),
    "roberta": encoder(**BLOCKS),
    "distilbert": encoder(dim=72, n_layers=2, n_heads=6, hidden_dim=100),
    "gpt2": decoder(n_embd=72, n_layer=2, n_head=6),
    "gpt_neox": decoder(**dict(BLOCKS, hidden_size=96)),
    "bloom": decoder(hidden_size=72, n_layer=2, n_head=6),
    "llama": decoder(**GROUPED),
    "mistral": decoder(**GROUPED, sliding_window=5),
    "gemma2": decoder(**GROUPED, head_dim=16, sliding_window=5),
    "qwen2": decoder(**GROUPED, tie_word_embeddings=True),
    "qwen3": decoder(**GROUPED, head_dim=20),
    "t5": Architecture("AutoModelForSeq2SeqLM", text_pair, T5),
    "whisper": Architecture("AutoModelForSpeechSeq2Seq", speech, WHISPER),
    "vit": classifier(**BLOCKS, image_size=40, patch_size=8),
    "resnet": classifier(embedding_size=12, hidden_sizes=[24, 40], depths=[1, 1]),
    "convnext": classifier(num_stages=2, hidden_sizes=[24, 40], depths=[1, 1]),
}

# These sort their tokens, which the ONNX exporters refuse. No number of ranks divides the experts evenly.
MIXTURES = {
    "mixtral": decoder(**GROUPED, num_local_experts=5, num_experts_per_tok=2),
    "qwen2_moe": decoder(
        **GROUPED, num_experts=19, num_experts_per_tok=3, moe_intermediate_size=20, shared_expert_intermediate_size=28
    ),
}

# Only the tests of generation use these. Each spells its positions, its mask or its heads in a way of its own.
DECODERS = {
    "opt": decoder(**BLOCKS, ffn_dim=100, word_embed_proj_dim=72, max_position_embeddings=100),
    "phi": decoder(**dict(BLOCKS, hidden_size=96)),
    "falcon": decoder(**BLOCKS),
    "gptj": decoder(n_embd=72, n_layer=2, n_head=6, rotary_dim=8, n_positions=100),
    "gpt_neo": decoder(
        hidden_size=72,
        num_layers=2,
        num_heads=6,
        attention_types=[[["global", "local"], 1]],
        window_size=5,
        max_position_embeddings=100,
    ),
    "gpt_oss": decoder(**GROUPED, head_dim=16, num_local_experts=4, num_experts_per_tok=2, sliding_window=5),
}


@torch.no_grad()
def randomize(module: torch.nn.Module) -> None:
    """Initial weights hide faults: norms are all ones, biases are zero and attention is nearly uniform."""
    for weight in module.parameters():
        if weight.dim() > 1:
            weight.normal_(0, (weight.shape[-1] if weight.dim() == 3 else weight[0].numel()) ** -0.5)
        else:
            weight.add_(torch.randn_like(weight), alpha=0.1)
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.3)
            layer.running_var.uniform_(0.5, 2)


class Model:
    """One architecture with fixed weights. Keyword arguments override its configuration."""

    def __init__(
        self,
        name: str,
        dtype: torch.dtype = torch.float32,
        inputs: Callable[[int, int], Tensors] | None = None,
        **overrides: object,
    ) -> None:
        architecture = (ARCHITECTURES | MIXTURES | DECODERS)[name]
        self.name, self.inputs = name, inputs or architecture.inputs
        self.settings = (dtype, self.inputs.__name__, sorted(overrides.items()))
        config = transformers.AutoConfig.for_model(name, **{**architecture.config, **overrides})
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.module = getattr(transformers, architecture.auto_class).from_config(config, dtype=dtype).eval()
            randomize(self.module)

    @property
    def weight_bytes(self) -> int:
        return sum(weight.nbytes for weight in self.module.parameters())

    def export(self, form: str = "pt2") -> Path:
        """The model's file, with a dynamic batch and sequence. It belongs to the cache: change only a copy."""

        def write(folder: Path) -> None:
            with torch.random.fork_rng():
                export(self.module, [self.inputs(2, 7), self.inputs(3, 11)], folder, form)

        return cached(f"{self.name}-{form}", write, self.settings)

    def check(self, plan: Plan, sizes: Sequence[tuple[int, int]] = SIZES) -> None:
        """Every output of the plan matches PyTorch's, at each size."""
        for batch, length in sizes:
            inputs = self.inputs(batch, length)
            assert_close(plan.run(inputs), run_pytorch(self.module, inputs))
