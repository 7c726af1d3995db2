"""The conventions and the elementary functions of docs/numerics.md."""

import math
from fractions import Fraction
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
f32 = np.float32

LN2 = float.fromhex("0x1.62e42fefa39efp-1")
P = float.fromhex("0x1.921fb54442d18p0")
Q = float.fromhex("0x1.1a62633145c07p-54")


def hex32(text: str) -> np.float32:
    return f32(float.fromhex(text))


def root(value: float) -> np.float32:
    result: np.float32 = np.sqrt(f32(value))
    return result


def inverse_root(value: float) -> np.float32:
    return f32(1) / root(value)


def sum_rounded_to_odd(a: Doubles, b: Doubles) -> Doubles:
    """Truncated, with its last bit set if inexact. A sum that is not finite stays as it is."""
    total = a + b
    shifted = total - a
    error = (a - (total - shifted)) + (b - shifted)
    inexact = np.abs(error) > 0
    overshot = inexact & (np.signbit(error) != np.signbit(total))
    odd: NDArray[np.int64] = (total.view(np.int64) - overshot) | inexact
    return odd.view(np.float64)


def fma32(a: ArrayLike, b: ArrayLike, c: ArrayLike) -> Floats:
    exact = np.asarray(a, np.float64) * np.asarray(b, np.float64)  # 48 bits at most
    addend = np.asarray(c, np.float64)
    total: Doubles = exact + addend
    # Rounding to nearest twice goes wrong only if the first rounding lands on a binary32 tie. Every
    # tie ends in 28 zero bits, so those sums are rounded to odd instead, which invents no tie.
    ties = np.flatnonzero(total.view(np.int64) & (2**28 - 1) == 0)
    if len(ties):
        exact, addend = np.broadcast_arrays(exact, addend)
        total.flat[ties] = sum_rounded_to_odd(exact.flat[ties], addend.flat[ties])
    return total.astype(f32)


def fma64(a: float, b: float, c: float) -> float:
    """For finite operands. A fraction has no -0, so an exact zero takes the unfused sum's sign."""
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    return float(exact) if exact else a * b + c


def larger(a: Floats, b: Floats) -> Floats:
    return np.where(b > a, b, a)


def pairwise(v: Floats) -> Floats:
    """Reduces the last axis to length 1."""
    while v.shape[-1] > 1:
        v = v[..., 0::2] + v[..., 1::2]
    return v


def exp(x: Floats) -> Floats:
    x = np.clip(x, f32(-104), f32(89))
    n = fma32(x, hex32("0x1.715476p0"), hex32("0x1.8p23")) - hex32("0x1.8p23")
    r = fma32(n, hex32("-0x1.7f7d1cp-20"), fma32(n, hex32("-0x1.62e4p-1"), x))
    s = np.full_like(x, f32(1) / f32(5040))
    for divisor in (720, 120, 24, 6, 2, 1, 1):
        s = fma32(s, r, f32(1) / f32(divisor))
    whole = np.nan_to_num(n).astype(np.int32)
    h = whole // 2
    result: Floats = (s * np.ldexp(f32(1), h)) * np.ldexp(f32(1), whole - h)
    return result


def tanh(x: Floats) -> Floats:
    a = np.abs(x)
    q = a * a
    s = np.full_like(x, f32(62) / f32(2835))
    for numerator, denominator in ((-17, 315), (2, 15), (-1, 3)):
        s = fma32(s, q, f32(numerator) / f32(denominator))
    e = exp(f32(-2) * a)
    t = np.where(a < f32(0.25), fma32(s * q, a, a), (f32(1) - e) / (f32(1) + e))
    result: Floats = np.copysign(t, x)
    return result


def nearest(v: float) -> float:
    return (v + float.fromhex("0x1.8p52")) - float.fromhex("0x1.8p52")


def log64(x: float) -> float:
    half, above = math.frexp(x)
    f, e = 2 * half, above - 1
    z = (f - 1) / (f + 1)
    s = 0.0
    for j in range(35, 0, -2):
        s = fma64(s, z * z, 1 / j)
    return fma64(e, LN2, (2 * z) * s)


def log(x: np.float32) -> np.float32:
    return f32(log64(float(x)))


def power(base: np.float32, exponent: np.float32) -> np.float32:
    t = float(exponent) * log64(float(base))
    n = nearest(t / LN2)
    r = fma64(-n, LN2, t)
    s = 1.0
    for j in range(14, 0, -1):
        s = fma64(s, r / j, 1)
    return f32(math.ldexp(s, int(n)))


@cache
def cos_sin(a: float) -> tuple[np.float32, np.float32]:
    n = nearest(a / P)
    r = fma64(-n, Q, fma64(-n, P, a))
    c = s = 1.0
    for j in range(16, 0, -2):
        c = fma64(c, -(r * r) / ((j - 1) * j), 1)
        s = fma64(s, -(r * r) / (j * (j + 1)), 1)
    s = s * r
    cos, sin = ((c, s), (-s, c), (-c, -s), (s, -c))[int(n) % 4]
    return f32(cos), f32(sin)
