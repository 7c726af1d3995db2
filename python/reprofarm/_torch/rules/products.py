"""Products of any two tensors, and convolutions. Each sum is one chain of FMAs through k."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..kernels import matmul, widen
from ..scope import NotCovered
from .registry import STOCK, operator


def _check_types(a: Tensor, b: Tensor) -> None:
    if a.dtype != b.dtype:
        raise RuntimeError(f"the operands of a product must have one type: {a.dtype}, {b.dtype}")


@operator("mm", "bmm", "mv", "dot")
def _product(op: Any, a: Tensor, b: Tensor, dtype: torch.dtype | None = None) -> Any:
    if not (a.is_floating_point() or a.is_complex()):
        return STOCK
    _check_types(a, b)
    out = matmul(a[None] if a.dim() == 1 else a, b[:, None] if b.dim() == 1 else b)
    return out.view(a.shape[:-1] if b.dim() == 1 else out.shape).to(dtype or a.dtype)


@operator("addmm", "baddbmm", "addmv")
def _add_product(
    op: Any, x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1
) -> Any:
    """It rounds the product first, since torch uses a product and a sum for some shapes."""
    product = _product(op, a, b)
    if product is STOCK:
        return STOCK
    scaled = widen(product) * alpha
    return (scaled if beta == 0 else widen(x).expand(scaled.shape) * beta + scaled).to(a.dtype)


def windows(
    x: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
) -> Tensor:
    """The windows over the last dimensions of x, as [..., *positions, *size]."""
    x = functional.pad(x, [amount for amount in reversed(padding) for _ in range(2)])
    first = x.dim() - len(size)
    for dim, (taps, step, gap) in enumerate(zip(size, stride, dilation, strict=True)):
        x = x.unfold(first + dim, (taps - 1) * gap + 1, step)[..., ::gap]
    return x


@operator("convolution")
def _convolution(op: Any, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    stride, padding, dilation, is_transposed, _, groups = settings
    if is_transposed:
        raise NotCovered("transposed convolutions are not covered")
    _check_types(x, weight)
    outputs, _, *size = weight.shape
    rank = len(size)
    steps = [list(it) * (rank // len(it)) for it in (stride, padding, dilation)]
    filters = widen(weight).reshape(groups, outputs // groups, -1)
    images = []
    # One image at a time bounds the memory, since its windows repeat each element.
    for image in windows(widen(x), size, *steps):
        positions = image.shape[1 : 1 + rank]
        columns = image.permute(0, *range(1 + rank, 1 + 2 * rank), *range(1, 1 + rank))
        out = matmul(filters, columns.reshape(groups, -1, math.prod(positions)))
        out = (
            out.view(outputs, -1) if bias is None else out.view(outputs, -1) + widen(bias)[:, None]
        )
        images.append(out.view(outputs, *positions).to(x.dtype))
    return torch.stack(images) if images else STOCK
