"""The state of a thread that is inside a patched model, or in a block of `reproducible`."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from typing import Any

import torch

from .._errors import Uncovered, UncoveredOperatorError


class NotCovered(Exception):
    """A rule cannot promise the same bits for these operands. The message says why."""


@dataclass
class Site:
    """The patched module whose code is running."""

    name: str
    arithmetic: str
    # Its linear layer gives FP32. Rounding logits to BF16 costs more accuracy than `block` does.
    makes_logits: bool = False


@dataclass
class Call:
    """What the layers share during one outermost call of a patched module."""

    layouts: dict[Any, Any] = field(default_factory=dict)  # Of the keys of attention.
    scratch: dict[Any, torch.Tensor] = field(default_factory=dict)  # By device and stream.


@dataclass
class Scope:
    site: Site
    # In an audit, what is not covered is listed here, and runs as it would with no patch.
    report: list[Uncovered] | None = None
    # It is None in a block of `reproducible`, which may outlast a mask's contents or a CUDA graph.
    call: Call | None = None
    # These two are set during `generate`: weights that it has packed, and its random draws.
    packed: dict[Any, Any] | None = None
    sampler: Any = None

    def refuse(self, operator: str, reason: str) -> None:
        """Raises, except in an audit."""
        uncovered = Uncovered(operator, self.site.name, reason)
        if self.report is None:
            raise UncoveredOperatorError(uncovered) from None
        if uncovered not in self.report:
            self.report.append(uncovered)


class _ThreadState(threading.local):
    scope: Scope | None = None


state = _ThreadState()


def current() -> Scope:
    if state.scope is None:
        raise RuntimeError(
            "this model has the config of a patched one, but is not patched itself; "
            "call reprofarm.patch on it, or give it a config of its own"
        )
    return state.scope


class Unguarded:
    """Inside it, operators run as they would with no patch. Use only exact ones there."""

    __slots__ = ("_functions", "_operators")

    def __enter__(self) -> None:
        self._functions = torch._C.DisableTorchFunction()
        self._functions.__enter__()
        self._operators = torch._C._pop_torch_dispatch_stack(None)

    def __exit__(self, *error: Any) -> None:
        torch._C._push_on_torch_dispatch_stack(self._operators)
        self._functions.__exit__(*error)


def needs_gradient(*tensors: torch.Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(it is not None and it.requires_grad for it in tensors)
