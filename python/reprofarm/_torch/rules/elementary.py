"""Elementary functions and activations. Each works in FP32, and rounds once to its input's type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._library import Function
from ..kernels import apply, widen
from .arithmetic import Operand, as_tensor, device_of, float_result
from .registry import OPERATOR_RULES, STOCK, operator


def _as_float(x: Tensor) -> Tensor:
    return x.to(float_result(x, 1))


@operator(*(it.name.lower() for it in Function if it <= Function.SILU))
def _own_kernel(op: Any, x: Tensor) -> Tensor:
    return apply(Function[op.__name__.upper()], _as_float(x))


@operator("gelu")
def _gelu(op: Any, x: Tensor, approximate: str = "none") -> Tensor:
    return apply(Function.GELU_TANH if approximate == "tanh" else Function.GELU, x)


def _in_fp32(name: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Registers a formula that takes and gives FP32."""

    def register(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def rule(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            x = _as_float(x)
            return formula(widen(x), *args, **kwargs).to(x.dtype)

        OPERATOR_RULES[name] = rule
        return formula

    return register


def divide(x: Tensor, number: float) -> Tensor:
    return x / x.new_full((), number)


_SIMPLE_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: apply(Function.SQRT, x),
    -0.5: lambda x: apply(Function.RSQRT, x),
    -1: lambda x: x.new_ones(()) / x,
}


@operator("pow")
def power(op: Any, base: Operand, exponent: Operand) -> Any:
    dtype = torch.result_type(base, exponent)
    if not (dtype.is_floating_point or dtype.is_complex):
        return STOCK
    device, wide = device_of(base, exponent), torch.promote_types(dtype, torch.float32)
    x = widen(as_tensor(base, wide, device))
    if not isinstance(exponent, Tensor) and exponent in _SIMPLE_POWERS:
        return _SIMPLE_POWERS[exponent](x).to(dtype)
    x, y = torch.broadcast_tensors(x, as_tensor(exponent, wide, device))
    return apply(Function.POW, x, y).to(dtype)


@operator("polar")
def _polar(op: Any, size: Tensor, angle: Tensor) -> Tensor:
    size, angle = widen(size), widen(angle)
    return torch.complex(size * apply(Function.COS, angle), size * apply(Function.SIN, angle))


@_in_fp32("exp2")
def _exp2(x: Tensor) -> Tensor:
    return apply(Function.POW, torch.full_like(x, 2), x)


@_in_fp32("log10")
def _log10(x: Tensor) -> Tensor:
    return divide(apply(Function.LOG, x), float.fromhex("0x1.26bb1cp1"))


@_in_fp32("softplus")
def softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    scaled = x * beta
    smooth = divide(apply(Function.LOG1P, apply(Function.EXP, scaled)), beta)
    return torch.where(scaled > threshold, x, smooth)


@_in_fp32("mish")
def _mish(x: Tensor) -> Tensor:
    return x * apply(Function.TANH, softplus(x))


@_in_fp32("leaky_relu")
def _leaky_relu(x: Tensor, slope: float = 0.01) -> Tensor:
    return torch.where(x > 0, x, x * slope)


@_in_fp32("elu")
def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return torch.where(x > 0, x, apply(Function.EXPM1, x * input_scale) * alpha) * scale


@_in_fp32("hardsigmoid")
def _hardsigmoid(x: Tensor) -> Tensor:
    return divide((x + 3).clamp(0, 6) + 0.0, 6)


@_in_fp32("hardswish")
def _hardswish(x: Tensor) -> Tensor:
    return x * _hardsigmoid(x)


@_in_fp32("glu")
def _glu(x: Tensor, dim: int = -1) -> Tensor:
    value, gate = x.unflatten(dim, (2, -1)).unbind(dim % x.dim())
    return apply(Function.SIGMOID, gate) * value  # type: ignore[no-any-return]


def log_sigmoid(x: Tensor) -> Tensor:
    return -softplus(-x)


@operator("log_sigmoid_forward")
def _log_sigmoid(op: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    """The second result is what a CPU's backward pass expects."""
    wide = widen(x)
    return log_sigmoid(wide).to(x.dtype), apply(Function.EXP, -wide.abs()).to(x.dtype)
