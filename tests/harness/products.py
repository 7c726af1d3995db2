"""Runs `reprofarm gemm` on arrays, and makes operands that are hard to round."""

import numpy as np
from safetensors.numpy import load_file

from harness.binary import run_json
from harness.checkpoints import save


def multiply(tensors, arithmetic, device, folder):
    file, out = save(folder / "in.safetensors", tensors), folder / "y.safetensors"
    run_json("gemm", file, "--device", device, "--out", out, "--arithmetic", arithmetic)
    return load_file(out)["y"]


def awkward(random, rows, k):
    """Rows of every size that binary32 has, and then one of zeros and two that are not finite."""
    sizes = np.exp2(random.integers(-150, 124, (rows, 1)) + random.integers(-8, 1, (rows, k)))
    values = (random.standard_normal((rows, k)) * sizes).astype(np.float32)
    values[-3:] = 0
    values[-2:, k // 2 :] = [[np.inf], [np.nan]]
    return values
