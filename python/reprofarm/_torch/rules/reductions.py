"""Sums over dimensions, and what is built from them. Zeros among the terms change no bit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._library import Function, RowOperation
from ..kernels import apply, apply_to_rows, widen
from .arithmetic import narrow
from .elementary import divide, power
from .registry import STOCK, operator

Dims = Sequence[int] | None


def _listed(x: Tensor, dims: Dims) -> list[int]:
    if x.dim() == 0 or not dims:
        return list(range(x.dim()))
    if not all(-x.dim() <= dim < x.dim() for dim in dims):
        raise IndexError(f"the dimensions {list(dims)} are out of range for {[*x.shape]}")
    return sorted(dim % x.dim() for dim in dims)


def reduce(operation: RowOperation, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    summed = _listed(x, dims)
    kept = [dim for dim in range(x.dim()) if dim not in summed]
    shape = [*(x.shape[dim] for dim in kept), math.prod(x.shape[dim] for dim in summed)]
    out = apply_to_rows(operation, x.permute([*kept, *summed]).reshape(shape))
    if not keepdim:
        return out
    return out.view([1 if dim in summed else size for dim, size in enumerate(x.shape)])


def _along(operation: RowOperation, x: Tensor, dim: int) -> Tensor:
    if x.dim() == 0:
        return apply_to_rows(operation, x[None])[0]
    return apply_to_rows(operation, x.movedim(dim, -1)).movedim(-1, dim).contiguous()


def _is_integral(x: Tensor, dtype: torch.dtype | None) -> bool:
    types = x.dtype, dtype or x.dtype
    return not any(it.is_floating_point or it.is_complex for it in types)


@operator("sum", "mean")
def _sum(
    op: Any, x: Tensor, dims: Dims = None, keepdim: bool = False, dtype: torch.dtype | None = None
) -> Any:
    if _is_integral(x, dtype):
        return STOCK
    return reduce(RowOperation[op.__name__.upper()], narrow(x, dtype or x.dtype), dims, keepdim)


@operator("cumsum")
def _cumsum(op: Any, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Any:
    if _is_integral(x, dtype):
        return STOCK
    return _along(RowOperation.RUNNING_SUM, narrow(x, dtype or x.dtype), dim)


@operator("_softmax", "_log_softmax")
def _softmax(op: Any, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return _along(RowOperation[op.__name__[1:].upper()], x.float() if half_to_float else x, dim)


@operator("logsumexp")
def _logsumexp(op: Any, x: Tensor, dims: Dims, keepdim: bool = False) -> Tensor:
    wide = widen(x)
    largest = wide.amax(_listed(x, dims), keepdim=True).nan_to_num(0, 0, 0) + 0.0
    total = reduce(RowOperation.SUM, apply(Function.EXP, wide - largest), dims, keepdim)
    return (apply(Function.LOG, total) + largest.view(total.shape)).to(x.dtype)


@operator("var", "std", "var_mean", "std_mean")
def _variance(
    op: Any, x: Tensor, dims: Dims = None, correction: float | None = None, keepdim: bool = False
) -> Any:
    wide = widen(x)
    mean = reduce(RowOperation.MEAN, wide, dims, keepdim=True)
    centered = wide - mean
    count = math.prod(x.shape[dim] for dim in _listed(x, dims))
    squares = reduce(RowOperation.SUM, centered * centered, dims, keepdim)
    spread = divide(squares, max(count - (1 if correction is None else correction), 0))
    if op.__name__.startswith("std"):
        spread = apply(Function.SQRT, spread)
    if op.__name__.endswith("mean"):
        return spread.to(x.dtype), mean.view(spread.shape).to(x.dtype)
    return spread.to(x.dtype)


@operator("linalg_vector_norm", "norm")
def _norm(
    op: Any,
    x: Tensor,
    order: float | None = 2,
    dims: Dims = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    x = narrow(x, dtype or x.dtype)
    sizes, order = widen(x).abs(), 2 if order is None else order
    if math.isinf(order):
        norm = (sizes.amax if order > 0 else sizes.amin)(_listed(x, dims), keepdim)
    elif order in (0, 1):
        norm = reduce(RowOperation.SUM, sizes if order else (sizes != 0).float(), dims, keepdim)
    else:
        norm = power(
            op, reduce(RowOperation.SUM, power(op, sizes, order), dims, keepdim), 1 / order
        )
    return norm.to(x.dtype)
