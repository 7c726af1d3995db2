"""Layers that keep a state in place of a cache.

transformers computes them in chunks for a prompt, and token by token afterwards. The two round
differently, whatever the operators. Gated delta layers are made to go token by token throughout,
and the others are refused.
"""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any

from .switch import switch

_ATTENTION = {"full_attention", "sliding_attention", "chunked_attention"}
_CHUNKED, _STEPWISE = "torch_chunk_gated_delta_rule", "torch_recurrent_gated_delta_rule"


def is_gated_delta(module: Any) -> bool:
    source = sys.modules.get(type(module).__module__)
    has_both = hasattr(source, _CHUNKED) and hasattr(source, _STEPWISE)
    return has_both and type(module).__name__.endswith("GatedDeltaNet")


def uncovered_layers(model: Any) -> str | None:
    """The name of what this model has, if it has such layers and they are not covered."""
    kinds = set(getattr(model.config, "layer_types", None) or ())
    others = kinds - _ATTENTION if model.can_generate() else set()
    if any(map(is_gated_delta, model.modules())):
        others.discard("linear_attention")
    elif getattr(model, "_is_stateful", False) and not others:
        return "recurrent layers"
    return f"{' and '.join(sorted(others))} layers" if others else None


@functools.cache
def go_token_by_token(layer_class: type) -> None:
    """It also takes the forms in plain torch, in place of any kernels of another package."""
    source = sys.modules[layer_class.__module__]
    replacements = {_CHUNKED: _STEPWISE, _STEPWISE: _STEPWISE}
    replacements |= {name: name for name in ("causal_conv1d_fn", "causal_conv1d_update")}
    plain = {
        name: inspect.unwrap(getattr(source, other))
        for name, other in replacements.items()
        if getattr(source, other, None) is not None
    }
    for name, function in plain.items():
        switch(source, name, function)
