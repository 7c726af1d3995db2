"""Times cached decoding of a model of SmolLM2-135M's shape: transformers in FP32 beside reprofarm.

Both get random weights and the same number of threads, and take turns. Each figure is the best
round's mean step. It needs torch and transformers, and downloads nothing.

    python tests/bench/transformers_decode.py build/reprofarm --threads 2
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path

import torch
import transformers

SHAPE = "smollm2-135m"
SHAPES_FILE = Path(__file__).resolve().parents[2] / "model/config/shapes.json"
PROMPT_TOKENS = 64
NEW_TOKENS = 32


def build_model() -> torch.nn.Module:
    config = transformers.AutoConfig.for_model(**json.loads(SHAPES_FILE.read_text())[SHAPE])
    model: torch.nn.Module = transformers.AutoModelForCausalLM.from_config(config)
    return model.float().eval()


def transformers_step_seconds(model: torch.nn.Module) -> float:
    """A bare greedy loop, which spares transformers the overhead of its generate()."""
    with torch.inference_mode():
        prompt = torch.arange(PROMPT_TOKENS).unsqueeze(0)
        output = model(prompt, use_cache=True, logits_to_keep=1)
        start = time.perf_counter()
        for _ in range(NEW_TOKENS - 1):
            token = output.logits[:, -1:].argmax(dim=-1)
            output = model(token, past_key_values=output.past_key_values, use_cache=True)
        return (time.perf_counter() - start) / (NEW_TOKENS - 1)


def reprofarm_step_seconds(binary: Path, device: str, threads: int) -> float:
    command = [
        str(binary.resolve()),
        *("bench", "model", "--json", "--arithmetic=ordered"),
        f"--model=seeded:{SHAPE}",
        f"--device={device}",
        f"--threads={threads}",
        f"--prompt-tokens={PROMPT_TOKENS}",
        f"--new-tokens={NEW_TOKENS}",
    ]
    (row,) = json.loads(subprocess.check_output(command))["rows"]
    return 1e-6 * float(row["step_microseconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("binary", type=Path, help="the reprofarm program")
    parser.add_argument("--device", default="cpu", help="a CPU back end")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")

    torch.set_num_threads(arguments.threads)
    model = build_model()
    transformers_step_seconds(model)  # Warms it up.
    ours, theirs = [], []
    for _ in range(arguments.rounds):
        ours.append(reprofarm_step_seconds(arguments.binary, arguments.device, arguments.threads))
        theirs.append(transformers_step_seconds(model))

    print(f"{SHAPE}, {PROMPT_TOKENS} + {NEW_TOKENS} tokens, threads: {arguments.threads}")
    peer = f"transformers {transformers.__version__}, torch {torch.__version__}, FP32"
    for name, seconds in ((f"reprofarm on {arguments.device}", min(ours)), (peer, min(theirs))):
        print(f"{1e3 * seconds:7.2f} ms a step  {name}")
    print(f"our speed: {min(theirs) / min(ours):.2f}x")


if __name__ == "__main__":
    main()
