"""The C library's operations on tensors. None records a gradient, and none may run under the guard.

All memory comes from torch's allocator, and all work goes to torch's current stream.
"""

from __future__ import annotations

import ctypes
import math
import os

import torch
from torch import Tensor

from .._library import Function, Heads, Map, Matmul, Rotation, RowOperation, Rows, check, library
from .scope import NotCovered, state

_TYPES = {torch.float32: 1, torch.bfloat16: 2, torch.float16: 3}
_PLAIN = (Tensor, torch.nn.Parameter)
_SHARED_SCRATCH_BYTES = 8 << 20
_devices: dict[object, int | None] = {}

# A child has none of its parent's threads, so it opens devices of its own.
os.register_at_fork(after_in_child=_devices.clear)


def is_supported(dtype: torch.dtype) -> bool:
    return dtype in _TYPES


def type_code(dtype: torch.dtype) -> int:
    if dtype not in _TYPES:
        raise NotCovered(f"it is covered for float32, bfloat16 and float16, and not for {dtype}")
    return _TYPES[dtype]


def _open(key: object, name: str, threads: int) -> int | None:
    handle = ctypes.c_void_p()
    check(library().ReprofarmOpenDevice(name.encode(), threads, handle))
    _devices[key] = handle.value
    return handle.value


def place(device: torch.device) -> tuple[int | None, int | None]:
    """The first two arguments of an operation: the library's device, and the current stream."""
    if device.type == "cuda" and torch.version.hip is None:
        handle = _devices.get(device.index) or _open(device.index, str(device), 0)
        return handle, torch._C._cuda_getCurrentRawStream(device.index)
    if device.type != "cpu":
        raise NotCovered(f"only CPUs and NVIDIA GPUs are covered, and not {device}")
    # An agent names its CPU back end here.
    name = os.environ.get("REPROFARM_DEVICE", "")
    key = name if name.startswith("cpu") else "cpu", torch.get_num_threads()
    return _devices.get(key) or _open(key, *key), None


def scratch(like: Tensor, size: int, handle: int | None, stream: int | None) -> Tensor:
    """At least `size` bytes on the device of `like`, for one operation on that stream.

    The small operations of a model's call share theirs, which saves the host an allocation each.
    """
    scope = state.scope
    if size > _SHARED_SCRATCH_BYTES or scope is None or scope.call is None:
        return like.new_empty(size, dtype=torch.uint8)
    shared = scope.call.scratch.get((handle, stream))
    if shared is None:
        shared = like.new_empty(_SHARED_SCRATCH_BYTES, dtype=torch.uint8)
        scope.call.scratch[handle, stream] = shared
    return shared


def is_plain(tensor: Tensor) -> bool:
    """Whether the tensor's elements are in its own memory, as those of a DTensor are not."""
    return type(tensor) in _PLAIN or type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__


def address(tensor: Tensor, device: torch.device) -> int:
    if not is_plain(tensor):
        raise NotCovered(f"tensors of the class {type(tensor).__name__} are not covered")
    if tensor.device != device:
        raise RuntimeError(f"expected all tensors on {device}, but one is on {tensor.device}")
    return tensor.data_ptr()


def apply(function: Function, x: Tensor, second: Tensor | None = None) -> Tensor:
    """The function of each element. `second` has the shape and the type of x."""
    out = torch.empty_like(x)
    if x.stride() != out.stride():
        x = torch.empty_like(out).copy_(x)
    if second is not None:
        second = torch.empty_like(out).copy_(second)
    device = x.device
    other = None if second is None else second.data_ptr()
    job = Map(function, type_code(x.dtype), x.numel(), address(x, device), other, out.data_ptr())
    check(library().ReprofarmApplyMap(*place(device), job))
    return out


def apply_to_rows(
    operation: RowOperation, x: Tensor, gains: Tensor | None = None, epsilon: float = 0
) -> Tensor:
    """Works along the last dimension, which a sum or a mean removes.

    `gains` is contiguous, and a norm's result has its type.
    """
    x = x.contiguous()
    shape, device = x.shape, x.device
    dtype = x.dtype if gains is None else gains.dtype
    out = x.new_empty(shape[:-1] if operation <= RowOperation.MEAN else shape, dtype=dtype)
    job = Rows(
        operation,
        type_code(x.dtype),
        type_code(dtype),
        math.prod(shape[:-1]),
        shape[-1],
        address(x, device),
        out.data_ptr(),
        None if gains is None else address(gains, device),
        epsilon,
    )
    check(library().ReprofarmApplyRows(*place(device), job))
    return out


def heads_of(x: Tensor, device: torch.device) -> Heads:
    """x is [batch, heads, tokens, size], and its last stride is 1."""
    return Heads(address(x, device), *x.stride()[:3])


def rotate(x: Tensor, cos: Heads, sin: Heads) -> Tensor:
    """RoPE, for an x as `heads_of` takes it."""
    (batch, heads, tokens, size), device = x.shape, x.device
    out = x.new_empty_strided(x.shape, (tokens * heads * size, size, heads * size, 1))
    sizes = batch, tokens, heads, size
    job = Rotation(type_code(x.dtype), *sizes, heads_of(x, device), cos, sin, out.data_ptr())
    check(library().ReprofarmRotate(*place(device), job))
    return out


def widen(x: Tensor) -> Tensor:
    """x as FP32, from a type that loses nothing by it."""
    type_code(x.dtype)
    return x.float()


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """[..., M, K] times [..., K, N], with broadcasting. The result is FP32."""
    (m, k), (other_k, n) = a.shape[-2:], b.shape[-2:]
    if k != other_k:
        raise RuntimeError(f"the shapes {[*a.shape]} and {[*b.shape]} cannot be multiplied")
    a, b = widen(a), widen(b)
    batch = a.shape[:-2]
    if batch != b.shape[:-2]:
        batch = torch.broadcast_tensors(a[..., :0, :0], b[..., :0, :0])[0].shape[:-2]
    a, b = a.expand(*batch, m, k).contiguous(), b.expand(*batch, k, n).contiguous()
    out = a.new_empty((*batch, m, n))
    job = Matmul(math.prod(batch), m, n, k, *(address(it, a.device) for it in (a, b, out)))
    check(library().ReprofarmMultiply(*place(a.device), job))
    return out
