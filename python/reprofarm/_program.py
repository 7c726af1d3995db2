"""For a program that an agent runs as a [[command]].

Only `device` and `record` need torch, and `record` needs safetensors too. None needs the C library.
"""

from __future__ import annotations

import importlib.metadata
import json
import os
from contextlib import AbstractContextManager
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


def note_inputs(line: str) -> None:
    """Adds a line to the result's input digest. Nodes with other lines are an `input_mismatch`."""
    if file := os.environ.get("REPROFARM_INPUTS"):
        with Path(file).open("a", encoding="utf-8") as lines:
            lines.write(f"{line}\n")


def record(
    model: torch.nn.Module, file: str = "modules.safetensors", *, gradients: bool = False
) -> AbstractContextManager[None]:
    """Records digests of what each of the model's modules takes and returns inside the block.

    It also notes the model's weights, and the settings that move bits. After a mismatch the farm
    runs the program again, and gets the values of the operator that differs. With `gradients`,
    the block may run backward passes, and each parameter's gradient is recorded too.
    """
    from ._record import recorder

    return recorder.record(model, file, gradients)
