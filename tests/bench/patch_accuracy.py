"""Measures how far a checkpoint is from stock FP32: patched, and stock in BF16.

python tests/bench/patch_accuracy.py --text /usr/share/common-licenses/GPL-3 MODEL
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import reprofarm
import torch
import transformers


@dataclass
class Distance:
    divergence: float  # The mean KL divergence of the next token, in nats.
    rms: float  # Of the logits' errors.
    same_tokens: int  # The positions at which the likeliest token is that of FP32.


@torch.no_grad()
def compare(
    name: str, text: str, passages: int, length: int, arithmetics: list[str]
) -> dict[str, Distance]:
    """Each model reads the same passages, which follow each other from the start of the text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = torch.tensor(tokenizer.encode(text)[: passages * length]).view(passages, length)

    def logits(dtype: str, arithmetic: str | None = None) -> torch.Tensor:
        model: torch.nn.Module = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=dtype
        )
        if arithmetic is not None:
            reprofarm.patch(model, arithmetic)
        result: torch.Tensor = model(tokens).logits.double()
        return result

    exact = logits("float32")

    def distance(other: torch.Tensor) -> Distance:
        ratios = exact.log_softmax(-1) - other.log_softmax(-1)
        return Distance(
            divergence=(exact.softmax(-1) * ratios).sum(-1).mean().item(),
            rms=(other - exact).square().mean().sqrt().item(),
            same_tokens=int((other.argmax(-1) == exact.argmax(-1)).sum()),
        )

    distances = {"stock bfloat16": distance(logits("bfloat16"))}
    for dtype in ("bfloat16", "float32"):
        for arithmetic in arithmetics:
            distances[f"patched {dtype}, {arithmetic}"] = distance(logits(dtype, arithmetic))
    return distances


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--passages", type=int, default=8)
    parser.add_argument("--length", type=int, default=256)
    given = parser.parse_args()
    text = given.text.read_text()
    found = compare(given.model, text, given.passages, given.length, ["block", "ordered"])
    for label, it in found.items():
        print(f"{label:26} KL {it.divergence:.2e}  rms {it.rms:.2e}  same token {it.same_tokens}")


if __name__ == "__main__":
    main()
