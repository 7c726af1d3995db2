"""Patches a tiny random model of each architecture of transformers, and checks what was promised.

python tests/bench/patch_families.py [MODEL_TYPE...]

It exits 1 if a model that `patch` accepts is wrong, or has other bits in a batch or with a cache.
"""

import collections
import contextlib
import copy
import sys
from typing import Any

import reprofarm
import torch
import transformers
from transformers.models.auto import modeling_auto

KINDS: dict[str, dict[str, str]] = {
    "AutoModelForCausalLM": modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    "AutoModelForMaskedLM": modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    "AutoModelForImageClassification": modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES,
}
SIZES = {
    4: "num_hidden_layers decoder_layers num_attention_heads decoder_attention_heads "
    "num_key_value_heads num_experts num_local_experts n_routed_experts linear_num_value_heads",
    1: "n_group topk_group first_k_dense_replace pad_token_id",
    2: "num_experts_per_tok linear_num_key_heads",
    8: "rotary_dim qk_rope_head_dim qk_nope_head_dim sliding_window attention_chunk_size",
    16: "head_dim v_head_dim kv_lora_rank q_lora_rank linear_key_head_dim linear_value_head_dim",
    64: "hidden_size embedding_size intermediate_size moe_intermediate_size ffn_dim "
    "ffn_hidden_size decoder_ffn_dim shared_expert_intermediate_size word_embed_proj_dim dff",
    300: "vocab_size",
}
MOST_WEIGHTS = 30e6


def tiny_config(model_type: str, is_decoder: bool) -> Any:
    default = transformers.AutoConfig.for_model(model_type)
    changes: dict[str, Any] = {"is_decoder": is_decoder} if hasattr(default, "is_decoder") else {}
    for size, names in SIZES.items():
        for name in names.split():
            name = default.attribute_map.get(name, name)
            if isinstance(vars(default).get(name), int):
                changes[name] = size
    if "qk_rope_head_dim" in changes:
        changes.pop("head_dim", None)
    return transformers.AutoConfig.for_model(model_type, **changes)


def stock_model(kind: str, model_type: str) -> Any:
    config = tiny_config(model_type, is_decoder=kind == "AutoModelForCausalLM")
    with torch.device("meta"):
        if getattr(transformers, kind).from_config(config).num_parameters() > MOST_WEIGHTS:
            raise ValueError("its config cannot be made small in this way")
    torch.manual_seed(0)
    options = {"attn_implementation": "eager", "dtype": torch.float32}
    model = getattr(transformers, kind).from_config(config, **options).eval()
    # Weights that start as zeros would hide mistakes, and make a router's experts tie.
    for weight in model.parameters():
        weight += 0.02 * torch.randn_like(weight)
    return model


def batched(model: Any, x: torch.Tensor, side: str) -> Any:
    """The logits of x[1], beside x[0]. Of text, it takes 11 tokens and pads them on that side."""
    if x.is_floating_point():
        return model(x).logits[1]
    mask = torch.ones_like(x)
    mask[1, 11:] = 0
    x = x.masked_fill(mask == 0, getattr(model.config, "pad_token_id", None) or 1)
    if side == "left":
        x[1], mask[1] = x[1].roll(-11), mask[1].roll(-11)
    return model(x, attention_mask=mask).logits[1, mask[1] == 1]


def stepped(model: Any, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The logits of three new tokens, with a cache and without."""
    options = {"min_new_tokens": 3, "max_new_tokens": 3, "do_sample": False}
    out = model.generate(x, output_logits=True, return_dict_in_generate=True, **options)
    return torch.cat(out.logits), model(out.sequences[:, :-1]).logits[0, -3:]


def is_close(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool((a - b).norm() <= 1e-4 * b.norm())


@torch.no_grad()
def check(kind: str, model_type: str) -> str:
    try:
        stock = stock_model(kind, model_type)
        size = getattr(stock.config, "image_size", 64)
        is_text = "LM" in kind
        x = torch.randint(5, 200, (2, 20)) if is_text else torch.randn(2, 3, size, size)
        alone = x[1:, :11] if is_text else x[1:]
        expected = stock(alone).logits[0]
    except Exception:
        return "not built"
    # Bits are compared only where the stock model computes one function in both ways.
    sides, has_cache = [], False
    for side in ("left", "right") if is_text else ("right",):
        with contextlib.suppress(Exception):
            sides += [side] if is_close(batched(stock, x, side), expected) else []
    with contextlib.suppress(Exception):
        has_cache = kind == "AutoModelForCausalLM" and is_close(*stepped(stock, alone))
    try:
        model = reprofarm.patch(copy.deepcopy(stock), "ordered")
        actual = model(alone).logits[0]
        faults = [] if is_close(actual, expected) else ["its logits"]
        faults += [f"{it} padding" for it in sides if not batched(model, x, it).equal(actual)]
        faults += ["the cache"] if has_cache and not torch.equal(*stepped(model, alone)) else []
    except reprofarm.Error as error:
        return f"refused: {error}"
    except Exception as error:
        return f"wrong: {error!r}"
    return f"wrong: {', '.join(faults)}" if faults else "same bits"


def main() -> int:
    counts = collections.Counter[str]()
    for kind, names in KINDS.items():
        for model_type in names:
            if model_type in (sys.argv[1:] or names):
                outcome = check(kind, model_type)
                counts[outcome.split(":")[0]] += 1
                print(f"{kind} {model_type}: {outcome}", flush=True)
    print(dict(counts))
    return 1 if counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
