"""Reads a config.json, and gives the settings of each layer."""

from dataclasses import dataclass

from .defaults import DEFAULTS, Json

SLIDING, FULL, DELTA = "sliding_attention", "full_attention", "linear_attention"
# In these families, every so many layers has no window.
WINDOW_PERIODS = {"gemma2": 2, "gemma3_text": 6, "gemma4_text": 6, "olmo3": 4, "gpt_oss": 2}
# In these, a layer with a window has an unscaled RoPE with this key's theta.
WINDOW_THETAS = {"gemma3_text": "rope_local_base_freq", "olmo3": "rope_theta"}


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

    def layer_type(self, layer: int) -> str:
        settings = self.settings
        if self.family == "gemma4_text" and layer == self.layers - 1:
            return FULL
        if settings.get("layer_types"):
            return str(settings["layer_types"][layer])
        if "full_attention_interval" in settings:
            return DELTA if (layer + 1) % settings["full_attention_interval"] else FULL
        if self.family in WINDOW_PERIODS:
            slides = (layer + 1) % settings.get(
                "sliding_window_pattern", WINDOW_PERIODS[self.family]
            )
        elif self.family in ("qwen2", "qwen3"):
            slides = settings.get("use_sliding_window") and layer >= settings["max_window_layers"]
        elif self.family == "qwen3_moe":
            slides = settings.get("use_sliding_window")
        elif self.family == "smollm3":
            slides = settings.get("use_sliding_window") and not self.rotates(layer)
        else:
            slides = self.family in ("mistral", "ministral", "mixtral", "phi3")
        return SLIDING if slides else FULL

    def window(self, layer: int) -> int | None:
        return self.settings.get("sliding_window") if self.layer_type(layer) == SLIDING else None

    def rotates(self, layer: int) -> bool:
        if self.family != "smollm3":
            return True
        listed = self.settings.get("no_rope_layers")
        return bool(
            listed[layer] if listed else (layer + 1) % self.settings["no_rope_layer_interval"]
        )

    def rope(self, layer: int) -> Json:
        """The layer's `rope_parameters`, as transformers 5 would write them."""
        settings, kind = self.settings, self.layer_type(layer)
        given: Json = settings.get("rope_scaling") or settings.get("rope_parameters") or {}
        if kind in given:
            given = given[kind]
        elif kind == SLIDING and self.family in WINDOW_THETAS:
            given = {"rope_theta": settings[WINDOW_THETAS[self.family]]}
        context = settings["max_position_embeddings"]
        usual = {
            "rope_type": given.get("type", "default"),
            "rope_theta": settings["rope_theta"],
            "partial_rotary_factor": settings.get("partial_rotary_factor", 1),
            "max_position_embeddings": context,
        }
        original = "original_max_position_embeddings"
        return usual | given | {original: settings.get(original) or given.get(original, context)}

    def is_global(self, layer: int) -> bool:
        """Whether it is one of Gemma 4's layers without a window, whose heads are their own."""
        return self.family == "gemma4_text" and self.layer_type(layer) == FULL

    def head_size_of(self, layer: int) -> int:
        if "per_layer_config" in self.settings:
            own = self.settings["per_layer_config"].get(str(layer), {})
            return int(own.get("head_dim", self.head_size))
        return self.settings["global_head_dim"] if self.is_global(layer) else self.head_size

    def values_are_keys(self, layer: int) -> bool:
        return self.is_global(layer) and bool(self.settings.get("attention_k_eq_v"))

    def cache_owner(self, layer: int) -> int:
        """The layer whose keys and values this one attends to."""
        owners = range(self.layers - self.settings.get("num_kv_shared_layers", 0))
        if layer in owners:
            return layer
        return max(owner for owner in owners if self.layer_type(owner) == self.layer_type(layer))

    def has_experts(self, layer: int) -> bool:
        return (
            bool(self.settings.get("num_local_experts") or self.settings.get("num_experts"))
            and layer not in self.settings.get("mlp_only_layers", ())
            and (layer + 1) % self.settings.get("decoder_sparse_step", 1) == 0
        )


def read_config(given: Json) -> Config:
    if "text_config" in given:
        is_tied = given.get("tie_word_embeddings", not given["model_type"].startswith("qwen3_5"))
        given = given["text_config"] | {"tie_word_embeddings": is_tied}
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
        feed_forward=settings.get("intermediate_size", 0),
        heads=heads,
        key_heads=settings.get("num_key_value_heads") or heads,
        head_size=settings.get("head_dim") or hidden // heads,
        epsilon=settings["rms_norm_eps"],
        activation=settings["hidden_activation" if family.startswith("gemma") else "hidden_act"],
    )
