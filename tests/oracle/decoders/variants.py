"""The families that differ from Llama in a step or two."""

import numpy as np

from ..elementary import Floats, exp, f32
from .llama import Llama


class Qwen3(Llama):
    normalizes_heads = True


class Olmo(Llama):
    before_attention = before_feed_forward = None
    after_attention = "post_attention_layernorm"
    after_feed_forward = "post_feedforward_layernorm"

    def rotated_heads(self, columns: Floats, index: int, which: str) -> Floats:
        columns = self.normalize_in_layer(columns, index, f"self_attn.{which}_norm")
        return super().rotated_heads(columns, index, which)


class Glm(Llama):
    pairs_neighbours = True


class Glm4(Glm):
    after_attention = "post_self_attn_layernorm"
    after_feed_forward = "post_mlp_layernorm"


class Granite(Llama):
    def factor(self, key: str) -> np.float32:
        return f32(self.config.settings.get(key, 1))

    def scale(self, index: int) -> np.float32:
        return self.factor("attention_multiplier")

    def embed(self, tokens: list[int]) -> Floats:
        return super().embed(tokens) * self.factor("embedding_multiplier")

    def add_branch(self, x: Floats, branch: Floats) -> Floats:
        return x + branch * self.factor("residual_multiplier")

    def logits(self, x: Floats) -> Floats:
        return super().logits(x) * (f32(1) / self.factor("logits_scaling"))


class GptOss(Llama):
    def three_products(self, n: Floats, name: str) -> Floats:
        limit, alpha = (f32(self.config.settings[key]) for key in ("swiglu_limit", "swiglu_alpha"))
        both = self.project(n, f"{name}.gate_up_proj")
        g, u = np.minimum(both[:, 0::2], limit), np.clip(both[:, 1::2], -limit, limit)
        gated = (g / (f32(1) + exp(-(g * alpha)))) * (u + f32(1))
        return self.project(gated, f"{name}.down_proj")
