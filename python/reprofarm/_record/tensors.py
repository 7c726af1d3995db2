"""Finds the tensors in any value, and fingerprints them alike on every device."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import types
from collections import deque
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from .._errors import Error

# A fingerprint takes so many words at a time.
CHUNK = 1 << 20
# These are code and not data, so they are not searched.
NOT_DATA = (type, types.ModuleType, types.FunctionType, types.MethodType, torch.nn.Module)


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hides our own operators from autograd, a patched model's guard and the operator log."""
    with torch.no_grad(), torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


def _parts_of(value: object, name: str, opens_objects: bool) -> list[tuple[str, object]]:
    if isinstance(value, Mapping):
        return [(f"{name}[{key}]", item) for key, item in value.items()]
    if isinstance(value, tuple | list | deque):
        return [(f"{name}[{key}]", item) for key, item in enumerate(value)]
    if isinstance(value, NOT_DATA) or not (opens_objects or dataclasses.is_dataclass(value)):
        return []
    if isinstance(value, Iterator | set | frozenset):
        if isinstance(value, Iterator) or any(isinstance(it, Tensor) for it in value):
            raise Error(f"record cannot read {name}, a {type(value).__name__}; return a list")
        return []
    slots = [it for kind in type(value).__mro__ for it in getattr(kind, "__slots__", ())]
    keys = {*getattr(value, "__dict__", ()), *slots} - {"__dict__", "__weakref__"}
    return [(f"{name}.{key}", getattr(value, key, None)) for key in sorted(keys)]


def tensors_in(
    value: object, name: str, opens_objects: bool, around: tuple[int, ...] = ()
) -> Iterator[tuple[str, Tensor]]:
    """Each tensor or array with its path, as dense tensors.

    It searches containers and dataclasses, and with `opens_objects` any object's attributes.
    `around` has the ids of the values that hold this one.
    """
    if isinstance(value, Tensor):
        yield from _dense_parts(value, name)
    elif hasattr(value, "__array_interface__"):
        yield name, torch.tensor(value)
    elif id(value) not in around:
        for path, part in _parts_of(value, name, opens_objects):
            yield from tensors_in(part, path, opens_objects, (*around, id(value)))


def _dense_parts(tensor: Tensor, name: str) -> Iterator[tuple[str, Tensor]]:
    if packed := getattr(tensor, "packed", None):  # The weights of a patched model.
        values, scales = packed.export()
        # A device may keep a rounded zero with either sign.
        yield name, values + 0
        if packed.arithmetic == "block":
            yield f"{name} scales", scales
    elif tensor.is_meta:
        return
    elif tensor.is_nested:
        yield from ((f"{name}[{i}]", part) for i, part in enumerate(tensor.unbind()))
    elif tensor.layout != torch.strided:
        sparse = tensor.to_sparse_coo().coalesce()
        yield f"{name} indices", sparse.indices()
        yield name, sparse.values()
    elif tensor.is_quantized:
        yield name, tensor.dequantize()
    elif hasattr(tensor, "__tensor_flatten__"):  # A subclass that wraps other tensors.
        for key in tensor.__tensor_flatten__()[0]:
            yield from tensors_in(getattr(tensor, key), f"{name}.{key}", opens_objects=False)
    else:
        yield name, torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def copy_to_host(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)


@functools.cache
def _factors(device: torch.device) -> Tensor:
    random = bytearray(hashlib.shake_128(b"reprofarm").digest(8 * CHUNK))
    return (torch.frombuffer(random, dtype=torch.int64) | 1).to(device)


def fingerprint(tensor: Tensor) -> Tensor:
    """The sum of the tensor's words times odd random factors, modulo 2^64, on its own device.

    Integer sums need no order, and the host does not wait for this one.
    """
    word = {1: torch.uint8, 2: torch.int16}.get(tensor.element_size(), torch.int32)
    words = tensor.detach().resolve_neg().contiguous().reshape(-1)
    words = words.as_strided(words.shape, (1,)).view(word)
    factors = _factors(tensor.device)
    total = (words[:CHUNK] * factors[: len(words)]).sum()
    for chunk in words.split(CHUNK)[1:]:
        total = total * factors[0] + (chunk * factors[: len(chunk)]).sum()
    return total


def digest_of(*parts: object) -> int:
    """A signed 64-bit digest of the parts' texts."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "little", signed=True)


def digest_of_tensor(tensor: Tensor) -> int:
    """It covers the type and the shape too, and waits for the device."""
    return digest_of(tensor.dtype, *tensor.shape, int(fingerprint(tensor)))
