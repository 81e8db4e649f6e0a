"""Removes what stops `torch.export` from tracing a model, without changing what the model computes."""

from typing import Any


class NeverDrawn:
    """A probability of 0, which a random tensor is known not to be below without a look at its value."""

    def __gt__(self, draw: object) -> bool:
        return False


def disable_cache(model: Any) -> None:
    """The cache is no tensor, so it cannot be an output. `--mode generate` derives its own."""
    for module in model.modules():
        if hasattr(getattr(module, "config", None), "use_cache"):
            module.config.use_cache = False


def disable_idle_layer_drop(model: Any) -> None:
    """In training, some models branch on a random number for each layer, even if they never skip one."""
    for module in model.modules():
        if getattr(module, "layerdrop", None) == 0:
            module.layerdrop = NeverDrawn()


def freeze_rotary_frequencies(model: Any) -> int | None:
    """Some frequencies change when a position passes a threshold. Returns that: the longest that the trace is right."""
    limits = []
    for module in model.modules():
        kinds = getattr(module, "rope_type", None)
        if kinds is None or not hasattr(module, "config"):
            continue
        for layer_type, kind in kinds.copy().items() if isinstance(kinds, dict) else [(None, kinds)]:
            if kind == "longrope":
                settings = module.config.rope_parameters
                limits.append((settings[layer_type] if layer_type else settings)["original_max_position_embeddings"])
            elif "dynamic" in kind:
                limits.append(module.config.max_position_embeddings)
            else:
                continue
            module.rope_type = {**module.rope_type, layer_type: "default"} if layer_type else "default"
    return min(limits, default=None)
