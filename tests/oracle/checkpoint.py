"""Reads an unquantised checkpoint, and gives its tensors the names that the decoders use."""

import json
import re
from pathlib import Path

import numpy as np
from safetensors import deserialize

from .decoders import Weights
from .defaults import Json
from .elementary import Floats, f32

RENAMES = {
    r"^(model\.language_model|language_model\.model)\.": "model.",
    r"\.block_sparse_moe\.": ".mlp.",
    r"(?<=\d)\.experts\.": ".mlp.experts.",
    r"\.mlp\.router\.": ".mlp.gate.",
    r"\.w1\.": ".gate_proj.",
    r"\.w3\.": ".up_proj.",
    r"\.w2\.": ".down_proj.",
}
STACKED_EXPERTS = re.compile(r"(.*\.experts)\.(gate_up_proj|down_proj)(_bias)?")


def widened(tensor: Json) -> Floats:
    if tensor["dtype"] == "BF16":
        values = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(f32)
    else:
        values = np.frombuffer(tensor["data"], {"F16": "<f2", "F32": "<f4"}[tensor["dtype"]])
    return values.astype(f32).reshape(tensor["shape"])


def renamed(name: str, values: Floats, family: str) -> Weights:
    """Stacked experts become a module for each expert, with matrices of [N,K]."""
    for pattern, replacement in RENAMES.items():
        name = re.sub(pattern, replacement, name)
    if not (stacked := STACKED_EXPERTS.fullmatch(name)):
        return {name: values}
    experts, module, bias = stacked.groups()
    return {
        f"{experts}.{e}.{module}.{'bias' if bias else 'weight'}": own.T
        if family == "gpt_oss"
        else own
        for e, own in enumerate(values)
    }


def read_checkpoint(folder: Path) -> tuple[Json, Weights]:
    config = json.loads((folder / "config.json").read_text())
    weights: Weights = {}
    for file in folder.glob("model*.safetensors"):
        for name, tensor in deserialize(file.read_bytes()):  # type: ignore[no-untyped-call]
            weights |= renamed(name, widened(tensor), config["model_type"])
    return config, weights
