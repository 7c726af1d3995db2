"""Makes one module call other functions than those of its source file.

Other models share that file, so it stays as it is. The module gets a copy of its `forward` instead,
which looks names up in a copy of the file's globals.
"""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

# Takes a source file's globals, and gives the functions to replace there, by name.
Replacer = Callable[[dict[str, Any]], dict[str, Any]]


def _copy_with(function: Any, names: dict[str, Any]) -> Any:
    """None if a decorator hides the function in some other place than its closure."""
    if not isinstance(function, types.FunctionType):
        return None
    cells = function.__closure__ or ()
    if inner := getattr(function, "__wrapped__", None):
        own = _copy_with(inner, names)
        if own is None or not any(cell.cell_contents is inner for cell in cells):
            return None
        cells = tuple(types.CellType(own) if it.cell_contents is inner else it for it in cells)
        names = function.__globals__
    copy = types.FunctionType(function.__code__, names, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _calls_any(function: Any, names: dict[str, Any]) -> bool:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code is not None and not names.keys().isdisjoint(code.co_names)


@functools.cache
def _replacements(source_name: str, replacer: Replacer) -> dict[str, Any]:
    return replacer(vars(sys.modules[source_name]))


@functools.cache
def rebound_forward(kind: Any, replacer: Replacer) -> Callable[..., Any] | None:
    """None if the class's `forward` calls none of the replaced functions, or cannot be copied."""
    stock_names = getattr(inspect.unwrap(kind.forward), "__globals__", {})
    if not stock_names.get("__name__", "").startswith("transformers."):
        return None
    replaced = _replacements(stock_names["__name__"], replacer)
    if not _calls_any(kind.forward, replaced):
        return None
    names = stock_names | replaced
    for name, value in stock_names.items():
        is_local = inspect.isfunction(value) and value.__globals__ is stock_names
        if is_local and name not in replaced and _calls_any(value, replaced):
            names[name] = _copy_with(value, names) or value
    forward: Callable[..., Any] | None = _copy_with(kind.forward, names)
    return forward


def call_rebound(module: Any, replacer: Replacer, /, *args: Any, **kwargs: Any) -> Any:
    """It looks the copy up on each call, so that a model that holds it can still be pickled."""
    forward = rebound_forward(type(module), replacer)  # type: ignore[arg-type]
    assert forward is not None
    return forward(module, *args, **kwargs)
