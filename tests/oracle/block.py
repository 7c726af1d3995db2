"""The product and the attention of `block` version 1, written from docs/block.md alone.

Its exact sums are in 64-bit integers, so it does not rely on the bound that the kernels need.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .elementary import Floats, f32, fma32, hex32, larger, pairwise
from .operations import seen_keys, softcap

Integers: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

BLOCK, KEY_BLOCK, LANES = 256, 128, 8
NORM, LARGEST_VALUE, WEIGHTS_SUM = f32(4080), f32(1024), f32(16300)
TINY = f32(2.0**-100)
LOG2_E = hex32("0x1.715476p0")
NAN = np.uint32(0x7FC00000).view(f32)


def blocks(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]


def whole(v: Floats, factor: Floats) -> Integers:
    exact = v.astype(np.float64) * factor.astype(np.float64)  # 48 bits at most
    return np.asarray(np.rint(exact).astype(np.float16), np.int64)


def zero_unless_finite(vectors: Floats) -> tuple[Floats, Flags]:
    finite = np.asarray(np.isfinite(vectors).all(-1, keepdims=True))
    return np.where(finite, vectors, f32(0)), finite


def largest_magnitude(vectors: Floats) -> Floats:
    largest: Floats = np.abs(vectors).max(-1, keepdims=True, initial=TINY)
    return largest


def by_norm(vectors: Floats, block_size: int = BLOCK) -> tuple[Integers, Floats]:
    """Rounds each vector along the last axis, which has length 1 in the scales."""
    v, finite = zero_unless_finite(vectors)
    _, above = np.frexp(largest_magnitude(v))
    e = (above - 1) - 10
    u = np.ceil(np.abs(v) * np.ldexp(f32(1), -e)).astype(np.int64)
    squares = np.ones(e.shape, np.int64)
    for block in blocks(v.shape[-1], block_size):
        squares = np.maximum(squares, np.square(u[..., block]).sum(-1, keepdims=True))
    norm = np.sqrt(squares.astype(f32))
    integers = whole(v, (NORM / norm) * np.ldexp(f32(1), -e))
    return integers, np.where(finite, (norm / NORM) * np.ldexp(f32(1), e), NAN)


@np.errstate(all="ignore")
def product(x: Floats, w: Floats, bias: Floats | None = None) -> Floats:
    w_integers, w_scales = by_norm(w)
    total: Floats = np.zeros((len(x), len(w)), f32)
    for block in blocks(x.shape[1], BLOCK):
        x_integers, x_scales = by_norm(x[:, block])
        total = fma32(x_integers @ w_integers[:, block].T, x_scales, total)
    y = fma32(total, w_scales.T, 0)
    y = y if bias is None else y + bias
    return np.where(np.isnan(y), NAN, y)


def by_largest(values: Floats) -> tuple[Integers, Floats]:
    v, finite = zero_unless_finite(values)
    a = largest_magnitude(v)
    return whole(v, LARGEST_VALUE / a), np.where(finite, a * f32(2.0**-10), NAN)


def power(n: Floats) -> Floats:
    in_range = n >= -126
    return np.where(in_range, np.ldexp(f32(1), np.where(in_range, n, 0).astype(np.int32)), f32(0))


def exp2(t: Floats) -> Floats:
    t = larger(np.full_like(t, -100), t)
    n = np.rint(t)
    s = np.full_like(t, hex32("0x1.c3f76p-5"))
    for coefficient in ("0x1.f0de1cp-3", "0x1.62f31ap-1", "0x1.fff692p-1"):
        s = fma32(s, t - n, hex32(coefficient))
    return s * power(n)


def lanes(terms: Floats) -> Floats:
    """Sums the last axis. It starts with a key block, and may end before that block does."""
    sums = np.zeros((*terms.shape[:-1], LANES), f32)
    for group in blocks(terms.shape[-1], LANES):
        sums[..., : terms[..., group].shape[-1]] += terms[..., group]
    return pairwise(sums)


def scores(q: Floats, keys: Floats, scale: np.float32, cap: float | None) -> Floats:
    """[token, position], as exponents of 2."""
    (q_integers, q_scales), (key_integers, key_scales) = (
        by_norm(vectors, q.shape[1]) for vectors in (q, keys)
    )
    scaled: Floats = (q_integers @ key_integers.T).astype(f32) * key_scales.T
    if cap is None:
        return scaled * (q_scales * (scale * LOG2_E))
    return softcap(scaled * (q_scales * scale), cap) * LOG2_E


def attend_head(
    q: Floats,
    keys: Floats,
    values: Floats,
    seen: Flags,
    scale: np.float32,
    cap: float | None,
    sink: np.float32 | None,
) -> Floats:
    """`seen` is [token, position]: whether the query sees that key."""
    all_scores = scores(q, keys, scale, cap)
    value_integers, value_scales = by_largest(values)
    value_scales[~np.isfinite(keys).all(1)] = NAN

    top: Floats = np.full((len(q), 1), -np.inf, f32)
    weight, total = np.zeros_like(top), np.zeros_like(q)
    if sink is not None:
        top[:] = np.ceil(sink * LOG2_E)
        weight = exp2((sink * LOG2_E) - top)
    spoiled = np.zeros(top.shape, bool)
    for block in blocks(len(keys), KEY_BLOCK):
        rows = seen[:, block].any(axis=1)
        s, sees = all_scores[rows, block], seen[rows, block]
        # fmax passes over a NaN, as `larger` does.
        largest = np.fmax.reduce(s, axis=1, keepdims=True, initial=-np.inf, where=sees)
        block_top = np.ceil(largest)
        e = np.where(sees, exp2(s - block_top), f32(0))
        p = np.where(sees, e * value_scales[block].T, f32(0))
        spoiled[rows] |= ~np.isfinite(block_top) | np.isnan(lanes(p))
        size = larger(np.full_like(block_top, TINY), lanes(p))
        sums = whole(p, WEIGHTS_SUM / size) @ value_integers[block]
        p_scale = size * (f32(1) / WEIGHTS_SUM)

        new_top = larger(top[rows], block_top)
        a, b = power(top[rows] - new_top), power(block_top - new_top)
        top[rows] = new_top
        weight[rows] = fma32(lanes(e), b, weight[rows] * a)
        total[rows] = fma32(sums, p_scale * b, total[rows] * a)
    out = fma32(total, f32(1) / weight, 0)
    return np.where(spoiled | np.isnan(out), NAN, out)


@np.errstate(all="ignore")
def attention(
    q: Floats,
    keys: Floats,
    values: Floats,
    positions: range,
    scale: np.float32,
    window: int | None,
    cap: float | None,
    sinks: Floats | None = None,
) -> Floats:
    """`q` is [token, H, D]. `keys` and `values` are [position, G, D], from position 0."""
    seen = seen_keys(positions, len(keys), window)
    group = q.shape[1] // keys.shape[1]
    heads = [
        attend_head(q[:, h], keys[:, h // group], values[:, h // group], seen, scale, cap, sink)
        for h, sink in enumerate([None] * q.shape[1] if sinks is None else sinks)
    ]
    return np.stack(heads, axis=1)
