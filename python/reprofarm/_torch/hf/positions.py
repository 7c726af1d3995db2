"""Keeps a token's position, and so its bits, from depending on the rest of its batch."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

from ..scope import current

# The families with learned positions that count from 0. Others, such as RoBERTa and OPT, skip the
# padding themselves.
_LEARNED_FROM_ZERO = {"albert", "bert", "distilbert", "electra", "gpt2", "gpt_bigcode", "gpt_neo"}


def _has_frequencies(module: Any) -> bool:
    return any(name.endswith("inv_freq") for name in module._buffers)


def counts_padding(model: Any) -> bool:
    """Whether this model numbers its tokens 0, 1, 2, ..., padding and all, if it is not told."""
    parameters = inspect.signature(model.forward).parameters
    if not {"position_ids", "attention_mask", "input_ids"} <= parameters.keys():
        return False
    if any(hasattr(it, "create_position_ids_from_input_ids") for it in model.modules()):
        return False
    if model.config.model_type in _LEARNED_FROM_ZERO:
        return model.base_model is model
    return any(map(_has_frequencies, model.children()))


class SkipLeftPadding:
    """Starts each row's positions at its first real token, as `generate` does."""

    def __init__(self, forward: Callable[..., Any]) -> None:
        self.forward = forward
        self.names = list(inspect.signature(forward).parameters)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(self.names, args, strict=False)) | kwargs
        mask, tokens = given.get("attention_mask"), given.get("input_ids")
        tokens = given.get("inputs_embeds") if tokens is None else tokens
        is_padded = isinstance(mask, Tensor) and mask.dim() == 2 and tokens is not None
        if given.get("position_ids") is not None or not is_padded:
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
