"""The products of linear layers and of experts, with their gradients."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .scope import Scope, needs_gradient
from .weights import Packed, PackedWeight


def _packed(scope: Scope, weight: Tensor, is_transposed: bool) -> Packed:
    """Plain weights are packed again for each call, since nothing tells of every update to them.

    A write through `.data`, for one, leaves no trace. Only `generate` keeps them between its steps.
    """
    if isinstance(weight, PackedWeight):
        if weight.is_transposed != is_transposed:
            weight.refuse("A product with its transpose")
        return weight.packed
    arithmetic = scope.site.arithmetic
    values = weight.detach().mT if is_transposed else weight
    if scope.packed is None or not isinstance(weight, torch.nn.Parameter):
        return Packed.of(values, arithmetic)
    key = id(weight), is_transposed, arithmetic
    version = weight.data_ptr(), 0 if weight.is_inference() else weight._version
    if key not in scope.packed or scope.packed[key][0] != version:
        # The entry holds the weight, so that no other can get its id.
        scope.packed[key] = version, Packed.of(values, arithmetic), weight
    packed: Packed = scope.packed[key][1]
    return packed


class _Product(torch.autograd.Function):
    """The backward pass uses the original weights, and torch's own products."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        experts: Tensor | None,
        packed: Packed,
        is_transposed: bool,
        out_type: torch.dtype,
    ) -> Tensor:
        ctx.save_for_backward(x, weight, bias, experts)
        ctx.is_transposed = is_transposed
        return packed.multiply(x, bias, experts, out_type)

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias, experts = ctx.saved_tensors
        if isinstance(weight, PackedWeight):
            weight.refuse("The backward pass")
        w = weight.mT if ctx.is_transposed else weight
        rows, dy = x.reshape(-1, x.shape[-1]), outputs[0].reshape(-1, w.shape[-2]).to(w.dtype)
        wants_x, wants_w, wants_bias = ctx.needs_input_grad[:3]
        if experts is None:
            dx = dy @ w if wants_x else None
            dw = dy.T @ rows if wants_w else None
            dbias = dy.sum(0).sum_to_size(bias.shape) if wants_bias else None
        else:
            dx = torch.zeros_like(rows)
            dw = torch.zeros_like(w) if wants_w else None
            dbias = torch.zeros_like(bias) if wants_bias else None
            for expert in experts.unique().tolist():
                (chosen,) = (experts.flatten() == expert).nonzero(as_tuple=True)
                tokens, own = chosen // experts.shape[-1], dy[chosen]
                dx.index_add_(0, tokens, own @ w[expert])
                if dw is not None:
                    dw[expert] = own.T @ rows[tokens]
                if dbias is not None:
                    dbias[expert] = own.sum(0)
        if dw is not None and ctx.is_transposed:
            dw = dw.mT
        return None if dx is None else dx.reshape(x.shape), dw, dbias, None, None, None, None


def linear(
    scope: Scope,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    experts: Tensor | None = None,
    is_transposed: bool = False,
) -> Tensor:
    """x wᵀ + bias, or x w + bias if `is_transposed`. It must not run under the guard."""
    packed = _packed(scope, weight, is_transposed)
    out_type = torch.float32 if scope.site.makes_logits else packed.dtype
    if needs_gradient(x, weight, bias):
        out: Tensor = _Product.apply(x, weight, bias, experts, packed, is_transposed, out_type)
        return out
    return packed.multiply(x, bias, experts, out_type)
