"""Builds llama.cpp for this machine's CPU, and decodes with it through its C API.

The source is the copy in PyPI's llama-cpp-python. Ready-made builds leave out the vector instructions that matter.
"""

import ctypes
import importlib
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np
import torch

from harness.cache import cached_folder
from races.peers import PEERS_FOLDER
from races.turns import Unavailable

from . import Decoder

RELEASE = "0.3.36"
FORMATS = ["Q8_0", "Q4_0"]
TENSOR_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def run(purpose: str, *command: object) -> None:
    result = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        raise Unavailable(f"cannot {purpose}:\n{result.stdout[-1000:]}")


def download(home: Path) -> None:
    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
        pip, package = [sys.executable, "-m", "pip"], "llama-cpp-python"
        only_source = ["--no-deps", "--no-binary", package]
        run("download it", *pip, "download", *only_source, "--dest", scratch, f"{package}=={RELEASE}")
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            archive.extractall(scratch, filter="data")
        source = Path(scratch, f"llama_cpp_python-{RELEASE}")
        run("download what its bindings need", *pip, "install", "--target", source, "diskcache")
        source.rename(home)


@cache
def load() -> ModuleType:
    """The bindings. Its writer of model files, `gguf`, can then be imported too."""
    home = PEERS_FOLDER / f"llama-cpp-python-{RELEASE}"
    if not home.exists():
        download(home)
    source = home / "vendor/llama.cpp"
    build = home / f"build-{torch.cpu.get_capabilities()['cpu_name']}".replace(" ", "-")
    if not (build / "bin/libllama.so").exists():
        print(f"Building llama.cpp in {build}; it takes some minutes, once", file=sys.stderr)
        settings = ["CMAKE_BUILD_TYPE=Release", "CMAKE_C_COMPILER=clang", "CMAKE_CXX_COMPILER=clang++"]
        settings += ["GGML_NATIVE=ON", "GGML_CCACHE=OFF", "BUILD_SHARED_LIBS=ON"]
        settings += [f"LLAMA_BUILD_{part}=OFF" for part in ("COMMON", "TESTS", "TOOLS", "EXAMPLES", "SERVER", "APP")]
        run("configure it", "cmake", "-S", source, "-B", build, "-G", "Ninja", *(f"-D{each}" for each in settings))
        run("build it", "ninja", "-C", build, "-j", len(os.sched_getaffinity(0)), "llama")
    os.environ["LLAMA_CPP_LIB_PATH"] = str(build / "bin")
    sys.path += [str(home), str(source / "gguf-py")]
    api = importlib.import_module("llama_cpp")
    importlib.import_module("llama_cpp._logger").set_verbose(False)
    api.llama_backend_init()
    return api


def describe() -> str:
    """Its release, and the instructions and libraries that the build uses."""
    words = load().llama_print_system_info().decode().replace("CPU :", "").replace(" = 1", "").split("|")
    return f"llama.cpp from llama-cpp-python {RELEASE}, built with {' '.join(map(str.strip, words)).strip()}"


def write_gguf(model: torch.nn.Module, path: Path) -> None:
    config = model.config
    writer = importlib.import_module("gguf").GGUFWriter(path, "llama")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    for name, weight in model.named_parameters():
        if "q_proj" in name or "k_proj" in name:  # It rotates neighbouring features, not a head's two halves.
            weight = weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        for ours, theirs in TENSOR_NAMES.items():
            name = name.replace(ours, theirs)
        writer.add_tensor(name, weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantized(model: torch.nn.Module) -> Path:
    """A folder with a file for each of FORMATS, from llama.cpp's own quantiser at its defaults."""
    api = load()

    def write(folder: Path) -> None:
        write_gguf(model, folder / "whole")
        for name in FORMATS:
            settings = api.llama_model_quantize_default_params()
            settings.ftype = getattr(api, f"LLAMA_FTYPE_MOSTLY_{name}")
            if api.llama_model_quantize(bytes(folder / "whole"), bytes(folder / name), ctypes.byref(settings)) != 0:
                raise Unavailable(f"it cannot quantise the model to {name}")
        (folder / "whole").unlink()

    return cached_folder("llama-gguf", write, model.config.to_dict())


def decoder(model: torch.nn.Module, format_name: str, flash_attention: bool, capacity: int, threads: int) -> Decoder:
    api = load()
    loaded = api.llama_model_load_from_file(bytes(quantized(model) / format_name), api.llama_model_default_params())
    settings = api.llama_context_default_params()
    settings.n_ctx = settings.n_batch = capacity
    settings.n_threads = settings.n_threads_batch = threads
    settings.flash_attn_type = int(flash_attention)
    context = loaded and api.llama_init_from_model(loaded, settings)
    if not context:
        raise Unavailable(f"it cannot load the model in {format_name}")
    shape = (model.config.vocab_size,)

    def step(tokens: list[int], position: int) -> np.ndarray:
        if position == 0:
            api.llama_memory_clear(api.llama_get_memory(context), True)
        array = (api.llama_token * len(tokens))(*tokens)
        status = api.llama_decode(context, api.llama_batch_get_one(array, len(tokens)))
        assert status == 0, f"llama_decode returned {status}"
        return np.ctypeslib.as_array(api.llama_get_logits_ith(context, -1), shape)

    return Decoder(step, api.llama_model_size(loaded))
