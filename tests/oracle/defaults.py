"""The values that each family gives the keys that its config.json leaves out."""

from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]

LLAMA: Json = {
    "tie_word_embeddings": False,
    "rms_norm_eps": 1e-6,
    "rope_theta": 10000,
    "hidden_act": "silu",
    "max_position_embeddings": 2048,
}
MISTRAL = LLAMA | {"num_key_value_heads": 8, "sliding_window": 4096}
QWEN35 = LLAMA | {
    "head_dim": 256,
    "partial_rotary_factor": 0.25,
    "full_attention_interval": 4,
    "linear_conv_kernel_dim": 4,
}
GEMMA = LLAMA | {
    "num_key_value_heads": 4,
    "head_dim": 256,
    "tie_word_embeddings": True,
    "hidden_activation": "gelu_pytorch_tanh",
    "sliding_window": 4096,
    "query_pre_attn_scalar": 256,
    "final_logit_softcapping": None,
}
GLM = LLAMA | {
    "num_key_value_heads": 2,
    "head_dim": 128,
    "rms_norm_eps": 1.5625e-7,
    "attention_bias": True,
    "partial_rotary_factor": 0.5,
}
DEFAULTS: dict[str, Json] = {
    "llama": LLAMA,
    "mistral": MISTRAL,
    "ministral": MISTRAL,
    "mixtral": {
        **MISTRAL,
        "sliding_window": None,
        "rms_norm_eps": 1e-5,
        "rope_theta": 1e6,
        "num_experts_per_tok": 2,
    },
    "qwen2": LLAMA | {"num_key_value_heads": 32},
    "qwen3": LLAMA | {"num_key_value_heads": 32, "head_dim": 128},
    "qwen3_moe": LLAMA | {"num_key_value_heads": 4, "norm_topk_prob": False},
    "qwen3_5_text": QWEN35 | {"num_key_value_heads": 4},
    "qwen3_5_moe_text": QWEN35 | {"num_key_value_heads": 2},
    "gemma2": GEMMA | {"attn_logit_softcapping": 50, "final_logit_softcapping": 30},
    "gemma3_text": GEMMA | {"rope_theta": 1e6, "rope_local_base_freq": 1e4},
    "gemma4_text": {
        **GEMMA,
        "global_head_dim": 512,
        "sliding_window": 512,
        "hidden_size_per_layer_input": 256,
        "rope_parameters": {
            "sliding_attention": {"rope_theta": 1e4},
            "full_attention": {
                "rope_type": "proportional",
                "partial_rotary_factor": 0.25,
                "rope_theta": 1e6,
            },
        },
    },
    "phi3": LLAMA | {"rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096},
    "olmo2": LLAMA | {"rms_norm_eps": 1e-5},
    "olmo3": LLAMA | {"rms_norm_eps": 1e-5, "rope_theta": 5e5, "sliding_window": 4096},
    "smollm3": {
        **LLAMA,
        "num_key_value_heads": 4,
        "tie_word_embeddings": True,
        "rope_theta": 2e6,
        "no_rope_layer_interval": 4,
    },
    "granite": LLAMA,
    "glm": GLM,
    "glm4": GLM,
    "gpt_oss": {
        **LLAMA,
        "num_key_value_heads": 8,
        "head_dim": 64,
        "rms_norm_eps": 1e-5,
        "attention_bias": True,
        "sliding_window": 128,
        "swiglu_alpha": 1.702,
        "swiglu_limit": 7,
        "rope_theta": 150000,
        "rope_parameters": {
            "rope_type": "yarn",
            "factor": 32,
            "truncate": False,
            "original_max_position_embeddings": 4096,
        },
    },
    "gpt2": {
        "tie_word_embeddings": True,
        "activation_function": "gelu_new",
        "layer_norm_epsilon": 1e-5,
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
    },
}
