"""Two kernels in place of the sixteen operators of RoPE, with their very bits.

As with norms, a family's function is recognised by what it computes, and is otherwise only slower.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._library import Heads
from .. import kernels
from ..scope import Unguarded, needs_gradient
from .probing import TYPES, probe_values, run_probe

_NAME = "apply_rotary_pos_emb"


def _fits(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> bool:
    if q.dim() != 4 or k.dim() != 4 or not kernels.is_supported(q.dtype):
        return False
    batch, _, tokens, size = q.shape
    return (
        q.dtype == k.dtype == cos.dtype == sin.dtype
        and k.shape[0] == batch
        and k.shape[2:] == (tokens, size)
        and cos.shape == sin.shape
        and cos.shape in ((1, tokens, size), (batch, tokens, size))
        and size % 2 == 0
        and all(kernels.is_plain(it) and it.stride(-1) == 1 for it in (q, k, cos, sin))
        and (q.is_cuda or q.is_cpu)
        and not needs_gradient(q, k, cos, sin)
    )


def _for_all_heads(table: Tensor, device: torch.device) -> Heads:
    batch_stride, token_stride, _ = table.stride()
    is_shared = table.shape[0] == 1
    return Heads(kernels.address(table, device), 0 if is_shared else batch_stride, 0, token_stride)


def _rotate(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    tables = _for_all_heads(cos, q.device), _for_all_heads(sin, q.device)
    kernels.address(k, q.device)
    return kernels.rotate(q, *tables), kernels.rotate(k, *tables)


def _is_plain_rope(function: Callable[..., Any]) -> bool:
    for dtype in TYPES:
        q, k, tables = probe_values(3 * 2 * 4 * 3, 16).to(dtype).view(3, 2, 4, 3, 16)
        given = q, k[:, :2], tables[:, 0], tables[:, 1]
        expected = run_probe(function, *given)
        if not isinstance(expected, tuple) or len(expected) != 2:
            return False
        pairs = zip(expected, _rotate(*given), strict=True)
        if not all(theirs.dtype == dtype and theirs.equal(ours) for theirs, ours in pairs):
            return False
    return True


def replacements(names: dict[str, Any]) -> dict[str, Any]:
    """For rebinding.py."""
    stock = names.get(_NAME)
    if stock is None or not _is_plain_rope(stock):
        return {}

    def fused(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 4 and not kwargs:
            with Unguarded():
                if _fits(*args):
                    return _rotate(*args)
        return stock(*args, **kwargs)

    return {_NAME: fused}
