"""`ordered` version 1 in NumPy, written from docs/numerics.md and docs/decoder.md alone.

It shares no code with the kernels, so equal digests show that the pages are complete. Loops follow
their order, and arrays span only outputs that do not depend on each other.

This module gives the digests. The arithmetic is in the modules that it imports.
"""

import hashlib
import struct
from collections.abc import Collection

import numpy as np

from .config import read_config
from .decoders import DECODERS, Attention, Product, Weights
from .defaults import Json
from .elementary import Floats
from .operations import argmax, attention, product
from .seeded import mix

__all__ = ["fingerprint", "generate", "product", "product_digest"]


def fingerprint(row: Floats) -> int:
    return int(mix((np.arange(len(row), dtype=np.uint64) << 32) + row.view(np.uint32)).sum())


def product_digest(y: Floats) -> str:
    return hashlib.sha256(y.astype("<f4").tobytes()).hexdigest()


def generate(
    config: Json,
    weights: Weights,
    prompt: list[int],
    new_tokens: int,
    stop_tokens: Collection[int] = (),
    linear: Product = product,
    attend: Attention = attention,
) -> tuple[list[int], str]:
    """The new tokens and the sequence's digest. `config` is the content of a config.json."""
    read = read_config(config)
    decoder = DECODERS[read.family](read, weights, linear, attend)
    digest = hashlib.sha256()
    tokens: list[int] = []
    for _ in range(new_tokens):
        logits = decoder.step(tokens[-1:] or prompt)
        tokens.append(argmax(logits))
        digest.update(struct.pack("<IQ", tokens[-1], fingerprint(logits)))
        if tokens[-1] in stop_tokens:
            break
    return tokens, digest.hexdigest()
