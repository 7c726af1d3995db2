"""Our attention, its masks and our experts, as transformers' interfaces take them."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers import masking_utils
from transformers.integrations import moe

from .. import attention, key_layout
from ..key_layout import ORIGIN, KeyLayout, MaskOrigin
from ..linear import linear
from ..rules.functions import DROPOUT
from ..scope import NotCovered, Scope, Unguarded, current

NAME = "reprofarm"
# A pass has a layout for each kind of layer, and `generate` makes new ones at each step.
_LAYOUTS_KEPT = 4


def make_mask(**given: Any) -> Tensor | None:
    """The mask of PyTorch's own attention, with a note of the padding and the window behind it."""
    size, padding = given.get("local_size"), given.get("attention_mask")
    if size is not None:
        given |= {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
    mask: Tensor | None = masking_utils.sdpa_mask(**given)
    if mask is None:
        return None
    first, keys = given.get("kv_offset", 0), given["kv_length"]
    is_chunked = size is not None and size == getattr(
        given.get("config"), "attention_chunk_size", 0
    )
    origin = MaskOrigin(size or 0, is_chunked, padding, dropped=first)
    if padding is not None:
        padding = masking_utils.prepare_padding_mask(padding, keys, first).bool()
        tokens = torch.arange(given["q_length"], device=padding.device) + given.get("q_offset", 0)
        origin.real_queries = padding[:, tokens.clamp(max=padding.shape[1] - 1)]
        origin.real_keys = padding[:, first : first + keys]
        origin.dropped = padding[:, :first].sum(1, keepdim=True)
    setattr(mask, ORIGIN, origin)
    return mask


def _seen_keys(mask: Tensor, shape: tuple[int, int, int]) -> Tensor | None:
    """The mask as booleans of that shape, or None if it does more than hide keys from all heads."""
    if mask.dim() != 4 or mask.shape[1] != 1:
        return None
    if mask.dtype != torch.bool:
        seen = mask == 0
        if mask.requires_grad or not (seen | (mask <= torch.finfo(mask.dtype).min)).all():
            return None
        mask = seen
    return mask[:, 0].expand(shape)


def _origin_of_users_mask(module: Any, window: int | None, has_cache: bool) -> MaskOrigin:
    config = getattr(module, "config", None)
    sizes = (getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size"))
    if has_cache and (window or any(sizes)):
        raise NotCovered(
            "a 4D mask does not tell how many keys a sliding cache has dropped; give a 2D mask"
        )
    return MaskOrigin(is_chunked=bool(getattr(config, "attention_chunk_size", None)))


def _layout(
    scope: Scope, module: Any, q: Tensor, keys: int, mask: Any, is_causal: bool, window: int | None
) -> KeyLayout | None:
    """None if the kernels cannot express this layer, which never depends on the batch or cache."""
    batch, _, queries, _ = q.shape
    origin = getattr(mask, ORIGIN, None)
    # Only what transformers has made for this pass is sure to stay the same through it.
    kept = scope.call.layouts if scope.call and (mask is None or origin) else {}
    key = id(mask), batch, queries, keys, is_causal, window, q.device
    if key in kept:
        layout: KeyLayout | None = kept[key][0]
        return layout
    if mask is None:
        origin = MaskOrigin()
    elif origin is None:
        origin = _origin_of_users_mask(module, window, is_causal and keys > queries)
    # Some models fold a window into a mask of their own, and name it only to the layer.
    origin = dataclasses.replace(origin, window=origin.window or window or 0)
    sees_only_earlier = is_causal and queries > 1
    if origin.is_chunked or (origin.window and not is_causal):
        layout = None
    elif mask is None and not 0 < origin.window < keys:
        layout = key_layout.without_mask(batch, queries, keys, sees_only_earlier, q.device)
    else:
        full = q.new_ones((1, 1, queries, keys), dtype=torch.bool) if mask is None else mask
        full = full.tril() if mask is None and sees_only_earlier else full
        seen = _seen_keys(full.to(q.device), (batch, queries, keys))
        layout = None if seen is None else key_layout.of_mask(seen, origin, is_causal)
    if len(kept) >= _LAYOUTS_KEPT:
        del kept[next(iter(kept))]
    kept[key] = layout, mask  # The entry holds the mask, so that no other can get its id.
    return layout


def attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None = None,
    dropout: float = 0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    **given: Any,
) -> tuple[Tensor, None]:
    scope = current()
    with Unguarded():
        if dropout:
            scope.refuse("attention", DROPOUT)
        is_causal = bool(getattr(module, "is_causal", True) if is_causal is None else is_causal)
        scoring = attention.Scoring(
            scale=1 / math.sqrt(query.shape[3]) if scaling is None else float(scaling),
            cap=given.get("softcap") or 0,
            mask=attention_mask,
            is_causal=is_causal and attention_mask is None and query.shape[2] > 1,
            bias=given.get("position_bias"),
            sinks=given.get("s_aux"),
        )
        try:
            layout = None
            is_narrow = max(query.shape[3], value.shape[3]) <= attention.MAX_HEAD_SIZE
            if scoring.bias is None and is_narrow and query.numel() and key.shape[0] == len(query):
                window = given.get("sliding_window")
                layout = _layout(
                    scope, module, query, key.shape[2], attention_mask, is_causal, window
                )

            def method(q: Tensor, k: Tensor, v: Tensor, scoring: attention.Scoring) -> Tensor:
                if layout is None:
                    return attention.by_products(q, k, v, scoring)
                out = attention.by_kernels(q, k, v, scoring, layout, scope.site.arithmetic)
                return out.transpose(1, 2)

            out = attention.with_gradient(method, query, key, value, scoring)
        except NotCovered as reason:
            scope.refuse("attention", str(reason))
            out = attention.by_torch(query, key, value, scoring)
        return out.transpose(1, 2).contiguous(), None


def expert_weight_names(module: Any) -> tuple[str, str]:
    return "gate_up_proj" if getattr(module, "has_gate", True) else "up_proj", "down_proj"


def _expert_product(module: Any, name: str, x: Tensor, experts: Tensor) -> Tensor:
    """A row of the result for each element of `experts`."""
    scope, weight = current(), getattr(module, name)
    bias = getattr(module, f"{name}_bias") if module.has_bias else None
    with Unguarded():
        try:
            if getattr(module, "_is_expert_parallel", False):
                raise NotCovered("experts that are spread over several processes are not covered")
            return linear(scope, x, weight, bias, experts, module.is_transposed).flatten(0, 1)
        except NotCovered as reason:
            scope.refuse("experts", str(reason))
            chosen = weight[experts] if module.is_transposed else weight[experts].mT
            out: Tensor = (x[:, None, None] @ chosen)[:, :, 0]
            return (out if bias is None else out + bias[experts]).flatten(0, 1)


def mix_experts(
    module: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    """A token's experts are added in FP32, in the order in which the router lists them."""
    up, down = expert_weight_names(module)
    inner = _expert_product(module, up, hidden_states, top_k_index)
    inner = module.act_fn(inner) if up == "up_proj" else module._apply_gate(inner)
    outputs = _expert_product(module, down, inner, top_k_index.reshape(-1, 1))
    if getattr(module, "has_post_expert_norm", False):
        outputs = module._apply_post_expert_norm(outputs, top_k_index.flatten())
    with Unguarded():
        terms: Tensor = outputs.unflatten(0, top_k_index.shape) * top_k_weights.float()[..., None]
        return functools.reduce(torch.add, terms.unbind(1)).to(hidden_states.dtype)


def register() -> None:
    transformers.AttentionInterface.register(NAME, attend)
    transformers.AttentionMaskInterface.register(NAME, make_mask)
    moe.ExpertsInterface.register(NAME, mix_experts)
