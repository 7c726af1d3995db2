"""Has each format's own library pack a small weight, and decode it again in FP32.

It needs torch, transformers, compressed-tensors, nvidia-modelopt, autoawq, auto-gptq and gptqmodel,
but none of their kernels. The tests read what it leaves in tests/data/quantized: each file has the
stored tensors, the decoded matrices as `expected`, and the quantisation config in its metadata.

    python tests/oracle/make_quantized.py

compressed-tensors has dropped groups in activation order, so one file needs its version 0.12:

    python tests/oracle/make_quantized.py --activation-order
"""

import importlib
import importlib.util
import json
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parents[1] / "data" / "quantized"
MODULE = "model.layers.0.mlp.down_proj"
EXPERTS = "model.layers.0.mlp.experts"
Tensors = dict[str, torch.Tensor]


def import_alone(name: str) -> ModuleType:
    """Imports a module without running the packages above it, which load whole model zoos."""
    top = name.partition(".")[0]
    for package in (top, "gptqmodel.models", "awq.modules.linear"):
        if package.startswith(top) and package not in sys.modules:
            spec = importlib.util.find_spec(package)
            assert spec, f"{package} is not installed"
            sys.modules[package] = importlib.util.module_from_spec(spec)
    vars(sys.modules[top])["DEBUG_ON"] = False  # GPTQModel's modules import this from its top.
    return importlib.import_module(name)


def weights(*shape: int) -> torch.Tensor:
    """Rows and columns differ in size, so that a scale in the wrong place shows."""
    rows, columns = torch.rand(*shape[:-1], 1) + 0.2, torch.rand(shape[-1]) + 0.2
    return (torch.randn(shape) + 0.3) * rows * columns / 8


def write(
    name: str, config: dict[str, Any], stored: Tensors, expected: torch.Tensor, **place: str
) -> None:
    assert expected.dtype == torch.float32
    assert expected.isfinite().all()
    module = EXPERTS if place else MODULE
    tensors = {f"{module}.{key}": value for key, value in stored.items()} | {"expected": expected}
    metadata = {"config": json.dumps(config), "tensor": f"{MODULE}.weight"} | place
    copies = {key: value.detach().contiguous().clone() for key, value in tensors.items()}
    save_file(copies, FOLDER / f"{name}.safetensors", metadata)


def widened(stored: Tensors) -> Tensors:
    """The libraries decode in the type of the scales."""
    halves = (torch.float16, torch.bfloat16)
    return {key: value.float() if value.dtype in halves else value for key, value in stored.items()}


def scaled(weight: torch.Tensor, arguments: Any) -> Tensors:
    """A weight with the scales and zero points that compressed-tensors calculates for it."""
    helpers = importlib.import_module("compressed_tensors.quantization.utils")
    n, k = weight.shape
    whole = (n if arguments.strategy == "tensor" else 1, arguments.group_size or k)
    rows, columns = arguments.block_structure or whole
    padded = torch.nn.functional.pad(weight, (0, -k % columns, 0, -n % rows))
    blocks = padded.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
    low, high = blocks.amin((1, 3)), blocks.amax((1, 3))
    if arguments.strategy == "tensor":
        low, high = low.flatten(), high.flatten()
    state, overall = {"weight": weight}, None
    if arguments.strategy == "tensor_group":
        overall = helpers.generate_gparam(weight.min().float(), weight.max().float())
        state["weight_global_scale"] = overall
    scale, zero = helpers.calculate_qparams(low, high, arguments, overall)
    return state | {"weight_scale": scale, "weight_zero_point": zero}


def compressed_config(scheme: Any, layout: str) -> dict[str, Any]:
    library = importlib.import_module("compressed_tensors.quantization")
    config = library.QuantizationConfig(
        config_groups={"group_0": scheme}, format=layout, quantization_status="compressed"
    )
    return dict(config.model_dump(mode="json"))


def make_compressed_tensors() -> None:
    library = importlib.import_module("compressed_tensors.quantization")
    compressors = importlib.import_module("compressed_tensors.compressors")
    fp4 = importlib.import_module("compressed_tensors.compressors.nvfp4.helpers")
    groups, rows = {"group_size": 32}, {"strategy": "channel", "group_size": None}
    cases: dict[str, tuple[str, str, dict[str, Any], tuple[int, int]]] = {
        "fp8-tensor": ("FP8", "float", {}, (20, 50)),
        "fp8-channel": ("FP8_DYNAMIC", "float", {}, (20, 50)),
        "fp8-block": ("FP8_BLOCK", "float", {"block_structure": [8, 16]}, (20, 50)),
        "fp8-block-128": ("FP8_BLOCK", "float", {}, (130, 12)),
        "mxfp8": ("MXFP8", "mxfp8", {}, (20, 64)),
        "int8": ("W8A8", "int", {}, (20, 50)),
        "int8-zeros": ("W8A8", "int", {"symmetric": False}, (20, 50)),
        "int8-packed": ("W8A16", "pack", rows, (20, 50)),
        "int4": ("W4A16", "pack", groups, (20, 96)),
        "int4-zeros": ("W4A16_ASYM", "pack", groups, (20, 96)),
        "int3-zeros": ("W4A16_ASYM", "pack", rows | {"num_bits": 3}, (20, 50)),
        "mxfp4": ("MXFP4A16", "mxfp4-pack", {}, (20, 96)),
        "nvfp4": ("NVFP4A16", "nvfp4-pack", {}, (20, 48)),
    }
    for name, (preset, kind, changes, shape) in cases.items():
        scheme = library.preset_name_to_scheme(preset, ["Linear"])
        scheme.weights = library.QuantizationArgs(**(scheme.weights.model_dump() | changes))
        layout = f"{kind}-quantized"
        compressor = compressors.BaseCompressor.get_value_from_registry(layout)
        stored = compressor.compress(scaled(weights(*shape).bfloat16(), scheme.weights), scheme)
        if name == "nvfp4":  # Its decompress() takes these steps in BF16.
            expected = library.dequantize(
                fp4.unpack_fp4_from_uint8(stored["weight_packed"], *shape).float(),
                stored["weight_scale"].float(),
                args=scheme.weights,
                global_scale=stored["weight_global_scale"],
            )
        else:
            expected = compressor.decompress(widened(stored), scheme)["weight"].float()
        write(f"compressed-{name}", compressed_config(scheme, layout), stored, expected)
        if name == "fp8-block-128":  # transformers cannot decode blocks that are cut short.
            renamed = {"weight": stored["weight"], "weight_scale_inv": stored["weight_scale"]}
            write("fp8-cut-blocks", {"quant_method": "fp8"}, renamed, expected)
        if name == "fp8-channel":  # FBGEMM decodes only inside a GPU's product.
            write("fbgemm", {"quant_method": "fbgemm_fp8"}, widened(stored), expected)


def make_activation_order() -> None:
    library = importlib.import_module("compressed_tensors.quantization")
    compressor = importlib.import_module("compressed_tensors").PackedQuantizationCompressor()
    arguments = library.QuantizationArgs(num_bits=4, group_size=32, actorder="group")
    groups = torch.randperm(96).int() // 32
    scales = (torch.rand(20, 3) / 32 + 0.01).half()
    zeros = torch.zeros(20, 3, dtype=torch.int8)
    stored = compressor.compress_weight(
        weight=weights(20, 96),
        scale=scales,
        zero_point=zeros,
        g_idx=groups,
        quantization_args=arguments,
    ) | {"weight_scale": scales, "weight_g_idx": groups}
    scheme = library.QuantizationScheme(targets=["Linear"], weights=arguments)
    expected = compressor.decompress_weight(widened(stored), arguments)
    write("compressed-int4-order", compressed_config(scheme, "pack-quantized"), stored, expected)


def make_transformers() -> None:
    fp8 = importlib.import_module("transformers.integrations.finegrained_fp8")
    mxfp4 = importlib.import_module("transformers.integrations.mxfp4")
    decode = fp8.Fp8Dequantize(None)._dequantize_one
    stack = {"tensor": f"{EXPERTS}.down_proj"}
    for name, shape, scales, place in [
        ("block", (24, 48), torch.rand(3, 3) / 999, {}),
        ("byte-scales", (24, 48), torch.randint(112, 118, (3, 3), dtype=torch.uint8), {}),
        ("tensor", (20, 50), torch.rand(()) / 999, {}),
        ("experts", (3, 16, 32), torch.rand(3, 2, 2) / 999, stack),
    ]:
        numbers = (weights(*shape) * 999).clamp(-448, 448).to(torch.float8_e4m3fn)
        codes = torch.arange(256, dtype=torch.uint8)
        numbers.view(torch.uint8).flatten()[:254] = codes[codes % 128 != 127]
        key = "down_proj" if place else "weight"
        config = {"quant_method": "fp8", "weight_block_size": [8, 16] if scales.dim() else None}
        stored = {key: numbers, f"{key}_scale_inv": scales}
        write(f"fp8-{name}", config, stored, decode(numbers, scales, torch.float32), **place)

    blocks = torch.randint(256, (3, 10, 2, 16), dtype=torch.uint8)
    scales = torch.randint(100, 140, (3, 10, 2), dtype=torch.uint8)
    scales[0, 0] = torch.tensor([0, 252])
    expected = mxfp4.convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).mT
    stored = {"gate_up_proj_blocks": blocks, "gate_up_proj_scales": scales}
    place = {"tensor": f"{EXPERTS}.gate_up_proj", "transposed": "true"}
    write("mxfp4-experts", {"quant_method": "mxfp4"}, stored, expected, **place)


def make_modelopt() -> None:
    library = importlib.import_module("modelopt.torch.quantization.qtensor")
    cases: list[tuple[str, str, tuple[int, int], dict[str, Any]]] = [
        ("tensor", "FP8", (20, 50), {}),
        ("channel", "FP8_PER_CHANNEL_PER_TOKEN", (20, 50), {"axis": 0}),
        ("block", "FP8_PB_WO", (130, 12), {"block_sizes": {-1: 128, -2: 128}}),
    ]
    for name, algorithm, shape, how in cases:
        tensor, scale = library.FP8QTensor.quantize(weights(*shape), **how)
        expected = tensor.dequantize(torch.float32, scale=scale, **how)
        stored = {"weight": tensor._quantized_data, "weight_scale": scale.squeeze()}
        config = {"quant_method": "modelopt", "quant_algo": algorithm}
        write(f"modelopt-fp8-{name}", config, stored, expected)
    tensor, scale, overall = library.NVFP4QTensor.quantize(weights(20, 48), 16)
    expected = tensor.dequantize(
        torch.float32, scale=scale, double_scale=overall, block_sizes={-1: 16}
    )
    stored = {"weight": tensor._quantized_data, "weight_scale": scale, "weight_scale_2": overall}
    write("modelopt-nvfp4", {"quant_method": "modelopt", "quant_algo": "NVFP4"}, stored, expected)


def on_a_grid(n: int, groups: torch.Tensor, bits: int, least_zero: int = 0) -> tuple[Any, Any, Any]:
    """A layer whose weights are exact with the scales and zero points [N, groups] that follow."""
    grid = (n, int(groups.max()) + 1)
    scales = ((torch.rand(grid) + 0.2) / 2 ** (bits + 1)).half().float()
    zeros = torch.randint(least_zero, 2**bits, grid).float()
    layer = torch.nn.Linear(len(groups), n, bias=False).requires_grad_(False)
    layer.weight.copy_(torch.randint(2**bits, (n, len(groups))) - zeros[:, groups])
    layer.weight.mul_(scales[:, groups])
    return layer, scales, zeros


def make_awq() -> None:
    library = import_alone("awq.modules.linear.gemm")
    layer, scales, zeros = on_a_grid(32, torch.arange(96) // 32, 4)
    packed = library.WQLinear_GEMM.from_linear(layer, 4, 32, scales=scales.T, zeros=zeros.T)
    expected = library.dequantize_gemm(packed.qweight, packed.qzeros, packed.scales.float(), 4, 32)
    config = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm"}
    write("awq", config | {"zero_point": True}, packed.state_dict(), expected.T)


def make_auto_gptq() -> None:
    library = import_alone("auto_gptq.nn_modules.qlinear.qlinear_cuda")
    for bits, size in [(4, 32), (3, 32), (8, -1)]:
        groups = torch.randperm(64).int() // (size if size > 0 else 64)
        packed = library.QuantLinear(bits, size, 64, 32, True, weight_dtype=torch.float16)
        packed.pack(*on_a_grid(32, groups, bits, least_zero=1), groups)
        stored = {key: value.clone() for key, value in packed.state_dict().items()}
        config = {"quant_method": "gptq", "bits": bits, "group_size": size, "desc_act": True}
        write(f"auto-gptq-{bits}", config, stored, packed.float()(torch.eye(64)).T)


def make_gptqmodel() -> None:
    library = import_alone("gptqmodel.nn_modules.qlinear.torch")
    convert = import_alone("gptqmodel.utils.model")
    k = 96
    for bits, layout, n in [(4, "gptq_v2", 24), (4, "gptq", 24), (2, "gptq", 32), (3, "gptq", 32)]:
        groups = torch.randperm(k).int() // 64  # The last group is cut short.
        packed = library.TorchLinear(bits, 64, False, True, k, n)
        packed.pack_original(*on_a_grid(n, groups, bits), groups)
        settings = SimpleNamespace(bits=bits, pack_dtype=torch.int32)
        if layout == "gptq":
            convert.convert_gptq_v2_to_v1_format_module(packed, settings)
        stored = {key: value.clone() for key, value in packed.state_dict().items()}
        if layout == "gptq":
            convert.convert_gptq_v1_to_v2_format_module(packed, bits, torch.int32)
        packed.scales = packed.scales.float()
        config = {"quant_method": "gptq", "bits": bits, "group_size": 64, "desc_act": True}
        name = f"gptqmodel-{bits}-v{2 if layout == 'gptq_v2' else 1}"
        write(name, config | {"checkpoint_format": layout}, stored, packed.dequantize_weight().T)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    makers = [make_compressed_tensors, make_transformers, make_modelopt, make_awq, make_auto_gptq]
    is_older = sys.argv[1:] == ["--activation-order"]
    for make in [make_activation_order] if is_older else [*makers, make_gptqmodel]:
        torch.manual_seed(0)
        make()


if __name__ == "__main__":
    main()
