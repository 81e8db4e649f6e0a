"""Traces a model, and saves the program with its attachments."""

import contextlib
import io
import logging
from collections.abc import Iterator
from typing import Any, BinaryIO

import torch

from .._errors import Error
from . import workarounds
from .attachments import FOLDER, collect_attachments, find_context_tokens
from .inputs import Examples
from .loading import choose_task, explained, load_config, load_model
from .request import Request


def write_archive(request: Request, file: BinaryIO) -> str:
    """Returns a line that describes the export."""
    config = load_config(request)
    task = choose_task(config, request)
    model = load_model(config, task, request)

    workarounds.disable_cache(model)
    workarounds.disable_idle_layer_drop(model)
    limit = workarounds.freeze_rotary_frequencies(model)
    if limit and request.length and request.length > limit:
        raise Error(f"--length is {request.length}, but past {limit} this model changes its rotary frequencies")
    context = limit or find_context_tokens(model.config)
    attachments = collect_attachments(request, config, context)
    examples = Examples(model, task, request, context, limit)

    with explained(f"trace {type(model).__name__}"), silenced():
        program = torch.export.export(model, (), examples.tensors, dynamic_shapes=examples.shapes)
    if not request.weights:
        drop_weights(program)
    with explained("write the archive"):
        torch.export.save(program, file, extra_files=attachments)

    facts = [f"{type(model).__name__}({', '.join(examples.tensors)})", f"{model.num_parameters():,} parameters"]
    facts += [] if request.weights else ["no weights"]
    facts += [f"at most {limit} tokens"] if limit else []
    facts += ["with its tokenizer"] if f"{FOLDER}/tokenizer.json" in attachments else []
    return ", ".join(facts)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """A trace that fails prints its whole graph, and logs the exception that it then raises."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def drop_weights(program: Any) -> None:
    """Marks the skeleton's tensors as having no data, which in an archive is to be on the meta device."""
    for name, fake in program.state_dict.items():
        empty = torch.empty(fake.shape, dtype=fake.dtype, device="meta")
        is_parameter = isinstance(fake, torch.nn.Parameter)
        program.state_dict[name] = torch.nn.Parameter(empty, fake.requires_grad) if is_parameter else empty
