"""The convolution and the recurrence of a gated delta layer."""

import numpy as np

from .elementary import Floats, f32, fma32, inverse_root, pairwise
from .operations import rmsnorm, silu

LANES, RUN = 8, 4


def dot(state: Floats, f: Floats) -> Floats:
    """`state` is [H, K, V], `f` is [H, K] and the result is [H, V]."""
    lanes = np.zeros((len(state), state.shape[2], LANES), f32)
    for d in range(state.shape[1]):
        lane = d // RUN % LANES
        lanes[..., lane] = fma32(state[:, d], f[:, d, None], lanes[..., lane])
    return pairwise(lanes)[..., 0]


class DeltaState:
    """What one layer keeps of one sequence."""

    def __init__(self, taps: Floats, heads: int, key_size: int, value_size: int) -> None:
        self.taps = taps.reshape(len(taps), -1).T
        self.earlier: Floats = np.zeros_like(self.taps[1:])
        self.state: Floats = np.zeros((heads, key_size, value_size), f32)

    def convolve(self, m: Floats) -> Floats:
        rows = np.concatenate([self.earlier, m])
        self.earlier = rows[len(m) :]
        total = np.zeros_like(m)
        for t, tap in enumerate(self.taps):
            total = fma32(rows[t : t + len(m)], tap, total)
        return silu(total)

    def for_each_value_head(self, columns: Floats) -> Floats:
        """Normalises the heads of q or of k, and gives [token, H, K]."""
        heads, size, _ = self.state.shape
        unit = columns.reshape(len(columns), -1, size)
        unit = rmsnorm(unit, np.full(size, inverse_root(size)), float(f32(1e-6) / f32(size)))
        return np.repeat(unit, heads // unit.shape[1], axis=1)

    def advance(self, m: Floats, strengths: Floats, decays: Floats) -> Floats:
        """Takes in the rows of `in_proj_qkv`, and gives `o` as [token, H, V], before its norm."""
        heads, key_size, value_size = self.state.shape
        queries_and_keys, values = np.split(self.convolve(m), [-heads * value_size], axis=1)
        queries, keys = map(self.for_each_value_head, np.split(queries_and_keys, 2, axis=1))
        outputs = []
        for q, k, v, strength, decay in zip(queries, keys, values, strengths, decays, strict=True):
            state = self.state * decay[:, None, None]
            change = (v.reshape(heads, -1) - dot(state, k)) * strength[:, None]
            self.state = fma32(k[:, :, None], change[:, None], state)
            outputs.append(dot(self.state, q) * inverse_root(key_size))
        return np.stack(outputs)
