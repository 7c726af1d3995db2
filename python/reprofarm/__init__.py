"""The same bits from a model on every GPU and CPU. docs/pytorch.md is the manual.

Importing the package needs neither torch nor a GPU.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ._engine import Engine, Generated
from ._errors import CompilationError, Error, RoundedWeightsError, Uncovered, UncoveredOperatorError
from ._program import device, note_versions, output, parameters, record

if TYPE_CHECKING:
    from ._torch.audit import audit
    from ._torch.patch import patch, reproducible

# It rises with any change to a bit that a patched model gives (docs/pytorch-arithmetic.md).
PATCH_VERSION = 1

_NEEDING_TORCH = {"audit": "audit", "patch": "patch", "reproducible": "patch"}

__all__ = [
    "PATCH_VERSION",
    "CompilationError",
    "Engine",
    "Error",
    "Generated",
    "RoundedWeightsError",
    "Uncovered",
    "UncoveredOperatorError",
    "audit",
    "device",
    "note_versions",
    "output",
    "parameters",
    "patch",
    "record",
    "reproducible",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _NEEDING_TORCH:
            raise AttributeError(f"module 'reprofarm' has no attribute {name!r}")
        return getattr(importlib.import_module(f"._torch.{_NEEDING_TORCH[name]}", __name__), name)
