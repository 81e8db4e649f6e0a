"""Loads a model with the transformers library: with its weights, or as a skeleton that takes no memory."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from torch._subclasses import FakeTensorMode
from transformers.models.auto import modeling_auto

from .._errors import Error
from .request import DTYPES, Request
from .tasks import TASKS

MAX_CAUSE_CHARACTERS = 600
# The libraries' advice is about their own functions. By a phrase in it, this is the advice for the command.
EXPLANATIONS = {
    "trust_remote_code": "it comes with Python code of its own; if you trust that code, add --trust-remote-code",
    "specialized it to be a constant": "its code needs a constant size, as a loop over tokens does; try --length N",
}


@contextmanager
def explained(activity: str) -> Iterator[None]:
    """Turns whatever a library raises into an `Error` that says what was being done."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).strip().split("\n\n")[0].split())[:MAX_CAUSE_CHARACTERS] or type(error).__name__
        cause = next((advice for phrase, advice in EXPLANATIONS.items() if phrase in str(error)), cause)
        raise Error(f"cannot {activity}: {cause}") from error


def load_config(request: Request) -> Any:
    place = "" if request.is_folder else ", which is no folder here, from the Hugging Face hub"
    with explained(f"load {request.model}{place}"):
        config = transformers.AutoConfig.from_pretrained(request.model, **request.hub_options)
    if getattr(config, "quantization_config", None):
        raise Error(f"{request.model} is quantised; export the original, and translate it with --quantize")
    # A config can name kernels on the hub, which are remote code, or ones that cannot be traced.
    config._attn_implementation = None
    config._experts_implementation = None
    return config


def choose_task(config: Any, request: Request) -> str:
    """The task of the class that the config names, or else the usual one for its type of model."""
    if request.task:
        return request.task
    remote = getattr(config, "auto_map", {}) if request.trust_remote_code else {}
    classes: dict[str, Any] = {}
    for name, task in TASKS.items():
        if task.auto_class in remote:
            classes[name] = [remote[task.auto_class].rpartition(".")[2]]
        elif known := getattr(modeling_auto, task.table).get(config.model_type):
            classes[name] = [known] if isinstance(known, str) else known
    named = set(config.architectures or [])
    if config.is_encoder_decoder:
        usual = ["seq2seq", "speech-seq2seq"]
    else:
        usual = [] if "masked-lm" in classes else ["causal-lm", "image-classification"]
    for name in [*(name for name in classes if named.intersection(classes[name])), *usual, "features"]:
        if name in classes:
            return name
    raise Error(f"{request.model} is a model of the type '{config.model_type}', which has none of the known tasks")


def load_model(config: Any, task: str, request: Request) -> Any:
    auto_class = getattr(transformers, TASKS[task].auto_class)
    with explained(f"load {request.model} for the task {task}"):
        model = (load_weights if request.weights else build_skeleton)(auto_class, config, request)
    return model.train(request.train)


def load_weights(auto_class: Any, config: Any, request: Request) -> Any:
    model, report = auto_class.from_pretrained(
        request.model, config=config, dtype=DTYPES[request.dtype], output_loading_info=True, **request.hub_options
    )
    missing = sorted(report["missing_keys"])
    # A checkpoint with another head lacks the pooler, which an encoder can do without.
    if missing and all(name.startswith("pooler.") for name in missing):
        model.pooler = None
    elif missing:
        names = ", ".join(missing[:5]) + (f" and {len(missing) - 5} more" if len(missing) > 5 else "")
        if not request.train:
            raise Error(f"{request.model} has no weights for {names} of {type(model).__name__}; choose another --task")
        print(f"raddle: warning: {request.model} has no weights for {names}, which start at random", file=sys.stderr)
    return model


def build_skeleton(auto_class: Any, config: Any, request: Request) -> Any:
    """A model in which only the buffers that no checkpoint holds, such as rotary frequencies, have data."""
    dtype = (config.dtype or torch.float32) if request.dtype == "auto" else getattr(torch, DTYPES[request.dtype])
    revision = {"code_revision": request.revision} if request.trust_remote_code and request.revision else {}
    with torch.device("meta"):
        model = auto_class.from_config(config, dtype=dtype, trust_remote_code=request.trust_remote_code, **revision)

    def replace(name: str, tensor: Any) -> None:
        owner, _, field = name.rpartition(".")
        setattr(model.get_submodule(owner), field, tensor)

    # `from_pretrained` fills these buffers in the same way.
    state = model.state_dict(keep_vars=True)
    for name, buffer in list(model.named_buffers(remove_duplicate=False)):
        if name not in state:
            replace(name, torch.zeros_like(buffer, device="cpu"))
    model.initialize_weights()

    # A trace on the meta device would lose its constants and take other branches. Fake tensors claim the CPU.
    fakes = {}
    with FakeTensorMode(allow_non_fake_inputs=True):
        for tensor in state.values():
            fake = torch.empty(tensor.shape, dtype=tensor.dtype)
            is_parameter = isinstance(tensor, torch.nn.Parameter)
            fakes[id(tensor)] = torch.nn.Parameter(fake, tensor.requires_grad) if is_parameter else fake
    for name, tensor in state.items():
        replace(name, fakes[id(tensor)])
    return model
