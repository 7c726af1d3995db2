"""The package's exceptions. Bad arguments raise ValueError or TypeError instead."""

from dataclasses import dataclass


class Error(RuntimeError):
    """The base of the others, and any failure of the C library that has no built-in exception."""


@dataclass(frozen=True)
class Uncovered:
    """Something that a model does, for which `patch` cannot promise the same bits."""

    operator: str  # Such as "aten.erfinv.default".
    module: str  # Its name in `named_modules()`, or the class's name for the model itself.
    reason: str

    def __str__(self) -> str:
        return f"{self.operator} in {self.module}: {self.reason}"


class UncoveredOperatorError(Error):
    """A patched model met something that it cannot compute with the same bits everywhere."""

    def __init__(self, uncovered: Uncovered) -> None:
        super().__init__(uncovered)
        self.uncovered = uncovered

    def __str__(self) -> str:
        return f"{self.uncovered}. reprofarm.audit(model, ...) lists all that is not covered"


class CompilationError(Error):
    """A patched model was compiled, exported or traced, which would bypass the patch."""


class RoundedWeightsError(Error):
    """Something needs the original weights of a model that was patched for inference."""
