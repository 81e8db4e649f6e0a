"""A tiny language model with random weights, in a folder as the transformers library writes it."""

from pathlib import Path

import transformers
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from .zoo import Model

CONTEXT_TOKENS = 256
SPECIAL_TOKENS = ["<|pad|>", "<|start|>", "<|end|>"]
TEMPLATE = """\
{% for message in messages %}
{% if message.role == 'system' and not loop.first %}{{ raise_exception('A system message comes first') }}{% endif %}
<|start|>{{ message.role }}
{{ message.content }}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}<|start|>assistant
{% endif %}"""
CORPUS = "the weaver spreads the warp threads across the loom, naïve café 織機 🧵 and the user asks the assistant"


def make_tokenizer() -> transformers.PreTrainedTokenizerFast:
    """Byte-level, with few merges: many of its tokens are part of a character."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=311,
        special_tokens=[AddedToken(text, special=True) for text in SPECIAL_TOKENS],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([CORPUS], trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|end|>", chat_template=TEMPLATE)


def save_chat_model(folder: Path) -> tuple[transformers.PreTrainedModel, transformers.PreTrainedTokenizerFast]:
    tokenizer = make_tokenizer()
    module = Model("llama", vocab_size=len(tokenizer), max_position_embeddings=CONTEXT_TOKENS, use_cache=True).module
    module.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return module, tokenizer
