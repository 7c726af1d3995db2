"""Layers that keep a state in place of a cache.

transformers computes them in chunks for a prompt, and token by token afterwards. The two round
differently, whatever the operators. Gated delta layers are made to go token by token throughout,
and the others are refused.
"""

from __future__ import annotations

import inspect
from typing import Any

from .rebinding import rebound_forward

_ATTENTION = {"full_attention", "sliding_attention", "chunked_attention"}
_CHUNKED, _STEPWISE = "torch_chunk_gated_delta_rule", "torch_recurrent_gated_delta_rule"


def replacements(names: dict[str, Any]) -> dict[str, Any]:
    """For rebinding.py. It also takes the forms in plain torch, and no other package's kernels."""
    if _CHUNKED not in names or _STEPWISE not in names:
        return {}
    sources = {name: name for name in (_STEPWISE, "causal_conv1d_fn", "causal_conv1d_update")}
    sources[_CHUNKED] = _STEPWISE
    return {name: inspect.unwrap(names[it]) for name, it in sources.items() if names.get(it)}


def is_gated_delta(module: Any) -> bool:
    kind: Any = type(module)
    return (
        kind.__name__.endswith("GatedDeltaNet") and rebound_forward(kind, replacements) is not None
    )


def uncovered_layers(model: Any) -> str | None:
    """The name of what this model has, if it has such layers and they are not covered."""
    kinds = set(getattr(model.config, "layer_types", None) or ())
    others = kinds - _ATTENTION if model.can_generate() else set()
    if any(map(is_gated_delta, model.modules())):
        others.discard("linear_attention")
    elif getattr(model, "_is_stateful", False) and not others:
        return "recurrent layers"
    return f"{' and '.join(sorted(others))} layers" if others else None
