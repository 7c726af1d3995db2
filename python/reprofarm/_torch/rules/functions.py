"""The rules for torch's Python functions. guard.py says why these are not left to the operators."""

from __future__ import annotations

import math
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..._library import Function
from .. import attention, kernels
from ..linear import linear
from ..scope import NotCovered, Scope, Unguarded, needs_gradient, state
from .registry import STOCK, function

UNSEEN = "it computes outside torch's operators, where reprofarm cannot see it"
DROPOUT = "its dropout draws other random numbers on each kind of device; call eval()"


def name_of(func: Any) -> str:
    return torch.overrides.resolve_name(func) or str(func)


@function(
    *(Tensor.view, Tensor.reshape, Tensor.transpose, Tensor.permute, Tensor.flatten, Tensor.expand),
    *(Tensor.unsqueeze, Tensor.squeeze, Tensor.chunk, Tensor.split, Tensor.contiguous),
    *(Tensor.__getitem__, Tensor.neg, Tensor.float, torch.cat, torch.stack, torch.chunk),
)
def _exact(scope: Scope, func: Any, /, *args: Any, **kwargs: Any) -> Any:
    return func(*args, **kwargs)


@function(Tensor.add, Tensor.sub, Tensor.mul)
def _of_two_tensors(scope: Scope, func: Any, /, a: Tensor, *others: Any, **kwargs: Any) -> Any:
    if kwargs or len(others) != 1 or not isinstance(others[0], Tensor):
        return STOCK
    dtype, other = a.dtype, others[0].dtype
    if dtype == other:
        return func(a, *others) if kernels.is_supported(dtype) else STOCK
    # A tensor with no dimensions would not keep its type.
    is_widened = dtype == torch.float32 and kernels.is_supported(other) and a.dim() > 0
    return func(a, *others) if is_widened else STOCK


@function(functional.silu)
def _silu(scope: Scope, func: Any, /, input: Tensor, inplace: bool = False) -> Any:
    return STOCK if inplace or needs_gradient(input) else kernels.apply(Function.SILU, input)


@function(functional.linear)
def _linear(
    scope: Scope, func: Any, /, input: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Any:
    if weight.dim() != 2 or weight.numel() == 0:
        return STOCK
    return linear(scope, input, weight, bias)


@function(functional.scaled_dot_product_attention)
def _attention(
    scope: Scope,
    func: Any,
    /,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if dropout_p:
        raise NotCovered(DROPOUT)
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    scoring = attention.Scoring(scale, mask=attn_mask, is_causal=is_causal)
    return attention.with_gradient(attention.by_products, query, key, value, scoring)


@function(torch.multinomial, Tensor.multinomial)
def _multinomial(scope: Scope, func: Any, /, *args: Any, **kwargs: Any) -> Any:
    return STOCK if scope.sampler is None else scope.sampler.draw(*args, **kwargs)


@function(Tensor.data_ptr, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__)
def _hand_over_memory(scope: Scope, func: Any, /, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """This is how Triton, CuPy and NumPy get at a tensor."""
    if x.is_floating_point():
        raise NotCovered(f"whatever takes this tensor's memory, {UNSEEN}")
    return func(x, *args, **kwargs)


@function(Tensor.backward, torch.autograd.backward)
def _backward(scope: Scope, func: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The backward pass is torch's own. A module that it runs again opens a scope of its own."""
    state.scope = None
    try:
        return func(*args, **kwargs)
    finally:
        state.scope = scope


@function(torch.autograd.grad)
def _gradient(scope: Scope, func: Any, /, *args: Any, **kwargs: Any) -> Any:
    raise NotCovered("the backward pass is not reproducible, so no output may depend on it")


@function(Tensor.__repr__, Tensor.__format__, Tensor.tolist)
def _show(scope: Scope, func: Any, /, *args: Any, **kwargs: Any) -> Any:
    return func(*args, **kwargs)


def _rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    wide = input.to(torch.promote_types(input.dtype, torch.float32))
    squares = (wide * wide).mean(tuple(range(-len(normalized_shape), 0)), keepdim=True)
    out = wide * (squares + (torch.finfo(wide.dtype).eps if eps is None else eps)).rsqrt()
    return (out if weight is None else out * weight).to(input.dtype)


def _batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if training or running_mean is None or running_var is None:
        assert state.scope is not None
        state.scope.refuse("batch_norm", "in training it depends on the batch; call eval()")
        with Unguarded():
            return functional.batch_norm(
                input, running_mean, running_var, weight, bias, training, momentum, eps
            )
    dtype, shape = torch.promote_types(input.dtype, torch.float32), (-1, *[1] * (input.dim() - 2))
    factor = (running_var.to(dtype) + eps).rsqrt()
    factor = factor if weight is None else factor * weight
    out = (input.to(dtype) - running_mean.view(shape)) * factor.view(shape)
    return (out if bias is None else out + bias.view(shape)).to(input.dtype)


def _opened(whole: Any) -> Callable[..., Any]:
    """A function of torch that does not offer itself to the router, which then sees its parts."""
    names = whole.__globals__ | {"has_torch_function": lambda _: False}
    return types.FunctionType(whole.__code__, names, argdefs=whole.__defaults__)


# These run in place of a function, with the router and the guard both on.
REWRITES: dict[Any, Callable[..., Any]] = {
    functional.batch_norm: _batch_norm,
    functional.multi_head_attention_forward: _opened(functional.multi_head_attention_forward),
    functional.rms_norm: _rms_norm,
    torch.rms_norm: _rms_norm,
}
