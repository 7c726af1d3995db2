"""Has transformers write a small checkpoint of each family, with its logits in FP32.

It needs torch and transformers. The tests read what it leaves in tests/data/families.

    python tests/oracle/make_families.py
"""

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
}


def write_checkpoint(folder: Path, model_type: str, dtype: str, settings: dict[str, Any]) -> None:
    """Every tensor is random, norms and biases too."""
    shape = CLASSIC_SHAPE if model_type == "gpt2" else SHAPE
    no_special_tokens = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"])
    config = transformers.AutoConfig.for_model(model_type, **(shape | no_special_tokens | settings))
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            is_gain = parameter.dim() == 1 and name.endswith("weight") and model_type != "gemma2"
            parameter.normal_(1.0 if is_gain else 0.0, 0.3)
    shard_size = "12KB" if model_type == "mistral" else "1GB"
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard_size)
    (folder / "generation_config.json").unlink()


def write_logits(folder: Path) -> None:
    """With eager attention, which alone caps scores, and no cache or generation settings."""
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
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
