"""Rotary position embeddings. `settings` has the keys of a config's `rope_parameters`."""

import numpy as np

from .defaults import Json
from .elementary import Floats, cos_sin, f32, fma32, hex32, log, power, root

TURN = hex32("0x1.921fb6p2")


def llama3(settings: Json, f: np.float32) -> np.float32:
    low, high = f32(settings["low_freq_factor"]), f32(settings["high_freq_factor"])
    factor, context = f32(settings["factor"]), f32(settings["original_max_position_embeddings"])
    wavelength = TURN / f
    if wavelength > context / low:
        return f / factor
    if wavelength >= context / high:
        b = ((context / wavelength) - low) / (high - low)
        return (((f32(1) - b) * f) / factor) + (b * f)
    return f


def yarn(settings: Json, f: np.float32, i: int, size: int) -> np.float32:
    factor, context = f32(settings["factor"]), f32(settings["original_max_position_embeddings"])
    theta = f32(settings["rope_theta"])

    def pair(turns: float) -> np.float32:
        return (f32(size) * log(context / (f32(turns) * TURN))) / (f32(2) * log(theta))

    first, last = pair(settings.get("beta_fast", 32)), pair(settings.get("beta_slow", 1))
    if settings.get("truncate", True):
        first, last = np.floor(first), np.ceil(last)
    first, last = max(first, f32(0)), min(last, f32(size - 1))
    width = f32(2**-10) if first == last else last - first
    b = min(max((f32(i) - first) / width, f32(0)), f32(1))
    return ((f / factor) * b) + (f * (f32(1) - b))


def frequency(settings: Json, i: int, size: int, length: int) -> np.float32:
    period = power(f32(settings["rope_theta"]), f32(2 * i) / f32(size))
    f = f32(1) / period
    match settings["rope_type"]:
        case "default" | "dynamic":
            return f
        case "longrope":
            is_long = length > settings["original_max_position_embeddings"]
            return f32(1) / (
                f32(settings["long_factor" if is_long else "short_factor"][i]) * period
            )
        case "proportional":
            turns = i < int(size * settings["partial_rotary_factor"] / 2)
            return f / f32(settings.get("factor", 1)) if turns else f32(0)
        case "linear":
            return f / f32(settings["factor"])
        case "llama3":
            return llama3(settings, f)
        case "yarn":
            return yarn(settings, f, i, size)
        case other:
            raise ValueError(f"unknown RoPE type {other}")


def longrope_amplitude(settings: Json) -> np.float32:
    context = f32(settings["original_max_position_embeddings"])
    factor = f32(settings.get("factor") or f32(settings["max_position_embeddings"]) / context)
    return root(float(f32(1) + (log(factor) / log(context)))) if factor > 1 else f32(1)


def amplitude(settings: Json) -> np.float32:
    def m(w: float) -> np.float32:
        return ((f32(0.1) * f32(w)) * log(f32(settings["factor"]))) + f32(1)

    if settings["rope_type"] not in ("yarn", "longrope"):
        return f32(1)
    if settings.get("attention_factor") is not None:
        return f32(settings["attention_factor"])
    if settings["rope_type"] == "longrope":
        return longrope_amplitude(settings)
    if settings.get("mscale") and settings.get("mscale_all_dim"):
        return m(settings["mscale"]) / m(settings["mscale_all_dim"])
    return m(1)


class Rope:
    def __init__(self, settings: Json, size: int, length: int, pairs_neighbours: bool) -> None:
        """`length` is that of the sequence's prompt."""
        if settings["rope_type"] != "proportional":
            size = int(size * settings["partial_rotary_factor"])
        self.frequencies = [frequency(settings, i, size, length) for i in range(size // 2)]
        self.firsts = slice(0, size, 2) if pairs_neighbours else slice(size // 2)
        self.seconds = slice(1, size, 2) if pairs_neighbours else slice(size // 2, size)
        self.amplitude = amplitude(settings)

    def apply(self, heads: Floats, positions: range) -> Floats:
        """`heads` is [token, head, D]."""
        units = [[cos_sin(float(f32(p) * f)) for f in self.frequencies] for p in positions]
        table = np.array(units, f32) * self.amplitude
        c, s = table[:, None, :, 0], table[:, None, :, 1]
        u, v, out = heads[..., self.firsts], heads[..., self.seconds], heads.copy()
        out[..., self.firsts], out[..., self.seconds] = fma32(u, c, -(v * s)), fma32(v, c, u * s)
        return out
