"""The product of `integer` version 1, written from docs/numerics.md alone.

It works in exact fractions and integers, and shares no trick with the kernels.
"""

import math
from fractions import Fraction

import numpy as np
import numpy.typing as npt

from .elementary import Floats, f32

NAN = np.uint32(0x7FC00000).view(f32)


def least_exponent(value: Fraction, limit: int) -> int:
    """The least e with value <= limit * 2^e."""
    exponent = (
        value.numerator.bit_length() - value.denominator.bit_length() - limit.bit_length() - 2
    )
    while value > limit * Fraction(2) ** exponent:
        exponent += 1
    return exponent


def round_rows(rows: Floats, bits: int) -> tuple[npt.NDArray[np.int64], list[int]]:
    """The integers and the exponents. A row that is not finite counts as zeros."""
    finite = np.where(np.isfinite(rows).all(1, keepdims=True), rows, 0).astype(np.float64)
    limit = 127 * 2 ** (bits - 8)
    exponents = [least_exponent(Fraction(a), limit) for a in np.abs(finite).max(1, initial=0)]
    scaled = np.ldexp(finite, -np.array(exponents, np.int32).reshape(-1, 1))
    return np.rint(scaled).astype(np.int64), exponents


def round_once(total: int, exponent: int) -> np.float32:
    """total * 2^exponent, to the nearest binary32."""
    unit = max(abs(total).bit_length() + exponent - 24, -149)
    units = round(abs(total) * Fraction(2) ** (exponent - unit))
    return f32(math.copysign(math.ldexp(units, unit), total))


@np.errstate(all="ignore")
def product(x: Floats, w: Floats, bias: Floats | None = None) -> Floats:
    (x_integers, x_exponents), (w_integers, w_exponents) = round_rows(x, 24), round_rows(w, 16)
    y: Floats = np.zeros((len(x), len(w)), f32)
    for (m, n), total in np.ndenumerate(x_integers @ w_integers.T):
        y[m, n] = round_once(int(total), x_exponents[m] + w_exponents[n])
    y[~np.isfinite(x).all(1)] = NAN
    y[:, ~np.isfinite(w).all(1)] = NAN
    y = y if bias is None else y + bias
    return np.where(np.isnan(y), NAN, y)
