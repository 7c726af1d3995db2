"""Times reprofarm on cuda:0 beside the BF16 floor, with the shape of Llama-3.1-8B.

The floor is the least that a BF16 server spends: cuBLAS's products and PyTorch's fastest attention
in a CUDA graph. It has no norms, RoPE, activations, cache writes, sampling or scheduling, while
reprofarm's times cover the whole model and its digests. It needs torch.

    python tests/bench/bf16_floor.py --binary build/reprofarm
"""

import argparse
import gc
import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import linear, scaled_dot_product_attention

MODEL = "llama-3.1-8b"
SHAPE = json.loads((Path(__file__).parents[2] / "model/config/shapes.json").read_text())[MODEL]
HEADS, KEY_HEADS = SHAPE["num_attention_heads"], SHAPE["num_key_value_heads"]
HEAD_SIZE = SHAPE["head_dim"]
BACKENDS = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "Flash": SDPBackend.FLASH_ATTENTION}
REPLAYS = 5
# A server prefills a large batch in parts. One of this many tokens already fills the GPU.
PREFILL_PART_TOKENS = 16384
ATTENTION_TOKENS = 8192


class Case(NamedTuple):
    batch: int
    prompt: int
    new: int

    def __str__(self) -> str:
        return f"{self.batch}, {self.prompt} + {self.new}"


class Times(NamedTuple):
    """In milliseconds. A step gives one new token to each sequence of the batch."""

    prefill: float
    step: float
    in_all: float


CASES = [
    Case(1, 512, 256),
    Case(32, 512, 256),
    Case(128, 512, 64),
    Case(1, 8192, 32),
    Case(8, 8192, 32),
]


def gaussian(*shape: int, deviation: float = 1) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, device="cuda:0").normal_(std=deviation)


def release_gpu_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def time_graph(work: Callable[[], object]) -> float:
    """The median milliseconds of a replay. `work` must have run once, to load its kernels."""
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    times: list[float] = []
    for _ in range(REPLAYS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return statistics.median(times)


def time_each_backend(work: Callable[[], object]) -> dict[str, float]:
    """Leaves out an attention back end that refuses the work, and says so."""
    times = {}
    for name, backend in BACKENDS.items():
        with sdpa_kernel(backend):
            try:
                work()
            except torch.cuda.OutOfMemoryError:
                raise
            except RuntimeError as error:
                print(f"{name} attention is left out: {error}", file=sys.stderr, flush=True)
                continue
            times[name] = time_graph(work)
    if not times:
        raise RuntimeError("this PyTorch has neither cuDNN nor Flash attention for this GPU")
    return times


def new_attention(batch: int, tokens: int, context: int) -> Callable[[], object]:
    """Attention on inputs of its own: of a whole prompt, or of the one last token."""
    queries = gaussian(batch, HEADS, tokens, HEAD_SIZE)
    keys, values = (gaussian(batch, KEY_HEADS, context, HEAD_SIZE) for _ in range(2))
    return partial(
        scaled_dot_product_attention, queries, keys, values, is_causal=tokens > 1, enable_gqa=True
    )


class Floor:
    """The model's matrices, with Q, K and V stacked, and gate and up."""

    def __init__(self) -> None:
        hidden, wide = SHAPE["hidden_size"], SHAPE["intermediate_size"]
        shapes = [
            ((HEADS + 2 * KEY_HEADS) * HEAD_SIZE, hidden),
            (hidden, HEADS * HEAD_SIZE),
            (2 * wide, hidden),
            (hidden, wide),
        ]
        self.widths = {k for _, k in shapes}
        self.layers = [
            [gaussian(n, k, deviation=0.02) for n, k in shapes]
            for _ in range(SHAPE["num_hidden_layers"])
        ]
        self.head = gaussian(SHAPE["vocab_size"], hidden, deviation=0.02)

    def time_pass(self, batch: int, tokens: int, context: int) -> float:
        inputs = {k: gaussian(batch * tokens, k) for k in self.widths}
        last_tokens = gaussian(batch, SHAPE["hidden_size"])
        if tokens == 1:
            # A step reads each layer's cache from memory, where a shared one could stay in L2.
            attentions = [new_attention(batch, tokens, context) for _ in self.layers]
        else:
            attentions = [new_attention(batch, tokens, context)] * len(self.layers)

        def forward() -> None:
            for (qkv, *others), attend in zip(self.layers, attentions, strict=True):
                linear(inputs[qkv.shape[1]], qkv)
                attend()
                for matrix in others:
                    linear(inputs[matrix.shape[1]], matrix)
            linear(last_tokens, self.head)

        return min(time_each_backend(forward).values())

    def time(self, case: Case) -> Times:
        part = min(case.batch, max(1, PREFILL_PART_TOKENS // case.prompt))
        prefill = self.time_pass(part, case.prompt, case.prompt) * case.batch / part
        step = self.time_pass(case.batch, 1, case.prompt + case.new // 2)
        # The first new token comes with the prefill.
        return Times(prefill, step, prefill + (case.new - 1) * step)


def time_floors(cases: list[Case]) -> list[Times]:
    floor = Floor()
    return [floor.time(case) for case in cases]


def run_for_json(*command: object) -> Any:
    words = [str(word) for word in command]
    return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)


def time_ours(binary: Path, arithmetic: str, case: Case) -> Times:
    (row,) = run_for_json(
        *(binary, "bench", "model", "--device", "cuda:0", "--model", f"seeded:{MODEL}"),
        *("--arithmetic", arithmetic, "--batch", case.batch),
        *("--prompt-tokens", case.prompt, "--new-tokens", case.new, "--json"),
    )["rows"]
    keys = ("prefill_microseconds", "step_microseconds", "microseconds")
    return Times(*(row[key] / 1000 for key in keys))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def format_time(milliseconds: float) -> str:
    return f"{milliseconds:,.{2 if milliseconds < 100 else 0}f} ms"


def compare_models(binary: Path, arithmetics: list[str], cases: list[Case]) -> None:
    floors = time_floors(cases)
    release_gpu_memory()
    print("\nBeside each of our times is our speed over the floor's.")
    print_heading("batch, prompt + new", "arithmetic", "prefill", "a step", "in all")
    for case, floor in zip(cases, floors, strict=True):
        print_row(case, "BF16 floor", *map(format_time, floor))
        for arithmetic in arithmetics:
            pairs = zip(time_ours(binary, arithmetic, case), floor, strict=True)
            cells = [f"{format_time(ours)}, {least / ours:.2f}x" for ours, least in pairs]
            print_row(case, f"`{arithmetic}`", *cells)


def compare_attention(bench: Path) -> None:
    peers = time_each_backend(new_attention(1, ATTENTION_TOKENS, ATTENTION_TOKENS))
    ours = run_for_json(bench, "block", ATTENTION_TOKENS)["microseconds"] / 1000
    print_heading(f"causal attention, {ATTENTION_TOKENS:,} tokens", "time", "our speed")
    print_row("`block`", f"{ours:.3f} ms", "")
    for name, milliseconds in peers.items():
        print_row(f"{name} BF16", f"{milliseconds:.3f} ms", f"{milliseconds / ours:.2f}x")


def parse_names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def parse_rows(text: str) -> list[Case]:
    numbered = {str(number): case for number, case in enumerate(CASES, 1)}
    try:
        return [numbered[number] for number in parse_names(text)]
    except KeyError as error:
        raise argparse.ArgumentTypeError(f"{error} is not from 1 to {len(CASES)}") from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("build/reprofarm"))
    parser.add_argument(
        "--arithmetic", type=parse_names, default="block,integer,ordered", help="a list with commas"
    )
    rows = "; ".join(f"{number} is batch {case}" for number, case in enumerate(CASES, 1))
    parser.add_argument("--rows", type=parse_rows, default=CASES, help=f"such as 1,4, where {rows}")
    parser.add_argument("--attention-bench", type=Path, help="also times attention alone with this")
    options = parser.parse_args()

    print(f"{torch.cuda.get_device_name(0)}, torch {torch.__version__}, {MODEL}", flush=True)
    if options.attention_bench:
        compare_attention(options.attention_bench.resolve())
    if options.rows:
        compare_models(options.binary.resolve(), options.arithmetic, options.rows)


if __name__ == "__main__":
    main()
