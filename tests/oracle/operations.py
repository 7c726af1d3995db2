"""The product, and the operations of a decoder other than RoPE."""

import numpy as np
from numpy.typing import NDArray

from .elementary import Floats, exp, f32, fma32, hex32, larger, log64, pairwise, tanh

SEGMENT, LANES, BLOCK = 128, 256, 64


@np.errstate(all="ignore")
def product(x: Floats, w: Floats, bias: Floats | None = None) -> Floats:
    columns = list(zip(x.T, w.T, strict=True))
    total: Floats = np.zeros((len(x), len(w)), f32)
    for start in range(0, len(columns), SEGMENT):
        part = np.zeros_like(total)
        for x_k, w_k in columns[start : start + SEGMENT]:
            part = fma32(x_k[:, None], w_k, part)
        total = total + part
    y = total if bias is None else total + bias
    # Only a product's outputs reach a digest, so no other operation needs to settle its NaNs.
    return np.where(np.isnan(y), np.uint32(0x7FC00000).view(f32), y)


def rmsnorm(x: Floats, gain: Floats, epsilon: float) -> Floats:
    """Normalises along the last axis."""
    lanes = np.zeros((*x.shape[:-1], LANES), f32)
    for start in range(0, x.shape[-1], LANES):
        chunk = x[..., start : start + LANES]
        lanes[..., : chunk.shape[-1]] = fma32(chunk, chunk, lanes[..., : chunk.shape[-1]])
    mean: Floats = pairwise(lanes) / f32(x.shape[-1])
    inverse: Floats = f32(1) / np.sqrt(mean + f32(epsilon))
    return (x * inverse) * gain


def layernorm(x: Floats, gain: Floats, bias: Floats, epsilon: float) -> Floats:
    lanes = np.zeros((len(x), LANES), f32)
    for start in range(0, x.shape[1], LANES):
        chunk = x[:, start : start + LANES]
        lanes[:, : chunk.shape[1]] += chunk
    mean: Floats = pairwise(lanes) / f32(x.shape[1])
    return rmsnorm(x - mean, gain, epsilon) + bias


def attend_block(
    q: Floats,
    keys: Floats,
    values: Floats,
    seen: NDArray[np.bool_],
    scale: np.float32,
    cap: float | None,
) -> list[Floats]:
    """One block's maximum, weight and sum. `seen` is [token, 1, j]: whether the query sees j."""
    dot: Floats = np.zeros((*q.shape[:2], len(keys)), f32)
    for d in range(q.shape[2]):
        dot = fma32(q[..., d, None], keys[..., d].T, dot)
    score = softcap(dot * scale, cap)
    block_max: Floats = np.full((*q.shape[:2], 1), -np.inf, f32)
    for j in range(len(keys)):
        block_max = np.where(seen[..., j, None], larger(block_max, score[..., j, None]), block_max)
    e = np.zeros((*q.shape[:2], BLOCK), f32)
    e[..., : len(keys)] = np.where(seen, exp(score - block_max), f32(0))
    block_sum = np.zeros_like(q)
    for j, value in enumerate(values):
        block_sum = np.where(
            seen[..., j, None], fma32(e[..., j, None], value, block_sum), block_sum
        )
    return [block_max, pairwise(e), block_sum]


def seen_keys(positions: range, keys: int, window: int | None) -> NDArray[np.bool_]:
    """Whether the query at each position sees each key."""
    age: NDArray[np.int64] = np.array(positions)[:, None] - np.arange(keys)
    return age >= 0 if window is None else (age >= 0) & (age < window)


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
    keys, values = (np.repeat(t, q.shape[1] // t.shape[1], axis=1) for t in (keys, values))
    seen = seen_keys(positions, len(keys), window)[:, None]
    top: Floats = np.full((*q.shape[:2], 1), -np.inf, f32)
    weight, total = np.zeros_like(top), np.zeros_like(q)
    if sinks is not None:
        top[:], weight[:] = sinks[:, None], 1
    for start in range(0, len(keys), BLOCK):
        block = slice(start, start + BLOCK)
        rows = seen[:, 0, block].any(axis=1)
        block_max, block_weight, block_sum = attend_block(
            q[rows], keys[block], values[block], seen[rows, :, block], scale, cap
        )
        new_max = larger(top[rows], block_max)
        a, b = exp(top[rows] - new_max), exp(block_max - new_max)
        top[rows] = new_max
        weight[rows] = fma32(block_weight, b, weight[rows] * a)
        total[rows] = fma32(block_sum, b, total[rows] * a)
    return total / weight


def silu(x: Floats) -> Floats:
    return x / (f32(1) + exp(-x))


def gelu(x: Floats) -> Floats:
    slope = fma32(x * x, hex32("0x1.2444f2p-4"), hex32("0x1.988454p0"))
    return x / (f32(1) + exp(-(x * slope)))


def sigmoid(x: Floats) -> Floats:
    return f32(1) / (f32(1) + exp(-x))


def softplus(x: Floats) -> Floats:
    logs = [log64(1 + float(e)) for e in exp(np.minimum(x, f32(20))).flat]
    return np.where(x > 20, x, np.array(logs, f32).reshape(x.shape))


def softcap(x: Floats, cap: float | None) -> Floats:
    return x if cap is None else tanh(x / f32(cap)) * f32(cap)


def argmax(logits: Floats) -> int:
    if not np.isfinite(logits).all():
        raise ValueError("the logits hold an infinity or a NaN")
    return int(np.argmax(logits))
