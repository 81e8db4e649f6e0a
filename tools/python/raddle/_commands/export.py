"""`raddle export`."""

import argparse
import contextlib
import os
import sys
import warnings

from .._export import DTYPES, Request, export_to_file, export_to_path
from .._export.tasks import TASKS
from .options import count

EXAMPLE = "raddle export openai-community/gpt2 -o gpt2.pt2"
SUMMARY = "Exports a model of the transformers library, with its tokenizer, for `raddle translate`."


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="An id on the Hugging Face hub, or a folder with a config.json")
    output = parser.add_mutually_exclusive_group(required=True)
    # `raddle translate` passes an open file with no name, which nothing can leave behind.
    output.add_argument("--output-descriptor", type=int, help=argparse.SUPPRESS)
    output.add_argument("-o", "--output", metavar="FILE.pt2", help="The archive to write")
    add = parser.add_argument
    add("--task", choices=TASKS, metavar="TASK", help=f"{', '.join(TASKS)} (default: what the config names)")
    add("--train", action="store_true", help="Trace in training mode, with labels and a loss")
    add("--no-weights", action="store_true", help="Read no weights, and store none")
    add("--dtype", choices=DTYPES, default="f32", help="The type of the weights; auto is the model's (default: f32)")
    add("--length", type=count, metavar="N", help="Fix the length of the sequences (default: dynamic)")
    add("--revision", help="A branch, tag or commit on the hub")
    add("--trust-remote-code", action="store_true", help="Run the Python code that comes with the model")


def run(options: argparse.Namespace) -> None:
    # The libraries log and warn about their own internals by the hundred.
    warnings.simplefilter("ignore")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    request = Request(
        options.model,
        task=options.task,
        train=options.train,
        weights=not options.no_weights,
        dtype=options.dtype,
        length=options.length,
        revision=options.revision,
        trust_remote_code=options.trust_remote_code,
    )
    # Standard output may be that of `raddle plan --json`.
    with contextlib.redirect_stdout(sys.stderr):
        if options.output is None:
            with open(options.output_descriptor, "wb") as file:
                print(f"raddle: exported {options.model}: {export_to_file(request, file)}")
        else:
            summary = export_to_path(request, options.output)
            print(f"raddle: wrote {options.output} ({os.path.getsize(options.output) / 1e6:.2f} MB): {summary}")
