"""What decides a model's bits beside its code: the settings of torch, and the model's own files."""

from __future__ import annotations

import json
import os
from pathlib import Path

import torch

from .tensors import digest_of, digest_of_tensor, tensors_in

GPU_VARIABLES = (
    "CUBLAS_EMULATE_SINGLE_PRECISION",
    "CUBLAS_EMULATION_STRATEGY",
    "CUBLAS_WORKSPACE_CONFIG",
    "CUBLASLT_WORKSPACE_SIZE",
    "NVIDIA_TF32_OVERRIDE",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TORCH_BLAS_PREFER_CUBLASLT",
)
CPU_VARIABLES = (
    "ATEN_CPU_CAPABILITY",
    "DNNL_DEFAULT_FPMATH_MODE",
    "DNNL_MAX_CPU_ISA",
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "MKL_NUM_THREADS",
    "ONEDNN_DEFAULT_FPMATH_MODE",
    "ONEDNN_MAX_CPU_ISA",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_NUM_THREADS",
)


def _precision(owner: object, has_tf32: str) -> str:
    """From torch 2.9 on, the older flag raises once the newer one has been set."""
    if hasattr(owner, "fp32_precision"):
        return str(owner.fp32_precision)
    return "tf32" if getattr(owner, has_tf32, False) else "none"


def settings_of(model: torch.nn.Module, devices: set[str]) -> dict[str, str]:
    """The settings that move bits on these types of device. Most are left out at their defaults."""
    backends, cuda = torch.backends, torch.backends.cuda
    attention = {
        "cudnn": cuda.cudnn_sdp_enabled(),
        "efficient": cuda.mem_efficient_sdp_enabled(),
        "flash": cuda.flash_sdp_enabled(),
        "math": cuda.math_sdp_enabled(),
    }
    config = getattr(model, "config", None)
    settings: dict[str, object] = {
        "attention": getattr(config, "_attn_implementation", None),
        "experts": getattr(config, "_experts_implementation", None),
        "sdpa_disabled": "+".join(name for name, is_on in attention.items() if not is_on),
        "deterministic_algorithms": torch.are_deterministic_algorithms_enabled(),
    }
    for device in devices:
        if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
            settings[f"{device}_autocast"] = torch.get_autocast_dtype(device)
    if "cuda" in devices:
        settings |= {name: os.environ.get(name) for name in GPU_VARIABLES} | {
            "matmul_tf32": _precision(cuda.matmul, "allow_tf32") == "tf32",
            "cudnn_no_tf32": _precision(
                getattr(backends.cudnn, "conv", backends.cudnn), "allow_tf32"
            )
            != "tf32",
            "cudnn_benchmark": backends.cudnn.benchmark,
            "bf16_full_reduction": not cuda.matmul.allow_bf16_reduced_precision_reduction,
            "fp16_full_reduction": not cuda.matmul.allow_fp16_reduced_precision_reduction,
            "fp16_accumulation": cuda.matmul.allow_fp16_accumulation,
            "blas": str(cuda.preferred_blas_library()).rpartition(".")[2],
        }
    if "cpu" in devices:
        settings |= {name: os.environ.get(name) for name in CPU_VARIABLES} | {
            "cpu_capability": backends.cpu.get_cpu_capability(),
            "threads": torch.get_num_threads(),
            "mkldnn_disabled": not backends.mkldnn.enabled,
            "mkldnn_precision": _precision(getattr(backends.mkldnn, "matmul", None), "allow_tf32"),
        }
    return {name: str(it) for name, it in settings.items() if it and it != "none"}


def _stored_config(model: torch.nn.Module) -> object:
    """A transformers model's config.json. The config in memory differs between its versions."""
    name = getattr(getattr(model, "config", None), "_name_or_path", "")
    if not name:
        return None
    file: object = Path(name, "config.json")
    if not Path(name).is_dir():
        import huggingface_hub

        commit = getattr(model.config, "_commit_hash", None)
        file = huggingface_hub.try_to_load_from_cache(name, "config.json", revision=commit)
    if not isinstance(file, str | Path) or not Path(file).is_file():
        return None
    stored = json.loads(Path(file).read_bytes())
    stored.pop("transformers_version", None)
    return json.dumps(stored, sort_keys=True)


def digest_of_model(model: torch.nn.Module) -> int:
    """It leaves out the buffers that no checkpoint holds, since a processor computes those."""
    stored = []
    for prefix, module in model.named_modules():
        for name, value in (module._parameters | module._buffers).items():
            is_lazy = torch.nn.parameter.is_lazy(value)
            if name not in module._non_persistent_buffers_set and not is_lazy:
                parts = tensors_in(value, f"{prefix}.{name}", opens_objects=False)
                stored += [(path, digest_of_tensor(part)) for path, part in parts]
    return digest_of(sorted(stored), _stored_config(model))
