"""Replaces a function of one of transformers' source files, for patched models alone."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..scope import state


def switch(source: ModuleType, name: str, in_scope: Callable[..., Any]) -> None:
    """Other models share the file, so outside a patched model the old function is still called."""
    stock = getattr(source, name)

    def either(*args: Any, **kwargs: Any) -> Any:
        return (stock if state.scope is None else in_scope)(*args, **kwargs)

    either.__wrapped__ = stock  # type: ignore[attr-defined]
    setattr(source, name, either)
