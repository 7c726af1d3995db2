"""The hooks of `record`, and the file that they fill."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from .._errors import Error
from .._program import note_inputs, note_versions, output
from .context import digest_of_model, settings_of
from .entries import Entries, Focus, shortened
from .operators import OperatorLog
from .tensors import copy_to_host, tensors_in, unobserved

# The operators are logged from so many entries before the one in focus.
LOGGED_ENTRIES = 256
# The model's own results are kept until they pass this size, the most that a `tolerance` takes.
RESULT_BYTES = 8 << 20
OUTSIDE = "the program"


class Recorder:
    def __init__(self, model: torch.nn.Module, focus: Focus | None) -> None:
        self.model = model
        self.entries = Entries(focus)
        self.settings: dict[str, str] = {}
        self.log = OperatorLog(self._place) if focus and focus.length == 1 else None
        self._focus = focus
        self._open: list[tuple[str, int]] = []  # The running modules, and the log's place at each.
        self._devices: set[str] = set()
        self._gradients: dict[str, Entries] = defaultdict(lambda: Entries(None))
        self._gradients_in_focus: list[Tensor] = []
        self._results: dict[str, Tensor] = {}
        self._result_bytes = 0
        self._detail: dict[str, Tensor] | None = None

    def enter(self, name: str, _: object, args: Any, kwargs: Any) -> None:
        if torch.compiler.is_compiling():
            raise Error("record cannot follow compiled code; call torch.compile before the block")
        with unobserved():
            if not self._open:
                self._take_gradients()
            # A cache is left to the outputs, since every layer would digest the whole of it.
            caller = self._open[-1][0] if self._open else OUTSIDE
            child = name.removeprefix(f"{caller}.")
            given = {f"input {key}": it for key, it in [*enumerate(args), *sorted(kwargs.items())]}
            for key, value in given.items():
                for label, tensor in tensors_in(value, f"{caller}, {child}'s {key}", False):
                    self._add(label, tensor, is_input=True)
            self._open.append((name, self.log.serial if self.log else 0))

    def leave(self, name: str, _: object, args: Any, result: Any) -> None:
        with unobserved():
            for label, tensor in tensors_in(result, name, opens_objects=True):
                self._add(label, tensor)
            # A hook of the user's may have raised before ours entered the module.
            if not self._open or self._open[-1][0] != name:
                return
            _, serial = self._open.pop()
            if self.log:
                self.log.forget_from(serial)
            if not self._open:
                self.settings |= settings_of(self.model, self._devices)
                self._keep_results(name, result)

    def note_gradient(self, name: str, parameter: Tensor) -> None:
        with unobserved():
            label = f"gradient of {name}"
            for _, tensor in tensors_in(parameter.grad, "", opens_objects=False):
                self._gradients[label].add(label, tensor)
                if self._focus and self._focus.label == shortened(label):
                    self._gradients_in_focus.append(copy_to_host(tensor))

    def outputs(self) -> dict[str, Tensor]:
        self._take_gradients()
        if not self.entries:
            raise Error(
                "record saw no tensor; call the model inside the block, and not its forward"
            )
        if self.log:
            return self._detail or {"nothing": torch.zeros(1)}
        return self.entries.outputs() | self._results

    def _place(self) -> str | None:
        assert self._focus
        if self._detail is not None or len(self.entries) < self._focus.first - LOGGED_ENTRIES:
            return None
        return self._open[-1][0] if self._open else OUTSIDE

    def _add(self, label: str, tensor: Tensor, is_input: bool = False) -> None:
        if tensor.is_floating_point():
            self._devices.add(tensor.device.type)
        if self.log and self._focus and len(self.entries) == self._focus.first:
            self._detail = self.log.outputs() | {f"entry {shortened(label)}": copy_to_host(tensor)}
        self.entries.add(label, tensor, is_input)

    def _take_gradients(self) -> None:
        """The backward pass has no fixed order, so they are entered from the last parameter on."""
        if not self._gradients:
            return
        for name, _ in reversed(list(self.model.named_parameters())):
            label, first = f"gradient of {name}", len(self.entries)
            if label in self._gradients:
                self.entries.take(label, self._gradients.pop(label))
            if self.log and self._focus and first <= self._focus.first < len(self.entries):
                values = self._gradients_in_focus[self._focus.first - first :]
                self._detail = {f"entry {shortened(label)}": it for it in values[:1]}
        self._gradients_in_focus.clear()

    def _keep_results(self, name: str, result: object) -> None:
        # An object beside plain tensors is state, such as a cache. One that stands alone is not.
        plain = list(tensors_in(result, name, opens_objects=False))
        for label, tensor in plain or tensors_in(result, name, opens_objects=True):
            if self._focus or self._result_bytes > RESULT_BYTES:
                return
            room = RESULT_BYTES - self._result_bytes
            if tensor.nbytes > room:
                rows = tensor.reshape(-1, *tensor.shape[-1:])
                tensor = rows[: room // rows[0].nbytes + 1]
            # Each result counts as two kibibytes at least, which bounds their number.
            self._result_bytes += max(tensor.nbytes, 2048)
            key = f"result {len(self._results):04} {shortened(label)}"
            self._results[key] = copy_to_host(tensor)
            if self._result_bytes > RESULT_BYTES:
                self._results["results are left out"] = torch.zeros(1)


def _focus_in(file: str) -> Focus | None:
    """The agent names an output as FILE:TENSOR."""
    focus = os.environ.get("REPROFARM_FOCUS", "")
    prefix = f"{Path(file).as_posix()}:"
    return Focus.of(focus.removeprefix(prefix)) if focus.startswith(prefix) else None


@contextlib.contextmanager
def record(model: torch.nn.Module, file: str, gradients: bool) -> Iterator[None]:
    path = output() / file
    if path.exists():
        raise Error(f"{file} is written already; give each record a file of its own")
    recorder = Recorder(model, _focus_in(file))
    with unobserved():
        note_inputs(f"{file} {digest_of_model(model)}")
    with contextlib.ExitStack() as stack:
        # Compiled code would pass over the hooks.
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for name, module in model.named_modules():
            label = name or type(module).__name__
            enter, leave = (functools.partial(it, label) for it in (recorder.enter, recorder.leave))
            stack.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
            stack.enter_context(module.register_forward_hook(leave, always_call=True))
        for name, parameter in model.named_parameters() if gradients else ():
            if parameter.requires_grad:
                hook = functools.partial(recorder.note_gradient, name)
                stack.enter_context(parameter.register_post_accumulate_grad_hook(hook))
        stack.enter_context(torch.set_grad_enabled(gradients))
        if recorder.log:
            stack.enter_context(recorder.log)
        yield
    with unobserved():
        safetensors.torch.save_file(recorder.outputs(), path)
    note_versions("torch", **recorder.settings)
