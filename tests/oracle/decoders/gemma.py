"""Gemma 2, 3 and 4."""

import numpy as np

from ..elementary import Floats, f32, inverse_root, root
from ..experts import mix_experts, route
from ..operations import rmsnorm, softcap
from .llama import Llama


class Gemma(Llama):
    after_attention = "post_attention_layernorm"
    before_feed_forward = "pre_feedforward_layernorm"
    after_feed_forward = "post_feedforward_layernorm"
    gains_add_one = True

    def scale(self, index: int) -> np.float32:
        return inverse_root(self.config.settings["query_pre_attn_scalar"])

    def embed(self, tokens: list[int]) -> Floats:
        return super().embed(tokens) * root(self.config.hidden)

    def logits(self, x: Floats) -> Floats:
        return softcap(super().logits(x), self.config.settings["final_logit_softcapping"])


class Gemma2(Gemma):
    def cap(self) -> float | None:
        cap: float | None = self.config.settings["attn_logit_softcapping"]
        return cap


class Gemma3(Gemma):
    normalizes_heads = True


class Gemma4(Gemma3):
    gains_add_one = False

    def scale(self, index: int) -> np.float32:
        return f32(1)

    def embed(self, tokens: list[int]) -> Floats:
        self.tokens = tokens
        return super().embed(tokens)

    def value_heads(self, n: Floats, index: int) -> Floats:
        which = "k" if self.config.values_are_keys(index) else "v"
        heads = self.split_heads(self.columns(n, index, which), index)
        return rmsnorm(heads, np.ones(heads.shape[2], f32), self.config.epsilon)

    def routed(self, x: Floats, index: int) -> Floats:
        router, config = f"model.layers.{index}.router", self.config
        scaled = rmsnorm(x, self.weights[f"{router}.scale"], config.epsilon) * inverse_root(
            config.hidden
        )
        logits = self.project(scaled, f"{router}.proj")
        chosen, weights = route(logits, config.settings["top_k_experts"], renormalises=True)
        weights = weights * self.weights[f"{router}.per_expert_scale"][chosen]
        n = self.normalize_in_layer(x, index, "pre_feedforward_layernorm_2")
        return mix_experts(n, chosen, weights, lambda rows, e: self.expert(rows, index, e))

    def feed_forward(self, x: Floats, index: int) -> Floats:
        name = f"model.layers.{index}"
        n = self.normalize_in_layer(x, index, self.before_feed_forward)
        f = self.three_products(n, f"{name}.mlp")
        if not self.config.settings.get("enable_moe_block"):
            return f
        f = self.normalize(f, f"{name}.post_feedforward_layernorm_1")
        return f + self.normalize(self.routed(x, index), f"{name}.post_feedforward_layernorm_2")

    def layer_input(self, index: int, width: int) -> Floats:
        own = slice(index * width, (index + 1) * width)
        projection = self.weights["model.per_layer_model_projection.weight"][own]
        p = self.product(self.embed(self.tokens), projection, None) * inverse_root(
            self.config.hidden
        )
        t = self.weights["model.embed_tokens_per_layer.weight"][self.tokens, own] * root(width)
        return (self.normalize(p, "model.per_layer_projection_norm") + t) * root(0.5)

    def layer(self, x: Floats, index: int) -> Floats:
        name, x = f"model.layers.{index}", super().layer(x, index)
        if width := self.config.settings["hidden_size_per_layer_input"]:
            gate = self.act(self.project(x, f"{name}.per_layer_input_gate"))
            out = self.project(
                self.layer_input(index, width) * gate, f"{name}.per_layer_projection"
            )
            x = x + self.normalize(out, f"{name}.post_per_layer_input_norm")
        return x * self.weights[f"{name}.layer_scalar"]
