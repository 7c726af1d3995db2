"""Counts the prompts on which a model answers differently on two emulated GPU generations.

Each generation decodes the prompts of deploy/suites/drift.jsonl greedily, on this machine's CPU.

    python tests/bench/generations.py --model HuggingFaceTB/SmolLM2-135M-Instruct
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

PROMPTS = Path(__file__).parents[2] / "deploy/suites/drift.jsonl"
ARITHMETICS = ("tensor-bf16", "ordered", "integer", "block")


def decode(options: argparse.Namespace, arithmetic: str, architecture: str) -> Any:
    command = [
        *(options.binary, "generate", "--model", options.model, "--prompts-file", PROMPTS),
        *("--new-tokens", str(options.new_tokens), "--ignore-eos", "--device", "cpu", "--json"),
        *("--arithmetic", arithmetic, "--emulate", architecture),
    ]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def first_split(first: list[int], second: list[int]) -> int | None:
    """The step, counted from 1, at which the tokens first differ."""
    pairs = enumerate(zip(first, second, strict=True), 1)
    return next((step for step, (a, b) in pairs if a != b), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("build/reprofarm"))
    parser.add_argument("--model", required=True)
    parser.add_argument("--new-tokens", type=int, default=128)
    parser.add_argument("--architectures", nargs=2, default=["sm_80", "sm_90"])
    options = parser.parse_args()
    ends = [options.new_tokens // part for part in (4, 2, 1)]
    print("| arithmetic | logits differ |", *(f"tokens differ by step {end} |" for end in ends))
    print("|---" * (2 + len(ends)) + "|")
    for arithmetic in ARITHMETICS:
        sides = [decode(options, arithmetic, it)["sequences"] for it in options.architectures]
        pairs = list(zip(*sides, strict=True))
        splits = [first_split(a["tokens"], b["tokens"]) for a, b in pairs]
        counts = [sum(a["digest"] != b["digest"] for a, b in pairs)]
        counts += [sum(it is not None and it <= end for it in splits) for end in ends]
        print(f"| `{arithmetic}` |", *(f"{it} of {len(pairs)} |" for it in counts), flush=True)


if __name__ == "__main__":
    main()
