"""Times a model with experts under `block` on cuda:0, with the shape of Qwen3-30B-A3B.

It gives the share of the measured bandwidth at which a step of one sequence reads its weights, and
times a prefill beside transformers in BF16, with each of its implementations of experts that runs
here. Both have random weights. It needs torch and transformers, and 70 GB on the GPU.

    python tests/bench/experts.py --binary build/reprofarm
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from bf16_floor import format_time, print_heading, print_row, run_for_json

MODEL = "qwen3-30b-a3b"
SHAPES = json.loads((Path(__file__).parents[2] / "model/config/shapes.json").read_text())
LONG_PROMPT = 8192
IMPLEMENTATIONS = ("grouped_mm", "eager")


def bench(binary: Path, prompt: int, new: int) -> Any:
    return run_for_json(
        *(binary, "bench", "model", "--device", "cuda:0", "--model", f"seeded:{MODEL}"),
        *("--arithmetic", "block", "--batch", 1),
        *("--prompt-tokens", prompt, "--new-tokens", new, "--json"),
    )


def time_prefill(model: Any) -> float:
    """The median milliseconds of three prefills, after one that is not timed."""
    tokens = torch.randint(model.config.vocab_size, (1, LONG_PROMPT), device="cuda:0")
    times = []
    for _ in range(4):
        torch.cuda.synchronize()
        start = time.perf_counter()
        with torch.inference_mode():
            model(tokens, logits_to_keep=1)
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def time_transformers() -> dict[str, float]:
    config = transformers.AutoConfig.for_model(**SHAPES[MODEL])
    with torch.device("cuda:0"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    times = {}
    for implementation in IMPLEMENTATIONS:
        try:
            model.set_experts_implementation(implementation)
            times[implementation] = time_prefill(model)
        except (AttributeError, RuntimeError, ValueError) as error:
            print(f"{implementation} is left out: {error}", file=sys.stderr, flush=True)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("build/reprofarm"))
    binary = parser.parse_args().binary.resolve()
    print(f"{torch.cuda.get_device_name(0)}, transformers {transformers.__version__}, {MODEL}")

    decoding = bench(binary, 512, 128)
    (row,) = decoding["rows"]
    rate = row["step_weight_bytes"] / row["step_microseconds"] * 1e6
    print_heading("a step after 512 tokens", "weights read", "share of the bandwidth")
    print_row(
        format_time(row["step_microseconds"] / 1000),
        f"{row['step_weight_bytes'] / 1e9:.2f} GB",
        f"{rate / decoding['read_bytes_per_second']:.0%}",
    )

    ours = bench(binary, LONG_PROMPT, 2)["rows"][0]["prefill_microseconds"] / 1000
    print_heading(f"a prefill of {LONG_PROMPT:,} tokens", "time", "our speed")
    print_row("`block`", format_time(ours), "")
    for implementation, theirs in time_transformers().items():
        print_row(f"transformers, {implementation}", format_time(theirs), f"{theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
