"""Maxima and sorting. They round nothing, but devices break their ties differently.

Equal elements keep the order of their indices, and a zero that is chosen is +0.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .registry import STOCK, operator


def _without_negative_zero(x: Tensor) -> Tensor:
    return x + 0.0 if x.is_floating_point() else x


@operator(
    *("amax", "amin", "max", "min", "maximum", "minimum", "cummax", "cummin", "sign"),
    *("relu", "clamp", "clamp_min", "clamp_max", "hardtanh"),
    *("max_pool2d_with_indices", "max_pool3d_with_indices", "adaptive_max_pool2d"),
)
def _choose(op: Any, *args: Any, **kwargs: Any) -> Any:
    result = op(*args, **kwargs)
    if isinstance(result, Tensor):
        return _without_negative_zero(result)
    return _without_negative_zero(result[0]), result[1]


def _order(x: Tensor, dim: int, descending: bool) -> Tensor:
    keys = x.nan_to_num(torch.nan, torch.inf, -torch.inf) if x.is_floating_point() else x
    return _without_negative_zero(keys).sort(stable=True, dim=dim, descending=descending).indices


@operator("sort")
def _sort(
    op: Any, x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> tuple[Tensor, Tensor]:
    order = _order(x, dim, descending)
    return x.gather(dim, order), order


@operator("topk")
def _topk(op: Any, x: Tensor, k: int, dim: int = -1, largest: bool = True, *_: Any) -> Any:
    if x.dim() == 0 or not 0 <= k <= x.shape[dim]:
        return STOCK
    order = _order(x, dim, largest).narrow(dim, 0, k).contiguous()
    return x.gather(dim, order), order


@operator("histc")
def _histc(op: Any, x: Tensor, bins: int = 100, low: float = 0, high: float = 0) -> Tensor:
    """Models count their experts' tokens with it."""
    wide = x.double().flatten()
    if low == high:
        low, high = wide.min().item(), wide.max().item()
    if low == high:
        low, high = low - 1, high + 1
    inside = (wide >= low) & (wide <= high)
    index = (wide - low) * bins / wide.new_full((), high - low)
    index = torch.where(inside, index, 0).long().clamp(max=bins - 1)
    return index.new_zeros(bins).scatter_add(0, index, inside.long()).to(x.dtype)
