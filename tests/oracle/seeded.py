"""Generated inputs: the generator, and the tensors of a seeded model."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .config import Config, Json, read_config
from .decoders import Weights
from .elementary import Floats, f32

Words: TypeAlias = NDArray[np.uint64]
# A model's tensors by name and shape, in the order that numbers them.
Tensors: TypeAlias = Iterator[tuple[str, tuple[int, ...]]]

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


def module(name: str, *shape: int, bias: bool = False) -> Tensors:
    yield f"{name}.weight", shape
    if bias:
        yield f"{name}.bias", shape[:1]


def gpt2_tensors(config: Config) -> Tensors:
    hidden, wide = config.hidden, config.feed_forward
    yield from module("transformer.wte", config.settings["vocab_size"], hidden)
    yield from module("transformer.wpe", config.settings["n_positions"], hidden)
    for index in range(config.layers):
        name = f"transformer.h.{index}"
        yield from module(f"{name}.ln_1", hidden, bias=True)
        yield from module(f"{name}.attn.c_attn", 3 * hidden, hidden, bias=True)
        yield from module(f"{name}.attn.c_proj", hidden, hidden, bias=True)
        yield from module(f"{name}.ln_2", hidden, bias=True)
        yield from module(f"{name}.mlp.c_fc", wide, hidden, bias=True)
        yield from module(f"{name}.mlp.c_proj", hidden, wide, bias=True)
    yield from module("transformer.ln_f", hidden, bias=True)


def llama_tensors(config: Config) -> Tensors:
    """For every family but GPT-2. Of their seeded shapes, only Qwen2's have biases."""
    hidden, wide, family = config.hidden, config.feed_forward, config.family
    queries, keys = config.heads * config.head_size, config.key_heads * config.head_size
    yield from module("model.embed_tokens", config.settings["vocab_size"], hidden)
    for index in range(config.layers):
        name = f"model.layers.{index}"
        yield from module(f"{name}.input_layernorm", hidden)
        for which, rows in (("q", queries), ("k", keys), ("v", keys)):
            yield from module(
                f"{name}.self_attn.{which}_proj", rows, hidden, bias=family == "qwen2"
            )
        if family == "qwen3":
            yield from module(f"{name}.self_attn.q_norm", config.head_size)
            yield from module(f"{name}.self_attn.k_norm", config.head_size)
        yield from module(f"{name}.self_attn.o_proj", hidden, queries)
        yield from module(f"{name}.post_attention_layernorm", hidden)
        if family == "gemma2":
            yield from module(f"{name}.pre_feedforward_layernorm", hidden)
        yield from module(f"{name}.mlp.gate_proj", wide, hidden)
        yield from module(f"{name}.mlp.up_proj", wide, hidden)
        yield from module(f"{name}.mlp.down_proj", hidden, wide)
        if family == "gemma2":
            yield from module(f"{name}.post_feedforward_layernorm", hidden)
    yield from module("model.norm", hidden)


def tensors(config: Config) -> Tensors:
    yield from gpt2_tensors(config) if config.family == "gpt2" else llama_tensors(config)
    if not config.settings["tie_word_embeddings"]:
        yield from module("lm_head", config.settings["vocab_size"], config.hidden)


def seeded_weights(config: Json, seed: int) -> Weights:
    """As a checkpoint would store them, so a GPT-2 layer's matrices are transposed to [K,N]."""
    weights: Weights = {}
    for number, (name, shape) in enumerate(tensors(read_config(config))):
        if len(shape) == 2:
            exponent = 2 - shape[1].bit_length() // 2
        else:
            exponent = -2 if name.endswith(".bias") else 1
        values = generated(shape, "bf16", seed, number, exponent)
        weights[name] = values.T if name.startswith("transformer.h.") else values
    return weights
