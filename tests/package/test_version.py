"""The bits of a released PATCH_VERSION never change, with any version of torch."""

import hashlib

import reprofarm
import torch
from reprofarm._torch import attention, key_layout

from . import operators
from .models import bits, numbers

# A new call goes at the end of operators.CALLS, where it changes no digest.
PINNED_CALLS = 58
DIGESTS = {1: "26ac5340763a16bcaf55bf18ec83e07c8468f9cfa293e094fedfc979a8977969"}


def test_the_operators_have_the_bits_of_this_version(place):
    """The models are left out, since their code belongs to transformers."""
    digest = hashlib.sha256()
    for dtype in (torch.float32, torch.bfloat16):
        x, y = (numbers(6, 10, 37, seed=seed, size=3).to(place, dtype) for seed in (1, 2))
        with reprofarm.reproducible():
            results = [call(x, y) for call in list(operators.CALLS.values())[:PINNED_CALLS]]
        layout = key_layout.without_mask(1, 10, 10, True, place)
        for arithmetic in ("block", "ordered"):
            heads = x[None], y[None, :2], x[None, 2:4]
            results.append(attention.by_kernels(*heads, attention.Scoring(0.2), layout, arithmetic))
        for result in results:
            digest.update(str(bits(result).tolist()).encode())
    assert digest.hexdigest() == DIGESTS[reprofarm.PATCH_VERSION]
