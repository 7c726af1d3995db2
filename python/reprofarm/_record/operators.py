"""The log of the operators that lead up to one entry. It is kept only after a mismatch."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .entries import shortened
from .tensors import copy_to_host, digest_of, digest_of_tensor, tensors_in, unobserved

# These compute nothing. Whether they copy depends on the device, so they would not line up.
MOVES = {"__get__", "clone", "contiguous", "cpu", "cuda", "detach", "flatten", "reshape", "to"}
# The oldest operators are dropped beyond these.
MOST_RESULTS = 2000
MOST_BYTES = 512 << 20


class Result(NamedTuple):
    serial: int
    label: str
    inputs: int  # Their digest.
    values: Tensor


class OperatorLog(TorchFunctionMode):
    """It sees the calls that Python makes, which are the same on every device.

    `place` returns the name of the running module, or None while nothing is to be logged.
    """

    def __init__(self, place: Callable[[], str | None]) -> None:
        super().__init__()
        self.serial = 0  # Of the next result.
        self._place = place
        self._results: deque[Result] = deque()
        self._bytes = 0

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name, module = getattr(func, "__name__", "an operator"), self._place()
        if module is None or name in MOVES:
            return func(*args, **kwargs)
        with unobserved():
            operands = tensors_in((args, kwargs), "", opens_objects=False)
            inputs = digest_of(*(digest_of_tensor(it) for _, it in operands))
        result = func(*args, **kwargs)
        with unobserved():
            written = args[0] if name == "__setitem__" else result
            for _, tensor in tensors_in(written, "", opens_objects=False):
                if "empty" in name:
                    tensor.zero_()  # What new memory holds would pass for a difference.
                elif not tensor._is_view() or tensor is next(iter(args), None):
                    self._add(
                        Result(self.serial, f"{name} in {module}", inputs, copy_to_host(tensor))
                    )
        return result

    def forget_from(self, serial: int) -> None:
        """Drops the operators of a module whose results were the same on both sides."""
        while self._results and self._results[-1].serial >= serial:
            self._bytes -= self._results.pop().values.nbytes

    def outputs(self) -> dict[str, Tensor]:
        outputs = {}
        for i, result in enumerate(self._results):
            outputs[f"{i:04} {shortened(result.label)}"] = result.values
            outputs[f"inputs {i:04}"] = torch.tensor([result.inputs])
        return outputs

    def _add(self, result: Result) -> None:
        self.serial += 1
        self._results.append(result)
        self._bytes += result.values.nbytes
        while len(self._results) > MOST_RESULTS or (self._bytes > MOST_BYTES and self._results):
            self._bytes -= self._results.popleft().values.nbytes
