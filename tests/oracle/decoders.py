"""The decoder of each family. Weights have the names and the layout of a checkpoint's."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .config import Config
from .elementary import Floats, f32
from .operations import gelu, layernorm, rmsnorm, silu, softcap
from .rope import Rope

Weights: TypeAlias = dict[str, Floats]
Product: TypeAlias = Callable[[Floats, Floats, Floats | None], Floats]
Attention: TypeAlias = Callable[
    [Floats, Floats, Floats, range, np.float32, int | None, float | None], Floats
]

ACTIVATIONS = {"silu": silu, "gelu_new": gelu, "gelu_pytorch_tanh": gelu}


def inverse_root(value: float) -> np.float32:
    root: np.float32 = np.sqrt(f32(value))
    return f32(1) / root


class Decoder(ABC):
    """One sequence, with its keys and values so far."""

    def __init__(
        self, config: Config, weights: Weights, product: Product, attention: Attention
    ) -> None:
        self.config, self.weights = config, weights
        self.product, self.attention = product, attention
        self.act = ACTIVATIONS[config.activation]
        empty: Floats = np.zeros((0, config.key_heads, config.head_size), f32)
        self.keys, self.values = [empty] * config.layers, [empty] * config.layers
        self.positions = range(0)

    @abstractmethod
    def embed(self, tokens: list[int]) -> Floats: ...

    @abstractmethod
    def layer(self, x: Floats, index: int) -> Floats: ...

    @abstractmethod
    def logits(self, x: Floats) -> Floats: ...

    def split_heads(self, x: Floats) -> Floats:
        return x.reshape(len(x), -1, self.config.head_size)

    def attend(
        self,
        index: int,
        q: Floats,
        k: Floats,
        v: Floats,
        scale: np.float32,
        cap: float | None = None,
    ) -> Floats:
        """The heads' outputs side by side."""
        keys = self.keys[index] = np.concatenate([self.keys[index], k])
        values = self.values[index] = np.concatenate([self.values[index], v])
        out = self.attention(q, keys, values, self.positions, scale, self.config.window(index), cap)
        return out.reshape(len(q), -1)

    def head(self, x: Floats, embedding: str) -> Floats:
        name = embedding if self.config.settings["tie_word_embeddings"] else "lm_head"
        return self.product(x, self.weights[f"{name}.weight"], None)

    @np.errstate(all="ignore")
    def step(self, tokens: list[int]) -> Floats:
        """Appends the tokens and gives the last one's logits."""
        self.positions = range(self.positions.stop, self.positions.stop + len(tokens))
        x = self.embed(tokens)
        for index in range(self.config.layers):
            x = self.layer(x, index)
        return self.logits(x[-1:]).ravel()


class Llama(Decoder):
    """Mistral and Qwen2 too."""

    def __init__(
        self, config: Config, weights: Weights, product: Product, attention: Attention
    ) -> None:
        super().__init__(config, weights, product, attention)
        self.rope = Rope(config.rope(), config.head_size)
        self.scale = inverse_root(config.head_size)
        self.cap: float | None = None

    def project(self, x: Floats, name: str) -> Floats:
        return self.product(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def normalize(self, x: Floats, name: str) -> Floats:
        return rmsnorm(x, self.weights[f"{name}.weight"], self.config.epsilon)

    def heads(self, n: Floats, name: str, which: str) -> Floats:
        return self.split_heads(self.project(n, f"{name}.{which}_proj"))

    def self_attention(self, n: Floats, index: int) -> Floats:
        name = f"model.layers.{index}.self_attn"
        q, k, v = (self.heads(n, name, which) for which in "qkv")
        q, k = self.rope.apply(q, self.positions), self.rope.apply(k, self.positions)
        return self.project(self.attend(index, q, k, v, self.scale, self.cap), f"{name}.o_proj")

    def feed_forward(self, n: Floats, index: int) -> Floats:
        name = f"model.layers.{index}.mlp"
        gate, up = self.project(n, f"{name}.gate_proj"), self.project(n, f"{name}.up_proj")
        return self.project(self.act(gate) * up, f"{name}.down_proj")

    def embed(self, tokens: list[int]) -> Floats:
        return self.weights["model.embed_tokens.weight"][tokens]

    def layer(self, x: Floats, index: int) -> Floats:
        name = f"model.layers.{index}"
        x = x + self.self_attention(self.normalize(x, f"{name}.input_layernorm"), index)
        return x + self.feed_forward(self.normalize(x, f"{name}.post_attention_layernorm"), index)

    def logits(self, x: Floats) -> Floats:
        return self.head(self.normalize(x, "model.norm"), "model.embed_tokens")


class Qwen3(Llama):
    def heads(self, n: Floats, name: str, which: str) -> Floats:
        heads = super().heads(n, name, which)
        if which == "v":
            return heads
        rows = heads.reshape(-1, self.config.head_size)
        return self.normalize(rows, f"{name}.{which}_norm").reshape(heads.shape)


class Gemma2(Llama):
    def __init__(
        self, config: Config, weights: Weights, product: Product, attention: Attention
    ) -> None:
        super().__init__(config, weights, product, attention)
        self.scale = inverse_root(config.settings["query_pre_attn_scalar"])
        self.cap = config.settings["attn_logit_softcapping"]

    def normalize(self, x: Floats, name: str) -> Floats:
        return rmsnorm(x, self.weights[f"{name}.weight"] + f32(1), self.config.epsilon)

    def embed(self, tokens: list[int]) -> Floats:
        root: np.float32 = np.sqrt(f32(self.config.hidden))
        return super().embed(tokens) * root

    def layer(self, x: Floats, index: int) -> Floats:
        name = f"model.layers.{index}"
        a = self.self_attention(self.normalize(x, f"{name}.input_layernorm"), index)
        x = x + self.normalize(a, f"{name}.post_attention_layernorm")
        f = self.feed_forward(self.normalize(x, f"{name}.pre_feedforward_layernorm"), index)
        return x + self.normalize(f, f"{name}.post_feedforward_layernorm")

    def logits(self, x: Floats) -> Floats:
        return softcap(super().logits(x), self.config.settings["final_logit_softcapping"])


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
        q, k, v = map(self.split_heads, np.split(thirds, 3, axis=1))
        x = x + self.project(self.attend(index, q, k, v, self.scale(index)), f"{name}.attn.c_proj")
        wide = self.project(self.normalize(x, f"{name}.ln_2"), f"{name}.mlp.c_fc")
        return x + self.project(self.act(wide), f"{name}.mlp.c_proj")

    def logits(self, x: Floats) -> Floats:
        return self.head(self.normalize(x, "transformer.ln_f"), "transformer.wte")


DECODERS: dict[str, type[Decoder]] = {
    "llama": Llama,
    "mistral": Llama,
    "ministral": Llama,
    "qwen2": Llama,
    "qwen3": Qwen3,
    "gemma2": Gemma2,
    "gpt2": Gpt2,
}
