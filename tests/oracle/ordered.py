"""`ordered` version 1 in NumPy, written from docs/numerics.md alone.

It shares no code with the kernels, so equal digests show that the page is complete. Loops follow
the page's order, and arrays span only outputs that do not depend on each other.
"""

import hashlib
import math
import struct
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float32]
Words: TypeAlias = NDArray[np.uint64]
Weights: TypeAlias = dict[str, Floats]
f32 = np.float32

SEGMENT, LANES, BLOCK = 128, 256, 64
LN2 = float.fromhex("0x1.62e42fefa39efp-1")
P = float.fromhex("0x1.921fb54442d18p0")
Q = float.fromhex("0x1.1a62633145c07p-54")
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
FRACTION_MASKS = {"f32": 0x7FFFFF, "f16": 0x7FE000, "bf16": 0x7F0000}


@dataclass(frozen=True)
class Config:
    layers: int
    hidden: int
    feed_forward: int
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int
    epsilon: float = 1e-5
    theta: float = 10000.0
    tied: bool = False
    scaling: Literal["none", "linear", "llama3"] = "none"
    factor: float = 1.0
    low: float = 1.0
    high: float = 4.0
    original_context: int = 8192


TINY = Config(
    layers=2, hidden=144, feed_forward=328, heads=6, key_heads=2, head_size=24, vocabulary=509
)


# Conventions


def hex32(text: str) -> np.float32:
    return f32(float.fromhex(text))


def fma32(a: ArrayLike, b: ArrayLike, c: ArrayLike) -> Floats:
    exact = np.asarray(a, np.float64) * np.asarray(b, np.float64)  # 48 bits at most
    addend = np.asarray(c, np.float64)
    total = exact + addend
    shifted = total - exact
    error = (exact - (total - shifted)) + (addend - shifted)
    # Rounding to nearest twice can invent a tie, so the binary64 sum is rounded to odd: truncated,
    # with its last bit set if inexact. A sum that is not finite has a NaN error and stays as it is.
    inexact = np.abs(error) > 0
    overshot = inexact & (np.signbit(error) != np.signbit(total))
    odd: NDArray[np.int64] = (total.view(np.int64) - overshot) | inexact
    return odd.view(np.float64).astype(f32)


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


# The product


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


# Elementary functions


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


def nearest(v: float) -> float:
    return (v + float.fromhex("0x1.8p52")) - float.fromhex("0x1.8p52")


def log(x: float) -> float:
    half, above = math.frexp(x)
    f, e = 2 * half, above - 1
    z = (f - 1) / (f + 1)
    s = 0.0
    for j in range(35, 0, -2):
        s = fma64(s, z * z, 1 / j)
    return fma64(e, LN2, (2 * z) * s)


def power(base: np.float32, exponent: np.float32) -> np.float32:
    t = float(exponent) * log(float(base))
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


# The operations of a decoder


def rmsnorm(x: Floats, gain: Floats, epsilon: float) -> Floats:
    lanes = np.zeros((len(x), LANES), f32)
    for start in range(0, x.shape[1], LANES):
        chunk = x[:, start : start + LANES]
        lanes[:, : chunk.shape[1]] = fma32(chunk, chunk, lanes[:, : chunk.shape[1]])
    mean: Floats = pairwise(lanes) / f32(x.shape[1])
    inverse: Floats = f32(1) / np.sqrt(mean + f32(epsilon))
    return (x * inverse) * gain


@cache
def frequency(config: Config, i: int) -> np.float32:
    factor, low, high = f32(config.factor), f32(config.low), f32(config.high)
    context = f32(config.original_context)
    f = f32(1) / power(f32(config.theta), f32(2 * i) / f32(config.head_size))
    if config.scaling == "linear":
        return f / factor
    if config.scaling == "llama3":
        wavelength = hex32("0x1.921fb6p2") / f
        if wavelength > context / low:
            return f / factor
        if wavelength >= context / high:
            b = ((context / wavelength) - low) / (high - low)
            return (((f32(1) - b) * f) / factor) + (b * f)
    return f


def rope(config: Config, heads: Floats, positions: range) -> Floats:
    """`heads` is [token, head, D]."""
    frequencies = [frequency(config, i) for i in range(config.head_size // 2)]
    table = np.array([[cos_sin(float(f32(p) * f)) for f in frequencies] for p in positions], f32)
    cos, sin = table[:, None, :, 0], table[:, None, :, 1]
    u, v = np.split(heads, 2, axis=-1)
    return np.concatenate([fma32(u, cos, -(v * sin)), fma32(v, cos, u * sin)], axis=-1)


def attend_block(q: Floats, keys: Floats, values: Floats, seen: NDArray[np.bool_]) -> list[Floats]:
    """One block's maximum, weight and sum. `seen` is [token, 1, j]: whether j <= p."""
    dot: Floats = np.zeros((*q.shape[:2], len(keys)), f32)
    for d in range(q.shape[2]):
        dot = fma32(q[..., d, None], keys[..., d].T, dot)
    score = dot * (f32(1) / np.sqrt(f32(q.shape[2])))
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


def attention(q: Floats, keys: Floats, values: Floats, positions: range) -> Floats:
    """`q` is [token, H, D]. `keys` and `values` are [position, G, D], from position 0."""
    keys, values = (np.repeat(t, q.shape[1] // t.shape[1], axis=1) for t in (keys, values))
    seen = np.arange(len(keys)) <= np.array(positions)[:, None, None]
    top: Floats = np.full((*q.shape[:2], 1), -np.inf, f32)
    weight, total = np.zeros_like(top), np.zeros_like(q)
    for start in range(0, len(keys), BLOCK):
        block, rows = slice(start, start + BLOCK), seen[:, 0, start]
        block_max, block_weight, block_sum = attend_block(
            q[rows], keys[block], values[block], seen[rows, :, block]
        )
        new_max = larger(top[rows], block_max)
        a, b = exp(top[rows] - new_max), exp(block_max - new_max)
        top[rows] = new_max
        weight[rows] = fma32(block_weight, b, weight[rows] * a)
        total[rows] = fma32(block_sum, b, total[rows] * a)
    return total / weight


def swiglu(gate: Floats, up: Floats) -> Floats:
    return (gate / (f32(1) + exp(-gate))) * up


def argmax(logits: Floats) -> int:
    if not np.isfinite(logits).all():
        raise ValueError("the logits hold an infinity or a NaN")
    return int(np.argmax(logits))


# The decoder


class Decoder:
    """One sequence, with its keys and values so far."""

    def __init__(self, config: Config, weights: Weights) -> None:
        self.config, self.weights = config, weights
        empty: Floats = np.zeros((0, config.key_heads, config.head_size), f32)
        self.keys, self.values = [empty] * config.layers, [empty] * config.layers

    def project(self, x: Floats, name: str) -> Floats:
        return product(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def normalize(self, x: Floats, name: str) -> Floats:
        return rmsnorm(x, self.weights[f"{name}.weight"], self.config.epsilon)

    def layer(self, x: Floats, index: int) -> Floats:
        name, past = f"model.layers.{index}", len(self.keys[index])
        positions, heads = range(past, past + len(x)), (len(x), -1, self.config.head_size)
        n = self.normalize(x, f"{name}.input_layernorm")
        q, k, v = (self.project(n, f"{name}.self_attn.{t}_proj").reshape(heads) for t in "qkv")
        q, k = rope(self.config, q, positions), rope(self.config, k, positions)
        self.keys[index] = np.concatenate([self.keys[index], k])
        self.values[index] = np.concatenate([self.values[index], v])
        out = attention(q, self.keys[index], self.values[index], positions)
        x = x + self.project(out.reshape(len(x), -1), f"{name}.self_attn.o_proj")
        n = self.normalize(x, f"{name}.post_attention_layernorm")
        gate, up = (self.project(n, f"{name}.mlp.{t}_proj") for t in ("gate", "up"))
        return x + self.project(swiglu(gate, up), f"{name}.mlp.down_proj")

    @np.errstate(all="ignore")
    def step(self, tokens: list[int]) -> Floats:
        """Appends the tokens and gives the last one's logits."""
        x = self.weights["model.embed_tokens.weight"][tokens]
        for index in range(self.config.layers):
            x = self.layer(x, index)
        head = "model.embed_tokens" if self.config.tied else "lm_head"
        return self.project(self.normalize(x[-1:], "model.norm"), head).ravel()


def generate(
    config: Config, weights: Weights, prompt: list[int], new_tokens: int
) -> tuple[list[int], str]:
    """The new tokens and the sequence's digest."""
    decoder, digest = Decoder(config, weights), hashlib.sha256()
    tokens: list[int] = []
    for _ in range(new_tokens):
        logits = decoder.step(tokens[-1:] or prompt)
        tokens.append(argmax(logits))
        digest.update(struct.pack("<IQ", tokens[-1], fingerprint(logits)))
    return tokens, digest.hexdigest()


# Fingerprints and digests


def mix(z: Words) -> Words:
    z = z + GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def fingerprint(row: Floats) -> int:
    return int(mix((np.arange(len(row), dtype=np.uint64) << 32) + row.view(np.uint32)).sum())


def product_digest(y: Floats) -> str:
    return hashlib.sha256(y.astype("<f4").tobytes()).hexdigest()


# Generated inputs


def generated(shape: tuple[int, ...], kind: str, seed: int, stream: int, exponent: int) -> Floats:
    key = mix(mix(np.array([seed % 2**64], np.uint64)) + np.uint64(stream))
    r = mix(key + np.arange(math.prod(shape), dtype=np.uint64) * GOLDEN)
    powers = exponent - 1 - ((r >> 61) & 3).astype(np.int32)
    magnitude = np.ldexp(1 + (r & FRACTION_MASKS[kind]) / 2**23, powers)
    values: Floats = np.where(r >> 63, -magnitude, magnitude).astype(f32)
    return values.reshape(shape)


def gemm_case_digest(m: int, n: int, k: int, weights: str, seed: int) -> str:
    x = generated((m, k), "f32", seed, stream=0, exponent=1)
    w = generated((n, k), weights, seed, stream=1, exponent=-4)
    return product_digest(product(x, w))


def tensor_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    """A model's tensors, in the order that numbers them."""
    hidden, wide = config.hidden, config.feed_forward
    queries, keys = config.heads * config.head_size, config.key_heads * config.head_size
    layer: dict[str, tuple[int, ...]] = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (queries, hidden),
        "self_attn.k_proj": (keys, hidden),
        "self_attn.v_proj": (keys, hidden),
        "self_attn.o_proj": (hidden, queries),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (wide, hidden),
        "mlp.up_proj": (wide, hidden),
        "mlp.down_proj": (hidden, wide),
    }
    shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens": (config.vocabulary, hidden)}
    for index in range(config.layers):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    shapes["model.norm"] = (hidden,)
    if not config.tied:
        shapes["lm_head"] = (config.vocabulary, hidden)
    return shapes


def seeded_weights(config: Config, seed: int) -> Weights:
    weights: Weights = {}
    for number, (name, shape) in enumerate(tensor_shapes(config).items()):
        exponent = 1 if len(shape) == 1 else 2 - shape[1].bit_length() // 2
        weights[f"{name}.weight"] = generated(shape, "bf16", seed, number, exponent)
    return weights
