"""The decoder of each family, written from docs/decoder.md. Weights have a checkpoint's names."""

from .base import Attention, Decoder, Product, Weights
from .gemma import Gemma2, Gemma3, Gemma4
from .gpt2 import Gpt2
from .llama import Llama
from .qwen35 import Qwen35
from .variants import Glm, Glm4, GptOss, Granite, Olmo, Qwen3

__all__ = ["DECODERS", "Attention", "Product", "Weights"]

DECODERS: dict[str, type[Decoder]] = {
    "llama": Llama,
    "mistral": Llama,
    "ministral": Llama,
    "mixtral": Llama,
    "qwen2": Llama,
    "qwen3": Qwen3,
    "qwen3_moe": Qwen3,
    "qwen3_5_text": Qwen35,
    "qwen3_5_moe_text": Qwen35,
    "gemma2": Gemma2,
    "gemma3_text": Gemma3,
    "gemma4_text": Gemma4,
    "phi3": Llama,
    "olmo2": Olmo,
    "olmo3": Olmo,
    "smollm3": Llama,
    "granite": Granite,
    "glm": Glm,
    "glm4": Glm4,
    "gpt_oss": GptOss,
    "gpt2": Gpt2,
}
