"""The files that travel with an export. `raddle translate` reads them as it does a `--tokenizer` folder."""

import json
import sys
from typing import Any

import transformers
from transformers.utils import cached_file

from .._errors import Error
from .loading import explained
from .request import Request

FOLDER = "raddle"
CONTEXT_FIELDS = ["max_position_embeddings", "n_positions", "max_target_positions", "max_seq_len", "seq_length"]
TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "tokenizer.model", "vocab.json", "vocab.txt"]


def find_context_tokens(config: Any) -> int | None:
    """The length that the model was trained for."""
    lengths = (getattr(config.get_text_config(), field, None) for field in CONTEXT_FIELDS)
    return next((length for length in lengths if isinstance(length, int) and length > 0), None)


def has_file(request: Request, name: str) -> bool:
    try:
        return cached_file(request.model, name, revision=request.revision) is not None
    except OSError:
        return False


def find_stop_tokens(request: Request, config: Any) -> Any:
    settings = config.get_text_config()
    if has_file(request, "generation_config.json"):
        with explained(f"load the generation_config.json of {request.model}"):
            generation = transformers.GenerationConfig.from_pretrained(request.model, revision=request.revision)
        if generation.eos_token_id is not None:
            settings = generation
    return getattr(settings, "eos_token_id", None)


def describe_tokenizer(request: Request) -> dict[str, str]:
    """The tokenizer as transformers has set it up, in files that need no code of the model's to be read."""
    # With no files, transformers would make up an empty tokenizer.
    if not any(has_file(request, name) for name in TOKENIZER_FILES):
        return {}
    try:
        with explained(f"load the tokenizer of {request.model}"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(request.model, **request.hub_options)
        if not tokenizer.is_fast:
            raise Error(f"{type(tokenizer).__name__} is Python code, with no tokenizer.json")
    except Error as error:
        print(f"raddle: warning: the export has no tokenizer: {error}", file=sys.stderr)
        return {}
    files = {
        "tokenizer.json": tokenizer.backend_tokenizer.to_str(),
        "tokenizer_config.json": json.dumps(tokenizer.special_tokens_map),
    }
    template = tokenizer.chat_template
    if template := template.get("default") if isinstance(template, dict) else template:
        files["chat_template.jinja"] = template
    return files


def collect_attachments(request: Request, config: Any, context: int | None) -> dict[str, str]:
    """The archive's extra files."""
    facts = {
        "_name_or_path": request.name,
        "max_position_embeddings": context,
        "eos_token_id": find_stop_tokens(request, config),
    }
    files = {"config.json": json.dumps(facts), **describe_tokenizer(request)}
    return {f"{FOLDER}/{name}": text for name, text in files.items()}
