"""Reads a config.json, with the defaults that docs/models.md gives each family."""

from dataclasses import dataclass
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]

LLAMA: Json = {
    "tie_word_embeddings": False,
    "rms_norm_eps": 1e-6,
    "rope_theta": 10000,
    "hidden_act": "silu",
}
DEFAULTS: dict[str, Json] = {
    "llama": LLAMA,
    "mistral": LLAMA | {"num_key_value_heads": 8, "sliding_window": 4096},
    "ministral": LLAMA | {"num_key_value_heads": 8, "sliding_window": 4096},
    "qwen2": LLAMA | {"num_key_value_heads": 32},
    "qwen3": LLAMA | {"num_key_value_heads": 32, "head_dim": 128},
    "gemma2": {
        **LLAMA,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "tie_word_embeddings": True,
        "hidden_activation": "gelu_pytorch_tanh",
        "attn_logit_softcapping": 50,
        "final_logit_softcapping": 30,
        "sliding_window": 4096,
        "query_pre_attn_scalar": 256,
    },
    "gpt2": {
        "tie_word_embeddings": True,
        "activation_function": "gelu_new",
        "layer_norm_epsilon": 1e-5,
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
    },
}


@dataclass(frozen=True)
class Config:
    """What the families spell in different ways. `settings` has the rest, with its defaults."""

    settings: Json
    family: str
    layers: int
    hidden: int
    feed_forward: int
    heads: int
    key_heads: int
    head_size: int
    epsilon: float
    activation: str

    def rope(self) -> Json:
        given: Json = (
            self.settings.get("rope_parameters") or self.settings.get("rope_scaling") or {}
        )
        kind = given.get("type", "default")
        return {"rope_theta": self.settings["rope_theta"], "rope_type": kind} | given

    def window(self, layer: int) -> int | None:
        settings = self.settings
        if settings.get("layer_types"):
            slides = settings["layer_types"][layer] == "sliding_attention"
        elif self.family in ("qwen2", "qwen3"):
            slides = settings.get("use_sliding_window") and layer >= settings["max_window_layers"]
        elif self.family == "gemma2":
            slides = layer % 2 == 0
        else:
            slides = self.family in ("mistral", "ministral")
        return settings["sliding_window"] if slides else None


def read_config(given: Json) -> Config:
    family = given["model_type"]
    settings = DEFAULTS[family] | given
    if family == "gpt2":
        hidden, heads = settings["n_embd"], settings["n_head"]
        return Config(
            settings,
            family,
            layers=settings["n_layer"],
            hidden=hidden,
            feed_forward=settings.get("n_inner") or 4 * hidden,
            heads=heads,
            key_heads=heads,
            head_size=hidden // heads,
            epsilon=settings["layer_norm_epsilon"],
            activation=settings["activation_function"],
        )
    hidden, heads = settings["hidden_size"], settings["num_attention_heads"]
    return Config(
        settings,
        family,
        layers=settings["num_hidden_layers"],
        hidden=hidden,
        feed_forward=settings["intermediate_size"],
        heads=heads,
        key_heads=settings.get("num_key_value_heads") or heads,
        head_size=settings.get("head_dim") or hidden // heads,
        epsilon=settings["rms_norm_eps"],
        activation=settings["hidden_activation" if family == "gemma2" else "hidden_act"],
    )
