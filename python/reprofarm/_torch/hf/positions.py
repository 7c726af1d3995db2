"""Keeps a token's position, and so its bits, from depending on the rest of its batch."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

from ..key_layout import ORIGIN
from ..scope import current

# Most families whose positions count from 0 are known by their RoPE module, and these are the rest.
# Others, such as RoBERTa and OPT, skip the padding themselves.
_COUNT_FROM_ZERO = {
    *("albert", "bert", "codegen", "distilbert", "electra"),
    *("gpt2", "gpt_bigcode", "gpt_neo", "gptj", "moshi"),
}
# The families whose positions cannot be told, and why that matters.
UNCOVERED = {
    "mpt": "its ALiBi counts back from the last token, so a cache or padding changes its bits",
    "roformer": "its positions count the padding, which then changes its bits",
}


def _has_frequencies(module: Any) -> bool:
    return any(name.endswith("inv_freq") for name in module._buffers)


def counts_padding(model: Any) -> bool:
    """Whether this model numbers its tokens 0, 1, 2, ..., padding and all, if it is not told."""
    parameters = inspect.signature(model.forward).parameters
    if not {"position_ids", "attention_mask", "input_ids"} <= parameters.keys():
        return False
    if any(hasattr(it, "create_position_ids_from_input_ids") for it in model.modules()):
        return False
    if model.config.model_type in _COUNT_FROM_ZERO:
        return model.base_model is model
    return any(map(_has_frequencies, model.children()))


def _padding_of(mask: Any) -> Tensor | None:
    """The 2D mask. A model that holds this one may already have made 4D masks of it."""
    for it in mask.values() if isinstance(mask, dict) else [mask]:
        padding = getattr(it, ORIGIN).padding if hasattr(it, ORIGIN) else it
        if isinstance(padding, Tensor) and padding.dim() == 2:
            return padding
    return None


class SkipLeftPadding:
    """Starts each row's positions at its first real token, as `generate` does."""

    def __init__(self, forward: Callable[..., Any]) -> None:
        self.forward = forward
        self.names = list(inspect.signature(forward).parameters)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(self.names, args, strict=False)) | kwargs
        mask, tokens = _padding_of(given.get("attention_mask")), given.get("input_ids")
        tokens = given.get("inputs_embeds") if tokens is None else tokens
        if given.get("position_ids") is not None or mask is None or tokens is None:
            return self.forward(*args, **kwargs)
        # The cache's argument has had several names.
        cache = next((it for it in given.values() if isinstance(it, transformers.Cache)), None)
        if cache is None and mask.shape[1] != tokens.shape[1]:
            return self.forward(*args, **kwargs)
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        positions = positions + (0 if cache is None else cache.get_seq_length())
        padding = (mask != 0).int().argmax(1, keepdim=True).to(tokens.device)
        positions = (positions - padding).clamp(min=0)
        index = self.names.index("position_ids")
        if index < len(args):
            return self.forward(*args[:index], positions, *args[index + 1 :], **kwargs)
        return self.forward(*args, **kwargs | {"position_ids": positions})


def _changing_ropes(module: Any) -> dict[str | None, str]:
    """By the kind of layer, the types of RoPE whose frequencies follow the longest sequence."""
    types = getattr(module, "rope_type", None)
    by_layer = types if isinstance(types, dict) else {None: types}
    return {
        layer: name
        for layer, name in by_layer.items()
        if isinstance(name, str) and ("dynamic" in name or name == "longrope")
    }


def has_changing_rope(module: Any) -> bool:
    return _has_frequencies(module) and bool(_changing_ropes(module))


class CheckRopeLength:
    """Refuses a pass in which one sequence would change the frequencies of another."""

    def __init__(self, module: Any, forward: Callable[..., Any]) -> None:
        self.module, self.forward = module, forward

    def __call__(self, x: Tensor, position_ids: Tensor, *args: Any, **kwargs: Any) -> Any:
        config = self.module.config
        for layer, name in _changing_ropes(self.module).items():
            settings = config.rope_parameters if layer is None else config.rope_parameters[layer]
            if name == "longrope":
                limit = settings["original_max_position_embeddings"]
                is_long = position_ids.amax(-1) >= limit
                depends = is_long.any() and not is_long.all()
                cure = f"batch the sequences of more than {limit} tokens apart from the others"
            else:
                depends = position_ids.max() >= config.max_position_embeddings
                cure = f"keep within {config.max_position_embeddings} tokens"
            if depends:
                reason = f"its frequencies follow the batch's longest sequence; {cure}"
                current().refuse(f"{name} RoPE", reason)
        return self.forward(x, position_ids, *args, **kwargs)
