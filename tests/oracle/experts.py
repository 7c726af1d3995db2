"""The choice of a token's experts, and the sum of their outputs."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .elementary import Floats, exp, f32, fma32, pairwise

Indices: TypeAlias = NDArray[np.intp]

LANES = 32


def route(logits: Floats, count: int, renormalises: bool) -> tuple[Indices, Floats]:
    """Each token's chosen experts and their weights, both [token, count], for finite logits."""
    chosen = np.argsort(-logits, axis=1, kind="stable")[:, :count]
    terms = exp(logits - np.take_along_axis(logits, chosen[:, :1], axis=1))
    if renormalises:
        is_chosen = (chosen[:, :, None] == np.arange(logits.shape[1])).any(axis=1)
        terms = np.where(is_chosen, terms, f32(0))
    lanes = np.zeros((len(logits), LANES), f32)
    for e, term in enumerate(terms.T):
        lanes[:, e % LANES] += term
    return chosen, np.take_along_axis(terms, chosen, axis=1) / pairwise(lanes)


def mix_experts(
    n: Floats, chosen: Indices, weights: Floats, expert: Callable[[Floats, int], Floats]
) -> Floats:
    """`expert(rows, e)` is the output of expert `e` for those rows of `n`."""
    outputs = np.zeros((*chosen.shape, n.shape[1]), f32)
    for e in np.unique(chosen):
        tokens, places = np.nonzero(chosen == e)
        outputs[tokens, places] = expert(n[tokens], int(e))
    total = np.zeros_like(n)
    for j in range(chosen.shape[1]):
        total = fma32(outputs[:, j], weights[:, j, None], total)
    return total
