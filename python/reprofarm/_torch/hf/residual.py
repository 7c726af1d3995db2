"""Keeps the residual stream of a 16-bit decoder in FP32.

Rounding that stream at each layer is the largest error inside such a model. Without it, a patched
model is closer to FP32 than the stock one, although `block` rounds the inputs of its products.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from ..scope import Unguarded

# In these families, nothing but the norms reads the stream.
_FAMILIES = {
    *("gpt_oss", "llama", "mistral", "mixtral", "phi3", "smollm3"),
    *("qwen2", "qwen2_moe", "qwen3", "qwen3_moe"),
}
_NORMS = ("input_layernorm", "post_attention_layernorm")


def layers_and_norms(model: Any) -> tuple[list[nn.Module], list[nn.Module]]:
    """The layers that carry a model's stream, and the norms that read it; or none of either."""
    parts = model._modules
    if model.config.model_type not in _FAMILIES or not {"layers", "norm"} <= parts.keys():
        return [], []
    layers = list(parts["layers"])
    norms: list[Any] = [
        parts["norm"],
        *(getattr(layer, name, None) for layer in layers for name in _NORMS),
    ]
    return (layers, norms) if all(hasattr(norm, "weight") for norm in norms) else ([], [])


def widen_input(
    forward: Callable[..., Any], hidden_states: Tensor, *args: Any, **kwargs: Any
) -> Any:
    with Unguarded():
        is_half = hidden_states.itemsize == 2
    return forward(hidden_states.float() if is_half else hidden_states, *args, **kwargs)


def narrow_output(norm: Any, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    out = forward(*args, **kwargs)
    with Unguarded():
        dtype = norm.weight.dtype
        return out if out.dtype == dtype else out.to(dtype)
