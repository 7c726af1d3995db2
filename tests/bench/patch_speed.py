"""Times a patched model of Llama-3.1-8B's shape in BF16, beside the stock one on the same GPU.

python tests/bench/patch_speed.py
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from typing import Any

import reprofarm
import torch
import transformers

SHAPE: dict[str, Any] = {
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "eos_token_id": None,
    "pad_token_id": 0,
}
STEPS = 32
Work = Callable[[Any], float]


def seconds(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def prompts(batch: int, length: int) -> torch.Tensor:
    return torch.randint(1, SHAPE["vocab_size"], (batch, length), device="cuda")


def prefill(length: int, kept_logits: int) -> Work:
    tokens = prompts(1, length)
    return lambda model: seconds(lambda: model(tokens, logits_to_keep=kept_logits))


class Clock:
    """As a streamer of `generate`, it notes when the prompt and then each new token arrives."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def decode(batch: int, length: int) -> Work:
    """The mean time of a step of greedy `generate`, from the first new token on."""
    tokens = prompts(batch, length)

    def work(model: Any) -> float:
        clock = Clock()
        model.generate(tokens, max_new_tokens=STEPS + 1, do_sample=False, streamer=clock)
        return (clock.times[-1] - clock.times[1]) / STEPS

    return work


def measure(work: Work, model: Any) -> tuple[float, int]:
    """The work's time, and the most memory that it needs beside what is already held."""
    held = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    return work(model), torch.cuda.max_memory_allocated() - held


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arithmetic", default="block")
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    print(torch.cuda.get_device_name(), torch.__version__, transformers.__version__)

    config = transformers.AutoConfig.for_model("llama", **SHAPE)
    with torch.device("cuda"):
        stock = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    weights = [torch.cuda.memory_allocated()]
    torch.cuda.reset_peak_memory_stats()
    patched = reprofarm.patch(copy.deepcopy(stock), given.arithmetic)
    weights.append(torch.cuda.memory_allocated() - weights[0])
    peak = torch.cuda.max_memory_allocated() - weights[0]
    print(f"weights {weights[1] / weights[0]:.3f}x, and {peak / weights[0]:.3f}x while patching")

    for name, work in {
        "prefill of 4,096, last logits": prefill(4096, 1),
        "prefill of 4,096, all logits": prefill(4096, 0),
        "step after 512, batch 1": decode(1, 512),
        "step after 4,096, batch 1": decode(1, 4096),
        "step after 512, batch 32": decode(32, 512),
    }.items():
        # The two take turns, so that a change in the machine's speed meets both.
        rounds = [[measure(work, it) for it in (stock, patched)] for _ in range(given.repeats + 1)]
        times = [statistics.median(it[side][0] for it in rounds[1:]) for side in (0, 1)]
        memory = [weights[side] + rounds[-1][side][1] for side in (0, 1)]
        print(
            f"{name:30} stock {times[0] * 1e3:6.1f} ms, patched {times[1] * 1e3:6.1f} ms: "
            f"speed {times[0] / times[1]:.2f}x; memory {memory[0] / 1e9:.2f} GB and "
            f"{memory[1] / 1e9:.2f} GB: {memory[1] / memory[0]:.3f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
