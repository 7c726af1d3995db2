"""Lists what `patch` does not cover in a model."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from .._errors import Uncovered
from .copies import skeleton
from .guard import guarded
from .patch import arithmetic_of, check_model, guard_modules
from .scope import Scope, Site, state


def audit(model: nn.Module, /, *inputs: Any, **named_inputs: Any) -> list[Uncovered]:
    """Runs the model once on the inputs, and lists all for which a patched model would raise.

    The model may be patched or not, and stays as it is. Code that these inputs do not reach is not
    audited.
    """
    check_model(model)
    if state.scope is not None:
        raise RuntimeError("call reprofarm.audit outside a patched model and `reproducible`")
    site = Site(
        type(model).__name__, next(filter(None, map(arithmetic_of, model.modules())), "block")
    )
    report: list[Uncovered] = []
    copy = model if isinstance(model, torch.jit.ScriptModule) else skeleton(model)
    with torch.no_grad():
        guard_modules(copy, site.arithmetic, report)
        with guarded(Scope(site, report)):
            copy(*inputs, **named_inputs)
    return report
