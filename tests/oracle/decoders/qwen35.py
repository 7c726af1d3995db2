"""Qwen3.5, with its gated attention, gated delta layers and shared expert."""

import numpy as np

from ..config import DELTA, Config
from ..delta import DeltaState
from ..elementary import Floats, exp, fma32
from ..operations import rmsnorm, sigmoid, silu, softplus
from .base import Attention, Product, Weights
from .variants import Qwen3


class Qwen35(Qwen3):
    gains_add_one = True

    def __init__(
        self, config: Config, weights: Weights, product: Product, attention: Attention
    ) -> None:
        super().__init__(config, weights, product, attention)
        keys = ("linear_num_value_heads", "linear_key_head_dim", "linear_value_head_dim")
        self.states = {
            index: DeltaState(
                weights[f"model.layers.{index}.linear_attn.conv1d.weight"],
                *(config.settings[key] for key in keys),
            )
            for index in range(config.layers)
            if config.layer_type(index) == DELTA
        }

    def delta_layer(self, n: Floats, index: int) -> Floats:
        name = f"model.layers.{index}.linear_attn"
        m, z, b, a = (self.project(n, f"{name}.in_proj_{it}") for it in ("qkv", "z", "b", "a"))
        rates, steps = (
            exp(self.weights[f"{name}.A_log"]),
            softplus(a + self.weights[f"{name}.dt_bias"]),
        )
        o = self.states[index].advance(m, sigmoid(b), exp(-(rates * steps)))
        o = rmsnorm(o, self.weights[f"{name}.norm.weight"], self.config.epsilon)
        return self.project(o.reshape(z.shape) * silu(z), f"{name}.out_proj")

    def attention_outputs(self, n: Floats, queries: Floats, index: int) -> Floats:
        halves = np.split(queries.reshape(len(n), self.config.heads, -1), 2, axis=2)
        queries, gates = (half.reshape(len(n), -1) for half in halves)
        return super().attention_outputs(n, queries, index) * sigmoid(gates)

    def self_attention(self, n: Floats, index: int) -> Floats:
        if index in self.states:
            return self.delta_layer(n, index)
        return super().self_attention(n, index)

    def with_shared_expert(self, total: Floats, n: Floats, name: str) -> Floats:
        weight = sigmoid(self.project(n, f"{name}.shared_expert_gate"))
        return fma32(self.three_products(n, f"{name}.shared_expert"), weight, total)
