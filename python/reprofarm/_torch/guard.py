"""Routes everything that a patched model computes, or refuses it.

Two of torch's modes are active while a patched module runs. Both belong to the calling thread.

- The operator guard sees every ATen operator, below autograd. It runs the exact ones, computes
  those that have a rule, and refuses all others that touch floating-point numbers.
- The function router sees torch's Python functions first. It takes over those that torch would
  split up differently for each device or shape, such as `linear`. It also lets the commonest exact
  ones pass the operator guard, which would cost the host several times as much.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch._dynamo  # torch would import it later, under the guard, where that can fail.
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from .._errors import CompilationError
from .rules import EXACT_OPERATORS, FUNCTION_RULES, OPERATOR_RULES, STOCK, functions
from .scope import NotCovered, Scope, state
from .weights import PackedWeight

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_AUTOCAST = "it picks other types on a CPU than on a GPU; cast the model before the patch instead"
_is_autocasting = torch._C._is_any_autocast_enabled
_pop_guard = torch._C._pop_torch_dispatch_stack
_push_guard = torch._C._push_on_torch_dispatch_stack
# It tells whether torch.compile is at work on this thread, even in a frame that it has skipped.
_compiler_callback: Callable[[], object] = getattr(
    torch._C._dynamo.eval_frame, "get_eval_frame_callback", lambda: None
)


def refuse_compilation() -> None:
    if torch.compiler.is_compiling() or _compiler_callback() or torch._C._is_tracing():
        raise CompilationError(
            "a patched model cannot be compiled, exported or traced, nor call compiled code, since "
            "that would bypass the patch; for speed, capture it with torch.cuda.graph"
        )


def _tensors(values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _is_inexact(tensor: Tensor) -> bool:
    return (tensor.is_floating_point() or tensor.is_complex()) and not tensor.is_meta


class _Operator:
    """How the guard treats one overload of an operator."""

    def __init__(self, op: Any) -> None:
        namespace, _, name = op._schema.name.partition("::")
        is_aten = namespace == "aten"
        self.is_in_place = name.endswith("_") and not name.endswith("__")
        name = name[:-1] if self.is_in_place else name
        self.rule = OPERATOR_RULES.get(name) if is_aten else None
        self.functional = getattr(torch.ops.aten, name, op)
        self.is_composite = torch._C._dispatch_has_kernel(op.name()) and (
            torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _COMPOSITE)
        )
        self.is_exact = namespace in ("prim", "profiler") or (
            is_aten and (name in EXACT_OPERATORS or op.is_view)
        )
        self.outputs = [argument.name for argument in op._schema.arguments if argument.is_out]
        self.is_random = torch.Tag.nondeterministic_seeded in op.tags
        self.allocates = is_aten and name.startswith(("empty", "new_empty"))

    def apply_rule(self, args: Any, kwargs: dict[str, Any]) -> Any:
        """A rule makes a new tensor. This also gives the forms that write into a given one."""
        assert self.rule is not None
        options = {key: value for key, value in kwargs.items() if key != "out"}
        if self.outputs not in ([], ["out"]):
            raise NotCovered("its form that writes into several given tensors is not covered")
        result = self.rule(self.functional, *args, **options)
        if result is STOCK:
            return STOCK
        target = args[0] if self.is_in_place else kwargs.get("out")
        if target is None:
            return result
        if not torch.can_cast(result.dtype, target.dtype):
            raise RuntimeError(f"a result of {result.dtype} cannot be stored as {target.dtype}")
        if not self.is_in_place:
            target.resize_(result.shape)
        return target.copy_(result)


_operator = functools.cache(_Operator)


class _OperatorGuard(TorchDispatchMode):
    def __init__(self, scope: Scope) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.scope = scope

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operator = _operator(op)
        # The router is off while it serves a call, so if it is on, this did not come from Python.
        if operator.allocates and torch._C._is_torch_function_mode_enabled():
            self.scope.refuse("an extension's kernel", functions.UNSEEN)
        with torch._C.DisableTorchFunction():
            if operator.is_composite:
                # Under inference_mode, torch has not yet split these up.
                with self:
                    return op._op_dk(_COMPOSITE, *args, **kwargs)
            if operator.is_exact or PackedWeight in types:
                return op(*args, **kwargs)
            try:
                result = self._compute(op, operator, args, kwargs)
            except NotCovered as reason:
                self.scope.refuse(str(op), str(reason))
                result = STOCK
            return op(*args, **kwargs) if result is STOCK else result

    def _compute(self, op: Any, operator: _Operator, args: Any, kwargs: Any) -> Any:
        inputs = list(_tensors([*args, *kwargs.values()]))
        if any(tensor.is_meta for tensor in inputs):
            return STOCK
        # Some models draw one number on the host in every pass, which only training then uses.
        is_one_number = op is torch.ops.aten.rand.default and not args[0]
        if is_one_number and str(kwargs.get("device", "cpu")) == "cpu":
            return STOCK
        if operator.is_random:
            raise NotCovered(
                "each kind of device draws other random numbers; for dropout, call eval()"
            )
        if any(tensor.layout != torch.strided or tensor.is_nested for tensor in inputs):
            raise NotCovered("sparse and nested tensors are not covered")
        if operator.rule is not None:
            return operator.apply_rule(args, kwargs)
        reason = "reprofarm has no reproducible form of it"
        if any(map(_is_inexact, inputs)):
            raise NotCovered(reason)
        result = op(*args, **kwargs)
        if any(map(_is_inexact, _tensors([result]))):
            self.scope.refuse(str(op), reason)
        return result


class _FunctionRouter(TorchFunctionMode):
    def __init__(self, scope: Scope) -> None:
        super().__init__()
        self.scope = scope

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _compiler_callback():
            refuse_compilation()
        if _is_autocasting():
            self.scope.refuse("torch.autocast", _AUTOCAST)
        kwargs = kwargs or {}
        rule = FUNCTION_RULES.get(func)
        if rule is not None:
            guard = _pop_guard(None)
            try:
                result = rule(self.scope, func, *args, **kwargs)
            except NotCovered as reason:
                self.scope.refuse(functions.name_of(func), str(reason))
                return func(*args, **kwargs)
            finally:
                _push_guard(guard)
            if result is not STOCK:
                return result
        elif func in functions.REWRITES:
            with self:
                return functions.REWRITES[func](*args, **kwargs)
        return func(*args, **kwargs)


@functools.cache
def _watch_torchscript() -> None:
    """TorchScript fuses operators where no mode sees them, so a scope runs its Python source."""
    compiled_call = torch._C.ScriptFunction.__call__

    def call(function: Any, *args: Any, **kwargs: Any) -> Any:
        if state.scope is not None:
            if source := getattr(function, "_torchdynamo_inline", None):
                return source(*args, **kwargs)
            state.scope.refuse(f"the TorchScript function {function.name}", functions.UNSEEN)
        return compiled_call(function, *args, **kwargs)

    torch._C.ScriptFunction.__call__ = call  # type: ignore[method-assign,assignment]


@contextlib.contextmanager
def guarded(scope: Scope) -> Iterator[None]:
    """Makes `scope` that of this thread, which must have none."""
    if sys.float_info.min / 2 == 0:
        scope.refuse("torch.set_flush_denormal", "this thread flushes subnormal numbers to zero")
    _watch_torchscript()
    state.scope = scope
    try:
        with _OperatorGuard(scope), _FunctionRouter(scope):
            yield
    finally:
        state.scope = None
