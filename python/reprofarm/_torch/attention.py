"""Attention: by the decoder's kernels where they can express it, and by plain products elsewhere.

Queries, keys and values are [batch, heads, tokens, size]. Nothing here may run under the guard.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._library import ARITHMETICS, Attention, Function, RowOperation, check, library
from . import kernels
from .key_layout import KeyLayout
from .scope import needs_gradient

MAX_HEAD_SIZE = 512
# The general form takes the queries in pieces, whose scores have about this many elements.
_PIECE = 1 << 25


@dataclass
class Scoring:
    scale: float
    cap: float = 0  # The soft cap on scores, or 0 for none.
    mask: Tensor | None = None  # True where a key is seen, or else added to the scores.
    is_causal: bool = False  # Query i sees only the keys up to i.
    bias: Tensor | None = None  # It is added to the scores.
    sinks: Tensor | None = None  # For each head, a score that has no value.


def _padded(x: Tensor, size: int) -> Tensor:
    if x.shape[3] < size:
        x = functional.pad(x, (0, size - x.shape[3]))
    return x if x.stride(3) == 1 else x.contiguous()


def by_kernels(
    q: Tensor, k: Tensor, v: Tensor, scoring: Scoring, layout: KeyLayout, arithmetic: str
) -> Tensor:
    """`layout` stands for the mask. The result is [batch, tokens, heads, size]."""
    batch, heads, queries, key_size = q.shape
    _, key_heads, keys, value_size = v.shape
    if not q.dtype == k.dtype == v.dtype or k.shape != (batch, key_heads, keys, key_size):
        raise RuntimeError("the queries, keys and values differ in their types or shapes")
    size = max(key_size, value_size)
    size += size % 2
    q, k, v = _padded(q, size), _padded(k, size), _padded(v, size)
    device = q.device
    sinks = None if scoring.sinks is None else scoring.sinks.float().reshape(heads).contiguous()
    out = q.new_empty((batch, queries, heads, size))
    job = Attention(
        *(ARITHMETICS[arithmetic], kernels.type_code(q.dtype)),
        *(batch, queries, keys, heads, key_heads, size),
        *[kernels.heads_of(it, device) for it in (q, k, v)],
        *(layout.key_of_slot.numel(), layout.key_of_slot.data_ptr(), layout.places.data_ptr()),
        *(layout.positions, layout.window, scoring.scale, scoring.cap),
        *(None if sinks is None else kernels.address(sinks, device), out.data_ptr()),
    )
    handle, stream = kernels.place(device)
    needed = ctypes.c_int64()
    check(library().ReprofarmAttentionScratchBytes(handle, job, needed))
    scratch = kernels.scratch(out, needed.value, handle, stream)
    check(library().ReprofarmAttend(handle, stream, job, scratch.data_ptr()))
    if value_size < size:
        out = out[..., :value_size].contiguous()
    if layout.blind is not None:
        out.masked_fill_(layout.blind[..., None, None], 0)
    if layout.irregular is not None:
        general = by_products(q, k, v[..., :value_size], scoring).transpose(1, 2)
        out = torch.where(layout.irregular[..., None, None], general, out).contiguous()
    return out


def _for_each_query_head(q: Tensor, x: Tensor) -> Tensor:
    if min(q.dim(), x.dim()) < 3 or x.shape[-3] in (1, q.shape[-3]) or q.shape[-3] == 1:
        return x
    return x.repeat_interleave(q.shape[-3] // x.shape[-3], -3)


def _masked(scores: Tensor, scoring: Scoring, first: int) -> Tensor:
    """The scores of the queries from `first` on, with the bias, the mask and a column of sinks."""
    queries, keys = scores.shape[-2:]
    for term in (scoring.bias, scoring.mask):
        if term is None:
            continue
        if term.dim() > 1 and term.shape[-2] > 1:
            term = term[..., first : first + queries, :]
        is_mask = term.dtype == torch.bool
        scores = torch.where(term, scores, -math.inf) if is_mask else scores + term.float()
    if scoring.is_causal:
        seen = scores.new_ones((queries, keys), dtype=torch.bool).tril(first)
        scores = torch.where(seen, scores, -math.inf)
    if scoring.sinks is not None:
        sinks = scoring.sinks.float().reshape(-1, 1, 1).expand(*scores.shape[:-1], 1)
        scores = torch.cat([scores, sinks], -1)
    return scores


def by_products(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> Tensor:
    """Takes any mask. Its sums ignore zeros, so it needs no positions. The result is like q."""
    k = _for_each_query_head(q, kernels.widen(k)).mT.contiguous()
    v = _for_each_query_head(q, kernels.widen(v)).contiguous()
    keys = v.shape[-2]
    step = max(_PIECE // max(math.prod(q.shape[:-2]) * keys, 1), 1)
    pieces = []
    for index, piece in enumerate(q.split(step, -2)):
        scores = kernels.matmul(piece, k) * scoring.scale
        if scoring.cap:
            cap = scores.new_full((), scoring.cap)
            scores = kernels.apply(Function.TANH, scores / cap) * cap
        scores = _masked(scores, scoring, index * step)
        weights = kernels.apply_to_rows(RowOperation.SOFTMAX, scores)
        weights.masked_fill_(scores.isneginf().all(-1, keepdim=True), 0)
        pieces.append(kernels.matmul(weights[..., :keys], v).to(q.dtype))
    return torch.cat(pieces, -2)


def by_torch(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> Tensor:
    """The same function from torch's own operators, for its gradient."""
    k, v = _for_each_query_head(q, k), _for_each_query_head(q, v)
    if not scoring.cap and scoring.sinks is None and scoring.bias is None:
        return functional.scaled_dot_product_attention(
            q, k, v, scoring.mask, is_causal=scoring.is_causal, scale=scoring.scale
        )
    scores = (q @ k.mT).float() * scoring.scale
    if scoring.cap:
        scores = (scores / scoring.cap).tanh() * scoring.cap
    scores = _masked(scores, scoring, 0)
    blind = scores.isneginf().all(-1, keepdim=True)
    weights = scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)
    return weights[..., : v.shape[-2]].to(v.dtype) @ v


Method = Callable[[Tensor, Tensor, Tensor, Scoring], Tensor]


class _WithGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, method: Method, scoring: Scoring, *tensors: Tensor) -> Tensor:
        ctx.settings = scoring.scale, scoring.cap, scoring.is_causal
        ctx.save_for_backward(*tensors)
        # A view that a Function returns may not be changed in place.
        return method(tensors[0], tensors[1], tensors[2], scoring).detach()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        wants = ctx.needs_input_grad[2:]
        inputs: list[Any] = [
            None if tensor is None else tensor.detach().requires_grad_(wanted)
            for tensor, wanted in zip(ctx.saved_tensors, wants, strict=True)
        ]
        q, k, v, mask, bias, sinks = inputs
        scale, cap, is_causal = ctx.settings
        with torch.enable_grad():
            out = by_torch(q, k, v, Scoring(scale, cap, mask, is_causal, bias, sinks))
        sources = [tensor for tensor, wanted in zip(inputs, wants, strict=True) if wanted]
        gradients = iter(torch.autograd.grad(out, sources, outputs))
        return None, None, *(next(gradients) if wanted else None for wanted in wants)


def with_gradient(method: Method, q: Tensor, k: Tensor, v: Tensor, scoring: Scoring) -> Tensor:
    """Calls `method`, whose result must be [batch, heads, tokens, size]."""
    tensors = q, k, v, scoring.mask, scoring.bias, scoring.sinks
    if not needs_gradient(*tensors):
        return method(q, k, v, scoring)
    out: Tensor = _WithGradient.apply(method, scoring, *tensors)
    return out
