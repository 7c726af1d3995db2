"""For a program that an agent runs as a [[command]].

Only `device` and `record` need torch, and `record` needs safetensors too. Releases also ship
this file by itself, as reprofarm.py, so it imports nothing from the package.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch


def parameters() -> dict[str, Any]:
    """The suite's `parameters`."""
    given: dict[str, Any] = json.loads(os.environ.get("REPROFARM_PARAMETERS", "{}"))
    return given


def output() -> Path:
    """The folder whose files are digested."""
    if "REPROFARM_OUTPUT" not in os.environ:
        raise RuntimeError("no agent started this; to try it, set REPROFARM_OUTPUT to a folder")
    return Path(os.environ["REPROFARM_OUTPUT"])


def device() -> torch.device:
    """The agent's device. If torch cannot use its GPU, that is an error and no move to the CPU."""
    import torch

    return torch.device("cpu" if os.environ.get("REPROFARM_DEVICE", "cpu")[:3] == "cpu" else "cuda")


def note_versions(*packages: str, **others: str) -> None:
    """Adds the versions of installed packages, and any others, to the result's environment."""
    versions = {name: importlib.metadata.version(name) for name in packages} | others
    if file := os.environ.get("REPROFARM_VERSIONS"):
        with Path(file).open("a", encoding="utf-8") as lines:
            lines.writelines(f"{name}={version}\n" for name, version in versions.items())


def _tensors_in(value: object, name: str) -> Iterator[tuple[str, torch.Tensor]]:
    import torch

    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping | tuple | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors_in(item, f"{name}[{key}]")


@contextlib.contextmanager
def record(model: torch.nn.Module, file: str = "modules.safetensors") -> Iterator[None]:
    """Records what each of the model's modules returns inside the block, with no gradients.

    The tensors are numbered as the modules finish, so the first that differs is the earliest. They
    are held in the host's memory until the block ends.
    """
    import safetensors.torch
    import torch

    path = output() / file
    tensors: dict[str, torch.Tensor] = {}

    def keep(name: str, result: object) -> None:
        for label, tensor in _tensors_in(result, name):
            # A copy, since a later operation may work in place.
            copy = tensor.detach().to("cpu", copy=True).contiguous()
            tensors[f"{len(tensors):05} {label}"] = copy

    with contextlib.ExitStack() as hooks, torch.no_grad():
        for name, module in model.named_modules():
            label = name or type(module).__name__
            hooks.enter_context(
                module.register_forward_hook(lambda _, __, result, label=label: keep(label, result))
            )
        yield
    safetensors.torch.save_file(tensors, path)
    note_versions("torch")
