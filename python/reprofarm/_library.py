"""Loads the C library. The names here mirror those of its header, capi/reprofarm.h."""

import ctypes
import enum
import functools
import os
from ctypes import c_char_p, c_double, c_float, c_int, c_int32, c_int64, c_uint64, c_void_p
from pathlib import Path

from ._errors import Error

INTERFACE_VERSION = 1
OK = 1
_EXCEPTIONS: dict[int, type[Exception]] = {2: ValueError, 4: MemoryError, 5: FloatingPointError}

ARITHMETICS = {"ordered": 1, "block": 2}
Function = enum.IntEnum(
    "Function",
    "EXP EXPM1 LOG LOG1P LOG2 SQRT RSQRT SIN COS TANH ERF SIGMOID SILU GELU GELU_TANH POW",
)
RowOperation = enum.IntEnum(
    "RowOperation",
    "SUM MEAN RUNNING_SUM SOFTMAX LOG_SOFTMAX RMS_NORM RMS_NORM_ROUND_FIRST RMS_NORM_ONE_PLUS",
)


def _all(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Weights(ctypes.Structure):
    _fields_ = (*_all(c_int, "arithmetic type"), *_all(c_int64, "count n k"), ("packed", c_void_p))


class Linear(ctypes.Structure):
    _fields_ = (
        ("out_type", c_int),
        ("rows", c_int64),
        *_all(c_void_p, "x bias out experts"),
        ("choices", c_int64),
    )


class Heads(ctypes.Structure):
    _fields_ = (("data", c_void_p), *_all(c_int64, "batch_stride head_stride token_stride"))


class Attention(ctypes.Structure):
    _fields_ = (
        *_all(c_int, "arithmetic type"),
        *_all(c_int64, "batch query_tokens key_tokens query_heads key_heads head_size"),
        *_all(Heads, "queries keys values"),
        ("slots", c_int64),
        *_all(c_void_p, "key_of_slot places"),
        *_all(c_int64, "positions window"),
        *_all(c_float, "scale cap"),
        *_all(c_void_p, "sinks out"),
    )


class Matmul(ctypes.Structure):
    _fields_ = (*_all(c_int64, "batch m n k"), *_all(c_void_p, "a b out"))


class Map(ctypes.Structure):
    _fields_ = (*_all(c_int, "function type"), ("count", c_int64), *_all(c_void_p, "x second out"))


class Rows(ctypes.Structure):
    _fields_ = (
        *_all(c_int, "operation x_type type"),
        *_all(c_int64, "rows columns"),
        *_all(c_void_p, "x out gains"),
        ("epsilon", c_float),
    )


class Rotation(ctypes.Structure):
    _fields_ = (
        ("type", c_int),
        *_all(c_int64, "batch tokens heads head_size"),
        *_all(Heads, "x cos sin"),
        ("out", c_void_p),
    )


class EngineOptions(ctypes.Structure):
    _fields_ = (
        *_all(c_char_p, "model device arithmetic"),
        ("seed", c_uint64),
        *_all(c_int64, "threads memory_limit"),
        ("stop", ctypes.POINTER(c_int32)),
    )


class Sequences(ctypes.Structure):
    _fields_ = (
        ("count", c_int64),
        ("lengths", ctypes.POINTER(c_int64)),
        ("tokens", ctypes.POINTER(c_int32)),
        *_all(c_int64, "batch prefill_chunk"),
    )


class Generation(ctypes.Structure):
    _fields_ = (
        ("new_tokens", c_int64),
        *_all(c_int32, "ignores_eos uses_cache"),
        ("temperature", c_double),
        ("top_k", c_int64),
        ("top_p", c_double),
        ("sampling_seed", c_uint64),
        *_all(ctypes.POINTER(c_int64), "sample_numbers lengths"),
        ("tokens", ctypes.POINTER(c_int32)),
        ("logprobs", ctypes.POINTER(c_float)),
        ("digests", ctypes.POINTER(ctypes.c_uint8)),
    )


_to = ctypes.POINTER
_ARGUMENTS: dict[str, list[type]] = {
    "OpenDevice": [c_char_p, c_int, _to(c_void_p)],
    "CloseDevice": [c_void_p],
    "PackedBytes": [c_void_p, _to(Weights), _to(c_int64)],
    "Pack": [c_void_p, c_void_p, _to(Weights), c_void_p],
    "Export": [c_void_p, c_void_p, _to(Weights), c_void_p, c_void_p],
    "Import": [c_void_p, c_void_p, _to(Weights), c_void_p, c_void_p],
    "LinearScratchBytes": [c_void_p, _to(Weights), _to(Linear), _to(c_int64)],
    "ApplyLinear": [c_void_p, c_void_p, _to(Weights), _to(Linear), c_void_p],
    "AttentionScratchBytes": [c_void_p, _to(Attention), _to(c_int64)],
    "Attend": [c_void_p, c_void_p, _to(Attention), c_void_p],
    "Multiply": [c_void_p, c_void_p, _to(Matmul)],
    "ApplyMap": [c_void_p, c_void_p, _to(Map)],
    "ApplyRows": [c_void_p, c_void_p, _to(Rows)],
    "Rotate": [c_void_p, c_void_p, _to(Rotation)],
    "OpenEngine": [_to(EngineOptions), _to(c_void_p)],
    "CloseEngine": [c_void_p],
    "Encode": [c_void_p, c_char_p, c_int64, _to(_to(c_int32)), _to(c_int64)],
    "Decode": [c_void_p, _to(c_int32), c_int64, _to(c_void_p), _to(c_int64)],
    "Generate": [c_void_p, _to(Sequences), _to(Generation)],
    "Score": [c_void_p, _to(Sequences), _to(c_float)],
}


@functools.cache
def library() -> ctypes.CDLL:
    """The library inside the package, or the one that REPROFARM_LIBRARY names."""
    path = os.environ.get("REPROFARM_LIBRARY") or _installed_library()
    try:
        loaded = ctypes.CDLL(str(path))
    except OSError as error:
        raise Error(f"cannot load reprofarm's C library; install it with pip: {error}") from error
    if loaded.ReprofarmInterfaceVersion() != INTERFACE_VERSION:
        raise Error(f"{path} belongs to another version of the package; install it again")
    loaded.ReprofarmLastError.restype = c_char_p
    for name, arguments in _ARGUMENTS.items():
        getattr(loaded, "Reprofarm" + name).argtypes = arguments
    return loaded


def _installed_library() -> Path:
    """An editable install has the sources in one of the package's folders, and this in another."""
    import reprofarm

    paths = [Path(folder, "libreprofarm.so") for folder in reprofarm.__path__]
    return next((path for path in paths if path.exists()), paths[0])


def check(status: int) -> None:
    """Raises the calling thread's last error, unless `status` says that there was none."""
    if status != OK:
        message = library().ReprofarmLastError().decode(errors="replace")
        raise _EXCEPTIONS.get(status, Error)(message)
