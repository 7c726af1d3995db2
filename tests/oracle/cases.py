"""The digests of the cases that are one operation on generated inputs."""

from functools import cache

import numpy as np

from .decoders import Attention, Product
from .elementary import Floats, inverse_root
from .operations import attention, gelu, layernorm, product, rmsnorm, silu, softcap
from .ordered import product_digest
from .seeded import generated

# Those of x and of w, for each kind of values.
PATTERNS = {
    "plain": ("plain", "plain"),
    "wide": ("wide", "wide"),
    "subnormal": ("subnormal", "plain"),
    "cancelling": ("twins", "opposites"),
    "dense": ("dense", "dense"),
}


def gemm_digest(
    m: int, n: int, k: int, weights: str = "bf16", values: str = "plain", linear: Product = product
) -> str:
    x = generated((m, k), "f32", 0, 0, 1, PATTERNS[values][0])
    w = generated((n, k), weights, 0, 1, -4, PATTERNS[values][1])
    return product_digest(linear(x, w, None))


@np.errstate(all="ignore")
def row_operation_digest(kind: str, rows: int, columns: int, values: str) -> str:
    x = generated((rows, columns), "f32", 0, 0, 4, PATTERNS[values][0])
    gain, bias = generated((2, columns), "f32", 0, 1, 1)
    outputs: dict[str, Floats] = {
        "rmsnorm": rmsnorm(x, gain, 1e-5),
        "layernorm": layernorm(x, gain, bias, 1e-5),
        "silu": silu(x),
        "gelu": gelu(x),
        "softcap": softcap(x, 30),
    }
    return product_digest(outputs[kind])


@cache
@np.errstate(all="ignore")
def attention_digest(
    kind: str,
    rows: int,
    size: int,
    heads: int,
    keys: int,
    values: str,
    attend: Attention = attention,
) -> str:
    qkv = generated((rows, heads + 2 * keys, size), "f32", 0, 0, 1, PATTERNS[values][0])
    q, k, v = np.split(qkv, [heads, heads + keys], axis=1)
    out = attend(q, k, v, range(rows), inverse_root(size), None, None, None)
    return product_digest(out if kind == "attention" else out[-1])
