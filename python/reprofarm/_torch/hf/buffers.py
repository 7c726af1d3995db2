"""Computes again the tables that a model made for itself when it was built, such as `inv_freq`.

They come from torch's own `pow`, `sin` and the like, so their bits depend on where that happened.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from ..._errors import Uncovered
from ..copies import skeleton
from ..guard import guarded
from ..scope import Scope, Site


def _blank(module: nn.Module, names: list[str]) -> nn.Module:
    """A copy in which those buffers are NaN, and no other tensor has any memory."""
    copy = skeleton(module)
    for part in copy.modules():
        for tensors in (part._parameters, part._buffers):
            for name, tensor in tensors.items():
                if tensor is not None:
                    stand_in = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
                    tensors[name] = stand_in  # type: ignore[assignment]
    for name in names:
        copy._buffers[name] = torch.full(getattr(module, name).shape, math.nan, dtype=torch.float32)
    return copy


def _is_same_table(old: Tensor, new: Tensor) -> bool:
    """Whether they differ only by rounding. If not, the user has set the buffer, and it stays."""
    relative = max(2 * torch.finfo(old.dtype).eps, 1e-4)
    # An error in a frequency grows with the position, in a table of sines.
    absolute = 1e-2 if old.dim() > 1 else 1e-7
    return old.shape == new.shape and torch.allclose(old.float(), new.float(), relative, absolute)


def recomputed(
    owner: Any, module: nn.Module, site: Site, report: list[Uncovered] | None
) -> dict[str, Tensor]:
    """New values for the module's buffers that no checkpoint holds. `owner` is its model."""
    names = [
        name
        for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False)
        if name in module._non_persistent_buffers_set
        and buffer.is_floating_point()
        and not buffer.is_meta
    ]
    if not names:
        return {}
    blank, scope = _blank(module, names), Scope(site, report)
    with torch.device("cpu"), guarded(scope):
        owner._init_weights(blank)
    tables = {}
    for name in names:
        old = getattr(module, name)
        new = getattr(blank, name).to(old.dtype).to(old.device)
        if _is_same_table(old, new):
            tables[name] = new
        elif name.endswith("inv_freq") and new.isnan().any():
            scope.refuse(name, "the model's _init_weights does not compute it, so reprofarm cannot")
    return tables
