"""What the decoders of all families share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..config import Config
from ..elementary import Floats, inverse_root
from ..operations import gelu, silu

Weights: TypeAlias = dict[str, Floats]
Product: TypeAlias = Callable[[Floats, Floats, Floats | None], Floats]
Attention: TypeAlias = Callable[
    [Floats, Floats, Floats, range, np.float32, int | None, float | None, Floats | None], Floats
]

ACTIVATIONS = {"silu": silu, "gelu_new": gelu, "gelu_pytorch_tanh": gelu}


class Decoder(ABC):
    """One sequence, with its keys and values so far."""

    def __init__(
        self, config: Config, weights: Weights, product: Product, attention: Attention
    ) -> None:
        self.config, self.weights = config, weights
        self.product, self.attention = product, attention
        self.act = ACTIVATIONS[config.activation]
        self.keys: dict[int, Floats] = {}
        self.values: dict[int, Floats] = {}
        self.prompt_length = 0
        self.positions = range(0)

    @abstractmethod
    def embed(self, tokens: list[int]) -> Floats: ...

    @abstractmethod
    def layer(self, x: Floats, index: int) -> Floats: ...

    @abstractmethod
    def logits(self, x: Floats) -> Floats: ...

    def scale(self, index: int) -> np.float32:
        return inverse_root(self.config.head_size_of(index))

    def cap(self) -> float | None:
        return None

    def split_heads(self, x: Floats, index: int) -> Floats:
        return x.reshape(len(x), -1, self.config.head_size_of(index))

    def remember(self, index: int, k: Floats, v: Floats) -> None:
        self.keys[index] = np.concatenate([self.keys.get(index, k[:0]), k])
        self.values[index] = np.concatenate([self.values.get(index, v[:0]), v])

    def attend(self, index: int, q: Floats, sinks: Floats | None = None) -> Floats:
        """The heads' outputs side by side."""
        owner, window = self.config.cache_owner(index), self.config.window(index)
        keys, values, scale = self.keys[owner], self.values[owner], self.scale(index)
        out = self.attention(q, keys, values, self.positions, scale, window, self.cap(), sinks)
        return out.reshape(len(q), -1)

    def head(self, x: Floats, embedding: str) -> Floats:
        name = embedding if self.config.settings["tie_word_embeddings"] else "lm_head"
        return self.product(x, self.weights[f"{name}.weight"], None)

    @np.errstate(all="ignore")
    def step(self, tokens: list[int]) -> Floats:
        """Appends the tokens and gives the last one's logits."""
        self.positions = range(self.positions.stop, self.positions.stop + len(tokens))
        self.prompt_length = self.prompt_length or len(tokens)
        x = self.embed(tokens)
        for index in range(self.config.layers):
            x = self.layer(x, index)
        return self.logits(x[-1:]).ravel()
