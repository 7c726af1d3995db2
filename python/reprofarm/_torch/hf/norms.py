"""One kernel in place of the eight operators of an RMS norm, with their very bits.

Each family writes its own norm, so a module is recognised by what it computes. A norm that is not
recognised is only slower.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..._library import RowOperation
from .. import kernels
from ..copies import skeleton
from ..scope import Unguarded, needs_gradient
from .probing import TYPES, probe_values, run_probe

_FORMS = (RowOperation.RMS_NORM, RowOperation.RMS_NORM_ROUND_FIRST, RowOperation.RMS_NORM_ONE_PLUS)
_known: dict[Any, RowOperation | None] = {}


def _epsilon_name(module: nn.Module) -> str | None:
    names = ("variance_epsilon", "eps")
    return next((it for it in names if isinstance(getattr(module, it, None), float)), None)


def _find_form(module: Any, epsilon: float) -> RowOperation | None:
    """Runs the module on rows of many sizes, and returns the kernel that has the same bits."""
    values = probe_values(17, len(module.weight))
    copy, forms = skeleton(module), set(_FORMS)
    for dtype in TYPES:
        gains, x = values[4].to(dtype), values[None].to(dtype)
        copy._parameters["weight"] = gains
        expected = run_probe(type(module).forward, copy, x)
        if not isinstance(expected, Tensor) or expected.dtype != dtype:
            return None
        forms = {it for it in forms if kernels.apply_to_rows(it, x, gains, epsilon).equal(expected)}
    return min(forms, default=None)


class _FusedNorm:
    def __init__(
        self, module: Any, stock: Callable[..., Any], form: RowOperation, narrows: bool
    ) -> None:
        self.module, self.stock, self.form, self.narrows = module, stock, form, narrows
        self.epsilon_name = str(_epsilon_name(module))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs:
            with Unguarded():
                x, gains = args[0], self.module.weight
                is_plain = kernels.is_plain(x) and kernels.is_plain(gains) and gains.is_contiguous()
                has_type = x.dtype == gains.dtype or (self.narrows and x.dtype == torch.float32)
                fits = has_type and x.shape[-1:] == gains.shape
                is_covered = kernels.is_supported(gains.dtype) and (x.is_cuda or x.is_cpu)
                if is_plain and fits and is_covered and not needs_gradient(x, gains):
                    epsilon = getattr(self.module, self.epsilon_name)
                    return kernels.apply_to_rows(self.form, x, gains, epsilon)
        return self.stock(*args, **kwargs)


def fused(module: Any, forward: Any, narrows: bool) -> Callable[..., Any] | None:
    """A faster form of `forward`, if the module is one of transformers' own RMS norms.

    With `narrows`, the kernel also takes FP32, and gives the type of the gains.
    """
    kind: Any = type(module)
    epsilon_name = _epsilon_name(module)
    is_own = kind.__module__.startswith("transformers.") and kind.__name__.endswith("RMSNorm")
    arguments = getattr(getattr(kind.forward, "__code__", None), "co_argcount", 0)
    if not is_own or epsilon_name is None or getattr(forward, "__func__", None) is not kind.forward:
        return None
    if list(module._parameters) != ["weight"] or module._modules or module._buffers:
        return None
    if module.weight is None or module.weight.dim() != 1 or arguments != 2:
        return None
    settings = {k: v for k, v in vars(module).items() if isinstance(v, bool | int | float | str)}
    key = kind, len(module.weight), tuple(settings.items())
    if key not in _known:
        _known[key] = _find_form(module, getattr(module, epsilon_name))
    form = _known[key]
    return None if form is None else _FusedNorm(module, forward, form, narrows)
