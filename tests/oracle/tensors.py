"""The tensors of a seeded model, in the order that numbers them."""

from collections.abc import Iterator
from typing import TypeAlias

from .config import DELTA, Config
from .decoders import DECODERS
from .decoders.llama import Llama

# Names and shapes. Where a name comes again, those are further rows of the same tensor.
Tensors: TypeAlias = Iterator[tuple[str, tuple[int, ...]]]


def module(name: str, *shape: int, bias: bool = False) -> Tensors:
    yield f"{name}.weight", shape
    if bias:
        yield f"{name}.bias", shape[:1]


def gpt2_tensors(config: Config) -> Tensors:
    hidden, wide = config.hidden, config.feed_forward
    yield from module("transformer.wte", config.settings["vocab_size"], hidden)
    yield from module("transformer.wpe", config.settings["n_positions"], hidden)
    for index in range(config.layers):
        name = f"transformer.h.{index}"
        yield from module(f"{name}.ln_1", hidden, bias=True)
        yield from module(f"{name}.attn.c_attn", 3 * hidden, hidden, bias=True)
        yield from module(f"{name}.attn.c_proj", hidden, hidden, bias=True)
        yield from module(f"{name}.ln_2", hidden, bias=True)
        yield from module(f"{name}.mlp.c_fc", wide, hidden, bias=True)
        yield from module(f"{name}.mlp.c_proj", hidden, wide, bias=True)
    yield from module("transformer.ln_f", hidden, bias=True)


def norm(layer: str, name: str | None, size: int) -> Tensors:
    if name:
        yield from module(f"{layer}.{name}", size)


def attention(config: Config, index: int, name: str) -> Tensors:
    hidden, family, settings = config.hidden, config.family, config.settings
    size, has_cache = config.head_size_of(index), config.cache_owner(index) == index
    key_heads = (
        settings["num_global_key_value_heads"]
        if config.values_are_keys(index)
        else config.key_heads
    )
    queries, keys = config.heads * size, key_heads * size
    bias = family == "qwen2" or settings.get("attention_bias", False)
    if family == "phi3":
        yield from module(f"{name}.qkv_proj", queries + 2 * keys, hidden)
    else:
        for rows in [size] * 2 * config.heads if family.startswith("qwen3_5") else [queries]:
            yield from module(f"{name}.q_proj", rows, hidden, bias=bias)
        if has_cache:
            yield from module(f"{name}.k_proj", keys, hidden, bias=bias)
        if has_cache and not config.values_are_keys(index):
            yield from module(f"{name}.v_proj", keys, hidden, bias=bias)
    if family.startswith(("qwen3", "gemma3", "gemma4", "olmo")):
        yield from module(f"{name}.q_norm", queries if family.startswith("olmo") else size)
        if has_cache:
            yield from module(f"{name}.k_norm", keys if family.startswith("olmo") else size)
    if family == "gpt_oss":
        yield f"{name}.sinks", (config.heads,)
    out_bias = bias and family not in ("qwen2", "glm", "glm4")
    yield from module(f"{name}.o_proj", hidden, queries, bias=out_bias)


def delta_layer(config: Config, name: str) -> Tensors:
    hidden, settings = config.hidden, config.settings
    heads, size = settings["linear_num_value_heads"], settings["linear_value_head_dim"]
    columns = 2 * settings["linear_num_key_heads"] * settings["linear_key_head_dim"] + heads * size
    for which, rows in (("qkv", columns), ("z", heads * size), ("b", heads), ("a", heads)):
        yield from module(f"{name}.in_proj_{which}", rows, hidden)
    yield from module(f"{name}.conv1d", columns, settings["linear_conv_kernel_dim"])
    yield f"{name}.A_log", (heads,)
    yield f"{name}.dt_bias", (heads,)
    yield from module(f"{name}.norm", size)
    yield from module(f"{name}.out_proj", hidden, heads * size)


def feed_forward(config: Config, name: str, wide: int) -> Tensors:
    yield from module(f"{name}.gate_proj", wide, config.hidden)
    yield from module(f"{name}.up_proj", wide, config.hidden)
    yield from module(f"{name}.down_proj", config.hidden, wide)


def gpt_oss_experts(config: Config, name: str) -> Tensors:
    hidden, wide = config.hidden, config.feed_forward
    count = config.settings["num_local_experts"]
    yield from module(f"{name}.gate", count, hidden, bias=True)
    for expert in range(count):
        yield from module(f"{name}.experts.{expert}.gate_up_proj", 2 * wide, hidden, bias=True)
    for expert in range(count):
        yield from module(f"{name}.experts.{expert}.down_proj", hidden, wide, bias=True)


def experts(config: Config, layer: str) -> Tensors:
    hidden, settings = config.hidden, config.settings
    count = settings.get("num_local_experts") or settings["num_experts"]
    wide = settings.get("moe_intermediate_size", config.feed_forward)
    if config.family == "gemma4_text":
        yield from module(f"{layer}.post_feedforward_layernorm_1", hidden)
        yield f"{layer}.router.scale", (hidden,)
        yield from module(f"{layer}.router.proj", count, hidden)
        yield f"{layer}.router.per_expert_scale", (count,)
        yield from module(f"{layer}.pre_feedforward_layernorm_2", hidden)
    else:
        yield from module(f"{layer}.mlp.gate", count, hidden)
    for expert in range(count):
        yield from feed_forward(config, f"{layer}.mlp.experts.{expert}", wide)
    if config.family == "gemma4_text":
        yield from module(f"{layer}.post_feedforward_layernorm_2", hidden)
    if config.family == "qwen3_5_moe_text":
        yield from module(f"{layer}.mlp.shared_expert_gate", 1, hidden)
        yield from feed_forward(config, f"{layer}.mlp.shared_expert", wide)


def layer_tensors(config: Config, index: int) -> Tensors:
    hidden, name, decoder = config.hidden, f"model.layers.{index}", DECODERS[config.family]
    assert issubclass(decoder, Llama)
    yield from norm(name, decoder.before_attention, hidden)
    if config.layer_type(index) == DELTA:
        yield from delta_layer(config, f"{name}.linear_attn")
    else:
        yield from attention(config, index, f"{name}.self_attn")
    yield from norm(name, decoder.after_attention, hidden)
    yield from norm(name, decoder.before_feed_forward, hidden)
    if config.family == "gemma4_text" or not config.has_experts(index):
        yield from feed_forward(config, f"{name}.mlp", config.feed_forward)
    if config.family == "gpt_oss":
        yield from gpt_oss_experts(config, f"{name}.mlp")
    elif config.has_experts(index):
        yield from experts(config, name)
    yield from norm(name, decoder.after_feed_forward, hidden)
    if width := config.settings.get("hidden_size_per_layer_input"):
        yield from module("model.per_layer_model_projection", width, hidden)
        yield from module(f"{name}.per_layer_input_gate", width, hidden)
        yield from module(f"{name}.per_layer_projection", hidden, width)
        yield from module(f"{name}.post_per_layer_input_norm", hidden)
    if config.family == "gemma4_text":
        yield f"{name}.layer_scalar", (1,)


def llama_tensors(config: Config) -> Tensors:
    """For every family but GPT-2."""
    yield from module("model.embed_tokens", config.settings["vocab_size"], config.hidden)
    if width := config.settings.get("hidden_size_per_layer_input"):
        rows = config.settings["vocab_size_per_layer_input"]
        yield from module("model.embed_tokens_per_layer", rows, config.layers * width)
        yield from module("model.per_layer_projection_norm", width)
    for index in range(config.layers):
        yield from layer_tensors(config, index)
    yield from module("model.norm", config.hidden)


def tensors(config: Config) -> Tensors:
    yield from gpt2_tensors(config) if config.family == "gpt2" else llama_tensors(config)
    if not config.settings["tie_word_embeddings"]:
        yield from module("lm_head", config.settings["vocab_size"], config.hidden)
