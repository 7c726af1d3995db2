"""Copies of a module that share its tensors."""

import copy
from typing import TypeVar

import torch
from torch import nn

Module = TypeVar("Module", bound=nn.Module)


def skeleton(module: Module, copies: dict[int, nn.Module] | None = None) -> Module:
    """A copy whose attributes, hooks and submodules can be replaced with no effect on `module`."""
    copies = {} if copies is None else copies
    if id(module) not in copies:
        own = copies[id(module)] = object.__new__(type(module))
        vars(own).update(
            (name, copy.copy(value) if isinstance(value, dict | set) else value)
            for name, value in vars(module).items()
        )
        for name, child in module._modules.items():
            if child is not None and not isinstance(child, torch.jit.ScriptModule):
                own._modules[name] = skeleton(child, copies)
    return copies[id(module)]  # type: ignore[return-value]
