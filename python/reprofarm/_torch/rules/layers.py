"""Norms, pooling and losses. Each also returns what torch's backward pass expects from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._library import Function, RowOperation
from ..kernels import apply, apply_to_rows, widen
from ..scope import NotCovered
from .elementary import log_sigmoid
from .products import windows
from .reductions import reduce
from .registry import operator

# The values of a loss's argument `reduction`.
_NONE, _MEAN = 0, 1


def _standardize(rows: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The rows with a mean of 0 and a variance of 1, their means, and the factors that did it."""
    mean = apply_to_rows(RowOperation.MEAN, rows)
    centered = rows - mean[..., None]
    variance = apply_to_rows(RowOperation.MEAN, centered * centered)
    factor = apply(Function.RSQRT, variance + epsilon)
    return centered * factor[..., None], mean, factor


def _affine(x: Tensor, gain: Tensor | None, bias: Tensor | None, shape: Sequence[int]) -> Tensor:
    x = x if gain is None else x * widen(gain).reshape(shape)
    return x if bias is None else x + widen(bias).reshape(shape)


@operator("native_layer_norm")
def _layer_norm(
    op: Any, x: Tensor, shape: list[int], gain: Tensor | None, bias: Tensor | None, epsilon: float
) -> tuple[Tensor, ...]:
    leading = x.dim() - len(shape)
    if list(x.shape[leading:]) != list(shape):
        raise RuntimeError(f"an input of {[*x.shape]} does not end in the norm's shape, {shape}")
    rows, *statistics = _standardize(widen(x).flatten(leading).contiguous(), epsilon)
    out = _affine(rows.view(x.shape), gain, bias, shape).to(x.dtype)
    # A GPU keeps the statistics in FP32, and a CPU in the type of the gains.
    dtype = torch.float32 if x.is_cuda else (x if gain is None else gain).dtype
    kept_shape = (*x.shape[:leading], *[1] * len(shape))
    return out, *(it.view(kept_shape).to(dtype) for it in statistics)


@operator("native_group_norm")
def _group_norm(
    op: Any, x: Tensor, gain: Tensor | None, bias: Tensor | None, *sizes: Any
) -> tuple[Tensor, ...]:
    batch, channels, area, groups, epsilon = sizes
    grouped = widen(x).reshape(batch, groups, channels // groups * area)
    rows, *statistics = _standardize(grouped, epsilon)
    out = _affine(rows.reshape(batch, channels, area), gain, bias, (channels, 1))
    dtype = (x if gain is None else gain).dtype
    return out.view(x.shape).to(x.dtype), *(it.to(dtype) for it in statistics)


@operator("avg_pool2d")
def _average_pool(
    op: Any,
    x: Tensor,
    size: list[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0, 0),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Tensor:
    size, stride, padding = ([*it, *it][:2] for it in (size, stride or size, padding))

    def sums(image: Tensor) -> Tensor:
        return reduce(RowOperation.SUM, windows(image, size, stride, padding, (1, 1)), (-2, -1))

    total = sums(widen(x))
    if ceil_mode and total.shape != op(x.to("meta"), size, stride, padding, True).shape:
        raise NotCovered("windows that reach past the edge are not covered")
    if divisor is None and not counts_padding:
        return (total / sums(total.new_ones(x.shape[-2:]))).to(x.dtype)
    return (total / total.new_full((), divisor or size[0] * size[1])).to(x.dtype)


@operator("_adaptive_avg_pool2d")
def _adaptive_average_pool(op: Any, x: Tensor, size: list[int]) -> Tensor:
    rows, columns = (
        [slice(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
        for length, count in zip(x.shape[-2:], size, strict=True)
    )
    means = [reduce(RowOperation.MEAN, x[..., r, c], (-2, -1)) for r in rows for c in columns]
    return torch.stack(means, -1).view(*x.shape[:-2], *size)


def _reduce_loss(losses: Tensor, reduction: int, dtype: torch.dtype) -> Tensor:
    if reduction != _NONE:
        losses = reduce(RowOperation.MEAN if reduction == _MEAN else RowOperation.SUM, losses)
    return losses.to(dtype)


@operator("nll_loss_forward", "nll_loss2d_forward")
def _negative_log_likelihood(
    op: Any, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int
) -> tuple[Tensor, Tensor]:
    dim = min(x.dim() - 1, 1)
    counts = target != ignored
    classes = torch.where(counts, target, 0).long()
    weights = torch.where(counts, 1.0 if weight is None else widen(weight)[classes], 0.0).float()
    chosen = widen(x.gather(dim, classes.unsqueeze(dim)).squeeze(dim))
    losses = torch.where(counts, -chosen * weights, 0.0)
    total_weight = reduce(RowOperation.SUM, weights)
    if reduction == _MEAN:
        return (reduce(RowOperation.SUM, losses) / total_weight).to(x.dtype), total_weight.to(
            x.dtype
        )
    return _reduce_loss(losses, reduction, x.dtype), total_weight.to(x.dtype)


@operator("mse_loss")
def _squared_error(op: Any, x: Tensor, target: Tensor, reduction: int = _MEAN) -> Tensor:
    error = widen(x) - widen(target)
    return _reduce_loss(error * error, reduction, torch.result_type(x, target))


@operator("binary_cross_entropy_with_logits")
def _binary_cross_entropy(
    op: Any,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    positive_weight: Tensor | None = None,
    reduction: int = _MEAN,
) -> Tensor:
    logits, share = widen(x), widen(target)
    positive = share if positive_weight is None else share * widen(positive_weight)
    losses = -(positive * log_sigmoid(logits) + (1 - share) * log_sigmoid(-logits))
    return _reduce_loss(
        losses if weight is None else losses * widen(weight), reduction, target.dtype
    )
