"""Has transformers write a small checkpoint of each family, with its logits in FP32.

It needs torch and transformers. The tests read what it leaves in tests/data/families.

    python tests/oracle/make_families.py
"""

import copy
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parents[1] / "data" / "families"
VOCABULARY = 61
# The long ones pass every window below, and the edges of two key blocks.
PROMPT_LENGTHS = (1, 9, 70, 150)
NEW_TOKENS = 6

SHAPE = {
    "vocab_size": VOCABULARY,
    "num_hidden_layers": 2,
    "hidden_size": 24,
    "intermediate_size": 28,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "max_position_embeddings": 256,
}
CLASSIC_SHAPE = {
    "vocab_size": VOCABULARY,
    "n_layer": 2,
    "n_embd": 16,
    "n_head": 2,
    "n_positions": 160,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
ODD_YARN = YARN | {
    "beta_fast": 4,
    "beta_slow": 0.5,
    "truncate": False,
    "mscale": 2.0,
    "mscale_all_dim": 0.5,
}
UPPER_WINDOW = {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1}
EXPERTS = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 10}
SLIDING_AND_FULL = {"sliding_window": 20, "layer_types": ["sliding_attention", "full_attention"]}
LONGROPE = {
    "rope_type": "longrope",
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0, 1.2, 1.7],
    "long_factor": [1.1, 3.0, 9.0],
}
DELTA = {
    "head_dim": 8,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 6,
    "rope_parameters": {"rope_theta": 500.0, "partial_rotary_factor": 0.5, "mrope_section": [1, 1, 0]},
}
GEMMA4 = {"pad_token_id": 0, "head_dim": 8, "vocab_size_per_layer_input": VOCABULARY, "final_logit_softcapping": 4.0}
TOWER = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
# For each multimodal type, its text decoder's type and a tiny vision tower.
WRAPPERS: dict[str, tuple[str, dict[str, Any] | None]] = {
    "mistral3": ("mistral", TOWER | {"model_type": "pixtral", "head_dim": 8, "patch_size": 2}),
    "gemma3": ("gemma3_text", TOWER | {"image_size": 4, "patch_size": 2}),
    "gemma4": ("gemma4_text", None),
    "qwen3_5": (
        "qwen3_5_text",
        {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "patch_size": 2}
        | {"out_hidden_size": 24, "num_position_embeddings": 4},
    ),
}
# These store a norm's gain less one.
GAINS_LESS_ONE = ("gemma2", "gemma3", "qwen3_5")


def rope(scaling: dict[str, Any], theta: float = 500.0) -> dict[str, Any]:
    return {"head_dim": 16, "rope_parameters": scaling | {"rope_theta": theta}}


# A model type, its stored type and its settings.
MODELS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "llama2": ("llama", "float16", {"num_key_value_heads": 3}),
    "llama-linear": (
        "llama",
        "bfloat16",
        rope({"rope_type": "linear", "factor": 3.0}) | {"attention_bias": True, "mlp_bias": True},
    ),
    "llama3": ("llama", "bfloat16", rope(LLAMA3) | {"tie_word_embeddings": True}),
    "llama-yarn": ("llama", "bfloat16", rope(ODD_YARN)),
    "mistral": ("mistral", "bfloat16", {"sliding_window": 66}),
    "ministral": (
        "ministral",
        "bfloat16",
        {
            "head_dim": 8,
            "sliding_window": 5,
            "layer_types": ["full_attention", "sliding_attention"],
        },
    ),
    "qwen2": ("qwen2", "bfloat16", UPPER_WINDOW),
    "qwen2-yarn": ("qwen2", "bfloat16", rope(YARN) | {"tie_word_embeddings": True}),
    "qwen3": ("qwen3", "bfloat16", rope(YARN | {"attention_factor": 1.3}) | UPPER_WINDOW),
    "gemma2": (
        "gemma2",
        "bfloat16",
        {
            "head_dim": 10,
            "sliding_window": 20,
            "query_pre_attn_scalar": 7,
            "attn_logit_softcapping": 2.0,
            "final_logit_softcapping": 4.0,
        },
    ),
    "gemma2-uncapped": (
        "gemma2",
        "float32",
        {
            "head_dim": 4,
            "attention_bias": True,
            "attn_logit_softcapping": None,
            "final_logit_softcapping": None,
        },
    ),
    "gpt2": ("gpt2", "float32", {}),
    "gpt2-scaled": (
        "gpt2",
        "float16",
        {
            "n_inner": 20,
            "scale_attn_weights": False,
            "scale_attn_by_inverse_layer_idx": True,
            "reorder_and_upcast_attn": True,
        },
    ),
    "llama-dynamic": ("llama", "bfloat16", rope({"rope_type": "dynamic", "factor": 2.0})),
    "mistral3": ("mistral3", "bfloat16", {"head_dim": 8, "sliding_window": None}),
    "gemma3": (
        "gemma3",
        "bfloat16",
        SLIDING_AND_FULL
        | {"head_dim": 10, "query_pre_attn_scalar": 7}
        | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "rope_local_base_freq": 300},
    ),
    "gemma4": (
        "gemma4",
        "bfloat16",
        GEMMA4
        | {
            "num_hidden_layers": 4,
            "layer_types": ["sliding_attention", "full_attention"] * 2,
            "sliding_window": 20,
            "global_head_dim": 16,
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
            "hidden_size_per_layer_input": 6,
        },
    ),
    "gemma4-experts": (
        "gemma4_text",
        "bfloat16",
        GEMMA4
        | SLIDING_AND_FULL
        | {
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "global_head_dim": 264,
            "num_global_key_value_heads": 1,
            "attention_k_eq_v": True,
            "hidden_size_per_layer_input": 0,
            "enable_moe_block": True,
            "num_experts": 5,
            "top_k_experts": 2,
            "moe_intermediate_size": 10,
        },
    ),
    "phi3": ("phi3", "bfloat16", {"sliding_window": 20}),
    "phi4-longrope": (
        "phi3",
        "bfloat16",
        {"rope_parameters": LONGROPE, "original_max_position_embeddings": 64},
    ),
    "olmo2": ("olmo2", "float32", {"num_key_value_heads": 3}),
    "olmo3": ("olmo3", "bfloat16", SLIDING_AND_FULL | {"rope_scaling": YARN}),
    "smollm3": (
        "smollm3",
        "bfloat16",
        {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 20},
    ),
    "granite": (
        "granite",
        "bfloat16",
        {
            "embedding_multiplier": 3.0,
            "residual_multiplier": 0.6,
            "attention_multiplier": 0.2,
            "logits_scaling": 6.0,
        },
    ),
    "glm": ("glm", "bfloat16", {"head_dim": 12}),
    "glm4": ("glm4", "bfloat16", {"head_dim": 8, "attention_bias": False}),
    "mixtral": ("mixtral", "bfloat16", {"num_local_experts": 4}),
    "qwen3-moe": ("qwen3_moe", "bfloat16", EXPERTS | {"norm_topk_prob": True}),
    "qwen3-moe-sparse": ("qwen3_moe", "float16", EXPERTS | {"mlp_only_layers": [0]}),
    "gpt-oss": (
        "gpt_oss",
        "bfloat16",
        rope(ODD_YARN)
        | {"num_local_experts": 4, "num_experts_per_tok": 3}
        | {"sliding_window": 20, "swiglu_limit": 1.5},
    ),
    "qwen3.5": ("qwen3_5", "bfloat16", DELTA),
    "qwen3.5-moe": (
        "qwen3_5_moe_text",
        "bfloat16",
        DELTA | EXPERTS | {"shared_expert_intermediate_size": 10, "linear_conv_kernel_dim": 3},
    ),
}


def model_class(config: Any) -> Any:
    if config.model_type in WRAPPERS:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def make_config(model_type: str, settings: dict[str, Any]) -> Any:
    shape = CLASSIC_SHAPE if model_type == "gpt2" else SHAPE
    no_special_tokens = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"])
    settings = copy.deepcopy(shape | no_special_tokens | settings)
    if model_type in WRAPPERS:
        text_type, tower = WRAPPERS[model_type]
        settings = {"text_config": settings | {"model_type": text_type}, "vision_config": tower}
    return transformers.AutoConfig.for_model(model_type, **settings)


def write_checkpoint(folder: Path, model_type: str, dtype: str, settings: dict[str, Any]) -> None:
    """Every tensor is random, norms and biases too."""
    config = make_config(model_type, settings)
    model = model_class(config).from_config(config)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            is_gain = parameter.dim() == 1 and name.endswith(("weight", "scale"))
            parameter.normal_(float(is_gain and not model_type.startswith(GAINS_LESS_ONE)), 0.3)
        for name, buffer in model.named_buffers():
            if name.endswith("layer_scalar"):
                buffer.uniform_(0.5, 1.5)
    shard_size = "12KB" if model_type == "mistral" else "1GB"
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard_size)
    (folder / "generation_config.json").unlink()


def write_logits(folder: Path) -> None:
    """With eager attention, which alone caps scores, and no cache or generation settings."""
    model = model_class(transformers.AutoConfig.from_pretrained(folder)).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", experts_implementation="eager"
    )
    tensors, logits = {}, []
    with torch.no_grad():
        for index, length in enumerate(PROMPT_LENGTHS):
            ids = tensors[f"prompt{index}"] = torch.randint(
                VOCABULARY, (length,), dtype=torch.int32
            )
            for _ in range(NEW_TOKENS):
                logits.append(model(ids[None].long(), use_cache=False).logits[0, -1])
                ids = torch.cat([ids, logits[-1].argmax()[None].int()])
    tensors["logits"] = torch.stack(logits).reshape(len(PROMPT_LENGTHS), NEW_TOKENS, -1)
    save_file(tensors, folder / "expected.safetensors")


def main() -> None:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else FOLDER
    for seed, (name, model) in enumerate(MODELS.items()):
        torch.manual_seed(seed)
        shutil.rmtree(root / name, ignore_errors=True)
        write_checkpoint(root / name, *model)
        write_logits(root / name)


if __name__ == "__main__":
    main()
