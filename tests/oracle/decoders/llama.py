"""Llama's decoder, with or without experts. The other families but GPT-2 change parts of it."""

import numpy as np

from ..config import Config
from ..elementary import Floats, f32
from ..experts import mix_experts, route
from ..operations import rmsnorm
from ..rope import Rope
from .base import Attention, Decoder, Product, Weights


class Llama(Decoder):
    # The names of a layer's norms, for those that it has.
    before_attention: str | None = "input_layernorm"
    after_attention: str | None = None
    before_feed_forward: str | None = "post_attention_layernorm"
    after_feed_forward: str | None = None
    gains_add_one = False
    normalizes_heads = False
    pairs_neighbours = False

    def __init__(
        self, config: Config, weights: Weights, product: Product, attention: Attention
    ) -> None:
        super().__init__(config, weights, product, attention)
        self.ropes: dict[str, Rope] = {}

    def project(self, x: Floats, name: str) -> Floats:
        return self.product(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def normalize(self, x: Floats, name: str) -> Floats:
        weight = self.weights[f"{name}.weight"]
        return rmsnorm(x, weight + f32(1) if self.gains_add_one else weight, self.config.epsilon)

    def normalize_in_layer(self, x: Floats, index: int, norm: str | None) -> Floats:
        return self.normalize(x, f"model.layers.{index}.{norm}") if norm else x

    def rotate(self, heads: Floats, index: int) -> Floats:
        if not self.config.rotates(index):
            return heads
        kind = self.config.layer_type(index)
        if kind not in self.ropes:
            settings, size = self.config.rope(index), heads.shape[2]
            self.ropes[kind] = Rope(settings, size, self.prompt_length, self.pairs_neighbours)
        return self.ropes[kind].apply(heads, self.positions)

    def columns(self, n: Floats, index: int, which: str) -> Floats:
        """The product that gives "q", "k" or "v"."""
        name, config = f"model.layers.{index}.self_attn", self.config
        if f"{name}.qkv_proj.weight" not in self.weights:
            return self.project(n, f"{name}.{which}_proj")
        edges = np.cumsum([config.heads, config.key_heads]) * config.head_size
        return np.split(self.project(n, f"{name}.qkv_proj"), edges, axis=1)["qkv".index(which)]

    def rotated_heads(self, columns: Floats, index: int, which: str) -> Floats:
        heads = self.split_heads(columns, index)
        if self.normalizes_heads:
            heads = self.normalize_in_layer(heads, index, f"self_attn.{which}_norm")
        return self.rotate(heads, index)

    def value_heads(self, n: Floats, index: int) -> Floats:
        return self.split_heads(self.columns(n, index, "v"), index)

    def attention_outputs(self, n: Floats, queries: Floats, index: int) -> Floats:
        if self.config.cache_owner(index) == index:
            keys = self.rotated_heads(self.columns(n, index, "k"), index, "k")
            self.remember(index, keys, self.value_heads(n, index))
        sinks = self.weights.get(f"model.layers.{index}.self_attn.sinks")
        return self.attend(index, self.rotated_heads(queries, index, "q"), sinks)

    def self_attention(self, n: Floats, index: int) -> Floats:
        outputs = self.attention_outputs(n, self.columns(n, index, "q"), index)
        return self.project(outputs, f"model.layers.{index}.self_attn.o_proj")

    def three_products(self, n: Floats, name: str) -> Floats:
        if f"{name}.gate_up_proj.weight" in self.weights:
            gate, up = np.split(self.project(n, f"{name}.gate_up_proj"), 2, axis=1)
        else:
            gate, up = self.project(n, f"{name}.gate_proj"), self.project(n, f"{name}.up_proj")
        return self.project(self.act(gate) * up, f"{name}.down_proj")

    def expert(self, n: Floats, index: int, expert: int) -> Floats:
        return self.three_products(n, f"model.layers.{index}.mlp.experts.{expert}")

    def feed_forward(self, x: Floats, index: int) -> Floats:
        name, settings = f"model.layers.{index}.mlp", self.config.settings
        n = self.normalize_in_layer(x, index, self.before_feed_forward)
        if not self.config.has_experts(index):
            return self.three_products(n, name)
        logits = self.project(n, f"{name}.gate")
        chosen, weights = route(
            logits, settings["num_experts_per_tok"], settings.get("norm_topk_prob", True)
        )
        total = mix_experts(n, chosen, weights, lambda rows, e: self.expert(rows, index, e))
        return self.with_shared_expert(total, n, name)

    def with_shared_expert(self, total: Floats, n: Floats, name: str) -> Floats:
        return total

    def add_branch(self, x: Floats, branch: Floats) -> Floats:
        return x + branch

    def embed(self, tokens: list[int]) -> Floats:
        return self.weights["model.embed_tokens.weight"][tokens]

    def layer(self, x: Floats, index: int) -> Floats:
        a = self.self_attention(self.normalize_in_layer(x, index, self.before_attention), index)
        x = self.add_branch(x, self.normalize_in_layer(a, index, self.after_attention))
        f = self.feed_forward(x, index)
        return self.add_branch(x, self.normalize_in_layer(f, index, self.after_feed_forward))

    def logits(self, x: Floats) -> Floats:
        return self.head(self.normalize(x, "model.norm"), "model.embed_tokens")
