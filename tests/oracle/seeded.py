"""Generated inputs: the generator, and the weights of a seeded model."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .config import read_config
from .decoders import Weights
from .defaults import Json
from .elementary import Floats, f32
from .tensors import tensors

Words: TypeAlias = NDArray[np.uint64]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
FRACTION_MASKS = {"f32": 0x7FFFFF, "f16": 0x7FE000, "bf16": 0x7F0000}


def mix(z: Words) -> Words:
    z = z + GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def generated(
    shape: tuple[int, ...], kind: str, seed: int, stream: int, exponent: int, pattern: str = "plain"
) -> Floats:
    key = mix(mix(np.array([seed % 2**64], np.uint64)) + np.uint64(stream))
    index = np.arange(math.prod(shape), dtype=np.uint64)
    odd = index & np.uint64(pattern in ("twins", "opposites"))
    r = mix(np.asarray(key + (index - odd) * GOLDEN, np.uint64))
    negative: Words = r >> np.uint64(63)
    fraction = r
    powers = exponent - 1 - ((r >> 61) & 3).astype(np.int32)
    if pattern == "wide":
        binades = 16 if kind == "f16" else 64
        powers = exponent + binades // 2 - 3 - ((r >> 32) % binades).astype(np.int32)
    elif pattern == "dense":
        fraction = r | (r >> np.uint64(23)) | (r >> np.uint64(38))
    elif pattern == "twins":
        fraction = r ^ (odd * ((r >> np.uint64(23)) & np.uint64(0xFF)))
    elif pattern == "opposites":
        negative = negative ^ odd
    part = (fraction & FRACTION_MASKS[kind]) / 2**23
    if pattern == "subnormal":
        magnitude = np.ldexp(((r >> 61) & 1) + part, -126)
    else:
        magnitude = np.ldexp(1 + part, powers)
    values: Floats = np.where(negative, -magnitude, magnitude).astype(f32)
    return values.reshape(shape)


def seeded_weights(config: Json, seed: int) -> Weights:
    """As a checkpoint would store them, so a GPT-2 layer's matrices are transposed to [K,N]."""
    weights: Weights = {}
    for number, (name, shape) in enumerate(tensors(read_config(config))):
        if len(shape) == 2:
            exponent = 2 - shape[1].bit_length() // 2
        else:
            exponent = -2 if name.endswith(".bias") else 1
        values = generated(shape, "bf16", seed, number, exponent)
        if name in weights:
            values = np.concatenate([weights[name], values])
        weights[name] = values.T if name.startswith("transformer.h.") else values
    return weights
