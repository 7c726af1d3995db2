"""GPT-2, whose layers' matrices are stored as [K,N]."""

import numpy as np

from ..elementary import Floats, f32, inverse_root
from ..operations import layernorm
from .base import Decoder


class Gpt2(Decoder):
    def project(self, x: Floats, name: str) -> Floats:
        return self.product(x, self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"])

    def normalize(self, x: Floats, name: str) -> Floats:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return layernorm(x, gain, bias, self.config.epsilon)

    def scale(self, index: int) -> np.float32:
        settings = self.config.settings
        scale = inverse_root(self.config.head_size) if settings["scale_attn_weights"] else f32(1)
        return scale / f32(index + 1) if settings["scale_attn_by_inverse_layer_idx"] else scale

    def embed(self, tokens: list[int]) -> Floats:
        wte, wpe = self.weights["transformer.wte.weight"], self.weights["transformer.wpe.weight"]
        return wte[tokens] + wpe[list(self.positions)]

    def layer(self, x: Floats, index: int) -> Floats:
        name = f"transformer.h.{index}"
        thirds = self.project(self.normalize(x, f"{name}.ln_1"), f"{name}.attn.c_attn")
        q, k, v = (self.split_heads(third, index) for third in np.split(thirds, 3, axis=1))
        self.remember(index, k, v)
        x = x + self.project(self.attend(index, q), f"{name}.attn.c_proj")
        wide = self.project(self.normalize(x, f"{name}.ln_2"), f"{name}.mlp.c_fc")
        return x + self.project(self.act(wide), f"{name}.mlp.c_proj")

    def logits(self, x: Floats) -> Floats:
        return self.head(self.normalize(x, "transformer.ln_f"), "transformer.wte")
