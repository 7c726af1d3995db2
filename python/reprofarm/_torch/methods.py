"""What `patch` puts in place of a module's methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .guard import guarded, refuse_compilation
from .scope import Call, Scope, Site, state


class Guarded:
    """Runs a method under the guard, and tells the guard which module is running.

    It is an object and not a closure, so that a deep copy of a model calls its own modules.
    """

    def __init__(self, method: Callable[..., Any], site: Site) -> None:
        # inspect.signature follows this name, and transformers reads the signature of `forward`.
        self.__wrapped__ = method
        self.site = site
        # A faster or safer form of the method, if there is one.
        self.run = method

    def __getattr__(self, name: str) -> Any:
        """Some tools take any `forward` for a function."""
        if name in ("__name__", "__qualname__", "__code__"):
            return getattr(self.__wrapped__, name)
        raise AttributeError(name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        refuse_compilation()
        scope = state.scope
        if scope is None:
            with guarded(Scope(self.site, call=Call())):
                return self.run(*args, **kwargs)
        site, call = scope.site, scope.call
        scope.site, scope.call = self.site, call or Call()
        try:
            return self.run(*args, **kwargs)
        finally:
            scope.site, scope.call = site, call


def guard_method(module: Any, name: str, site: Site) -> Guarded:
    method = Guarded(getattr(module, name), site)
    setattr(module, name, method)
    return method
