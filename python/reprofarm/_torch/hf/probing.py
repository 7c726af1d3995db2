"""Runs a piece of a model on test values, to find out whether one kernel has the same bits."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..guard import guarded
from ..scope import Scope, Site

TYPES = (torch.float32, torch.bfloat16, torch.float16)


def probe_values(rows: int, columns: int) -> Tensor:
    """The same in every process. The rows' sizes go from 16 down to 2^-12, again and again."""
    generator = torch.Generator().manual_seed(0)
    values = torch.randint(-(2**20), 2**20, (rows, columns), generator=generator, device="cpu")
    sizes = [2.0 ** -(16 + row % 17) for row in range(rows)]
    return values.float() * torch.tensor(sizes, dtype=torch.float32, device="cpu")[:, None]


def run_probe(function: Callable[..., Any], *args: Any) -> Any:
    """The result under the guard, or None if the function does not take such arguments."""
    try:
        with guarded(Scope(Site("a probe", "block"))):
            return function(*args)
    except Exception:
        return None
