"""Interpolation of images, with which vision models fit their positions to another size.

The weights are computed on the host, from +, -, * and / alone. The image is multiplied by them.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ..kernels import matmul
from .registry import operator


def _cubic(distance: float) -> float:
    """Keys' kernel with a = -0.75, for a distance of up to 2."""
    a, d = -0.75, distance
    return ((a + 2) * d - (a + 3)) * d * d + 1 if d <= 1 else (((d - 5) * d + 8) * d - 4) * a


def _weights(old: int, new: int, scale: float | None, aligns: bool, is_cubic: bool) -> Tensor:
    """[new, old]: how much each new pixel takes of each old one."""
    step = (old - 1) / max(new - 1, 1) if aligns else 1 / scale if scale else old / new
    rows = [[0.0] * old for _ in range(new)]
    for i, row in enumerate(rows):
        center = i * step if aligns else (i + 0.5) * step - 0.5
        for offset in range(-1, 3) if is_cubic else range(2):
            source = math.floor(center) + offset
            distance = abs(source - center)
            row[min(max(source, 0), old - 1)] += _cubic(distance) if is_cubic else 1 - distance
    return torch.tensor(rows, dtype=torch.float32, device="cpu")


@operator("upsample_bilinear2d", "upsample_bicubic2d")
def _interpolate(
    op: Any, x: Tensor, size: list[int], aligns: bool, *scales: float | None
) -> Tensor:
    down, across = (
        _weights(old, new, scale, aligns, "cubic" in op.__name__).to(x.device)
        for old, new, scale in zip(x.shape[2:], size, (*scales, None, None), strict=False)
    )
    return matmul(down, matmul(x, across.T)).to(x.dtype)


@operator("upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d")
def _nearest(op: Any, x: Tensor, size: list[int], *scales: float | None) -> Tensor:
    for dim, (new, scale) in enumerate(zip(size, (*scales, None, None, None), strict=False), 2):
        old = x.shape[dim]
        step = torch.tensor(1 / scale if scale else old / new, dtype=torch.float32).item()
        sources = (torch.arange(new, device=x.device).float() * step).long().clamp(max=old - 1)
        x = x.index_select(dim, sources)
    return x
