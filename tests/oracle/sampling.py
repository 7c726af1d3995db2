"""Sampling and log-probabilities in NumPy, written from docs/sampling.md."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from .elementary import Floats, exp, f32, fma32, hex32, log64
from .seeded import mix


@dataclass(frozen=True)
class Settings:
    temperature: float
    top_k: int = 0
    top_p: float = 1
    seed: int = 0
    sample: int = 0


def narrowed(setting: float) -> np.float32:
    return f32(max(setting, 2**-149))


def odds_of(x: Floats, temperature: float) -> Floats:
    with np.errstate(over="ignore"):
        return exp((x - x.max()) / narrowed(temperature))


def weights_of(odds: Floats) -> list[int]:
    return [math.floor(value * 2**41) for value in odds.tolist()]


def kept_tokens(x: Floats, odds: Floats, settings: Settings) -> list[int]:
    kept = sorted(range(len(x)), key=lambda i: (-x[i], i))
    if settings.top_k > 0:
        kept = kept[: settings.top_k]
    top_p = float(narrowed(settings.top_p))
    if top_p < 1:
        share = max(math.floor(top_p * 2**32), 1)
        sums = list(itertools.accumulate(weights_of(odds[kept])))
        kept = kept[: 1 + sum(total * 2**32 < share * sums[-1] for total in sums)]
    return kept


def noise(settings: Settings, tokens: list[int], count: int) -> Floats:
    key = mix(mix(np.array([settings.seed], np.uint64)) + np.uint64(settings.sample))
    for position, token in enumerate(tokens):
        key = mix(key + np.uint64(position * 2**32 + token))
    r = mix(key + np.arange(count, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)) | np.uint64(1)

    fraction, exponent = np.frexp(r.astype(f32) / f32(2**64))
    is_low = fraction < hex32("0x1.6a09e6p-1")
    f, h = np.where(is_low, 2 * fraction, fraction), is_low - exponent
    d = np.where(h == 0, (~r + np.uint64(1)).astype(f32) / f32(2**64), 1 - f)
    z = d / (2 - d)
    s = np.full_like(z, f32(1) / f32(9))
    for divisor in (7, 5, 3, 1):
        s = fma32(s, z * z, f32(1) / f32(divisor))
    return fma32(h, hex32("0x1.62e43p-1"), (2 * z) * s)


def draw(x: Floats, tokens: list[int], settings: Settings) -> int:
    """The token that follows `tokens`, whose last one has the logits `x`."""
    odds = odds_of(x, settings.temperature)
    scores = odds / noise(settings, tokens, len(x))
    return max(kept_tokens(x, odds, settings), key=lambda i: (scores[i], -i))


def logprob(x: Floats, token: int) -> float:
    value = (float(x[token]) - float(x.max())) - log64(sum(weights_of(odds_of(x, 1))) / 2**41)
    return float(f32(max(value, float(np.finfo(f32).min)))) + 0.0
