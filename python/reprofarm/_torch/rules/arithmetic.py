"""Sums, products and quotients of elements, comparisons, casts, and ranges.

IEEE 754 fixes each of these, but devices differ in how they treat numbers and mixed types. Here
both operands are widened to FP32 (or stay FP64), and the result is rounded to its type.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import kernels
from ..key_layout import ORIGIN
from ..scope import NotCovered
from .registry import STOCK, operator

Operand = Tensor | float
_HALVES = (torch.bfloat16, torch.float16)


def narrow(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Processors differ in whether FP64 becomes a 16-bit type by way of FP32."""
    return (x.float() if x.dtype == torch.float64 and dtype in _HALVES else x).to(dtype)


def as_tensor(value: Operand, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A number, or a tensor on the host with no dimensions, joins the other operand's device."""
    if isinstance(value, Tensor) and (value.device == device or value.dim() > 0):
        return narrow(value, dtype)
    wide = torch.complex128 if dtype.is_complex else torch.float64
    number = narrow(torch.as_tensor(value, dtype=wide, device="cpu"), dtype).item()
    return torch.full((), number, dtype=dtype, device=device)


def device_of(*operands: Operand) -> torch.device:
    devices = [it.device for it in operands if isinstance(it, Tensor)] or [torch.device("cpu")]
    return next((device for device in devices if device.type != "cpu"), devices[0])


def float_result(a: Operand, b: Operand) -> torch.dtype:
    dtype = torch.result_type(a, b)
    return dtype if dtype.is_floating_point or dtype.is_complex else torch.get_default_dtype()


def _is_integral(a: Operand, b: Operand) -> bool:
    dtype = torch.result_type(a, b)
    return not (dtype.is_floating_point or dtype.is_complex)


def _are_alike(a: Operand, b: Operand) -> bool:
    """Whether torch's own operator rounds once, and in the same way everywhere."""
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        return False
    return a.dtype == b.dtype and a.device == b.device and kernels.is_supported(a.dtype)


def _combine(how: Callable[[Tensor, Tensor], Tensor], a: Operand, b: Operand) -> Tensor:
    dtype, device = float_result(a, b), device_of(a, b)
    if dtype != torch.float64:
        kernels.type_code(dtype)
    wide = torch.promote_types(dtype, torch.float32)
    return how(as_tensor(a, wide, device), as_tensor(b, wide, device)).to(dtype)


def _sum(a: Operand, b: Operand, alpha: float) -> Any:
    if _is_integral(a, b) or (abs(alpha) == 1 and _are_alike(a, b)):
        return STOCK
    return _combine(lambda x, y: x + (y if alpha == 1 else y * alpha), a, b)


@operator("add")
def _add(op: Any, a: Operand, b: Operand, alpha: float = 1) -> Any:
    return _sum(a, b, alpha)


@operator("sub")
def _sub(op: Any, a: Operand, b: Operand, alpha: float = 1) -> Any:
    return _sum(a, b, -alpha)


@operator("rsub")
def _rsub(op: Any, a: Operand, b: Operand, alpha: float = 1) -> Any:
    return _sum(b, a, -alpha)


@operator("mul")
def _mul(op: Any, a: Operand, b: Operand) -> Any:
    if torch.result_type(a, b) == torch.complex64:  # Some models rotate by complex numbers.
        x, y = (as_tensor(it, torch.complex64, device_of(a, b)).resolve_conj() for it in (a, b))
        return torch.complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)
    return STOCK if _is_integral(a, b) or _are_alike(a, b) else _combine(torch.mul, a, b)


@operator("div")
def _div(op: Any, a: Operand, b: Operand, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return STOCK if _are_alike(a, b) else _combine(torch.div, a, b)
    if _is_integral(a, b):
        return STOCK
    whole = torch.floor if rounding_mode == "floor" else torch.trunc
    return _combine(lambda x, y: whole(x.double() / y.double()).to(x.dtype), a, b)


@operator("floor_divide")
def _floor_divide(op: Any, a: Operand, b: Operand) -> Any:
    return _div(op, a, b, "floor")


@operator("reciprocal")
def _reciprocal(op: Any, x: Tensor) -> Tensor:
    return _combine(torch.div, 1.0, x)


@operator("addcmul", "addcdiv")
def _add_combined(op: Any, x: Tensor, a: Tensor, b: Tensor, value: float = 1) -> Any:
    if _is_integral(x, a) and _is_integral(x, b):
        return STOCK
    a32, b32 = kernels.widen(a), kernels.widen(b)
    term = a32 * b32 if op is torch.ops.aten.addcmul else a32 / b32
    dtype = torch.promote_types(torch.result_type(x, a), torch.result_type(x, b))
    return (kernels.widen(x) + term * value).to(dtype)


@operator("eq", "ne", "lt", "le", "gt", "ge")
def _compare(op: Any, a: Operand, b: Operand) -> Any:
    dtype, device = torch.result_type(a, b), device_of(a, b)
    if not dtype.is_floating_point:
        return STOCK
    return op(as_tensor(a, dtype, device), as_tensor(b, dtype, device))


@operator("abs")
def _abs(op: Any, x: Tensor) -> Any:
    if x.is_complex():
        raise NotCovered("it is covered only for real numbers")
    return STOCK


@operator("round")
def _round(op: Any, x: Tensor, decimals: int = 0) -> Any:
    if decimals != 0:
        raise NotCovered("only rounding to whole numbers is covered")
    return STOCK


def _before_cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    """What to cast in place of x, so that every device gives the same."""
    if not x.is_floating_point() or dtype == torch.bool or dtype.is_complex:
        return x
    if dtype.is_floating_point:
        if dtype.itemsize == 1 and dtype != x.dtype:
            raise NotCovered(f"rounding to {dtype} is not covered")
        return x.float() if x.dtype == torch.float64 and dtype in _HALVES else x
    # Out of range, a GPU saturates and x86 does not.
    limits = torch.iinfo(dtype)
    highest = limits.max if limits.bits < 64 else math.nextafter(float(limits.max), 0)
    return x.double().nan_to_num(0).clamp(limits.min, highest)


@operator("_to_copy")
def _to_copy(op: Any, x: Tensor, **options: Any) -> Tensor:
    copy: Tensor = op(_before_cast(x, options.get("dtype") or x.dtype), **options)
    if hasattr(x, ORIGIN):  # A mask is on its way to another GPU.
        setattr(copy, ORIGIN, getattr(x, ORIGIN))
    return copy


@operator("copy")
def _copy(op: Any, target: Tensor, source: Operand, non_blocking: bool = False) -> Any:
    if not isinstance(source, Tensor):
        return STOCK
    prepared = _before_cast(source, target.dtype)
    return STOCK if prepared is source else prepared.to(target).expand(target.shape)


def _steps(start: float, step: float, count: int, options: dict[str, Any]) -> Tensor:
    dtype = options.get("dtype") or torch.get_default_dtype()
    values = torch.arange(count, device=options.get("device") or "cpu").double() * step + start
    return _before_cast(values, dtype).to(dtype)


@operator("arange")
def _arange(op: Any, *bounds: float, **options: Any) -> Any:
    dtype = options.get("dtype")
    is_float = dtype.is_floating_point if dtype else any(isinstance(it, float) for it in bounds)
    if not is_float:
        return STOCK
    start, end, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    count = op(start, end, step, dtype=torch.float64, device="meta").numel()
    return _steps(start, step, count, options)


@operator("linspace")
def _linspace(op: Any, start: Operand, end: Operand, count: int, **options: Any) -> Tensor:
    step = (float(end) - float(start)) / max(count - 1, 1)
    values = _steps(float(start), step, count, options)
    if count > 1:
        values[-1:].fill_(float(end))
    return values


@operator("scatter")
def _scatter(op: Any, x: Tensor, *_: Any, reduce: str | None = None) -> Any:
    if reduce is not None and x.is_floating_point():
        raise NotCovered("a GPU combines the elements in no fixed order")
    return STOCK


@operator("index_put", "_index_put_impl", "_unsafe_index_put")
def _index_put(
    op: Any, x: Tensor, where: Any, values: Any, accumulate: bool = False, *_: Any
) -> Any:
    return _scatter(op, x, reduce="add" if accumulate else None)


@operator("index_add")
def _index_add(
    op: Any, x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1
) -> Any:
    """Each element takes its terms in the order of `index`, and is rounded after each."""
    if not x.is_floating_point():
        return STOCK
    out = x.clone()
    targets, order = index.long().flatten().sort(stable=True)
    turns = torch.arange(len(targets), device=x.device) - torch.searchsorted(targets, targets)
    for turn in range(int(turns.max()) + 1 if len(turns) else 0):
        now = turns == turn
        terms = kernels.widen(source.index_select(dim, order[now])) * alpha
        sums = kernels.widen(out.index_select(dim, targets[now])) + terms
        out.index_copy_(dim, targets[now], sums.to(x.dtype))
    return out


@operator("scatter_add")
def _scatter_add(op: Any, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Any:
    if not x.is_floating_point():
        return STOCK
    targets = torch.arange(x.numel(), device=x.device).view(x.shape).gather(dim, index)
    terms = source[tuple(slice(size) for size in index.shape)]
    return _index_add(op, x.flatten(), 0, targets, terms.flatten()).view(x.shape)
