"""How far an arithmetic, and BF16 in transformers, lie from FP32 in transformers on real models.

It needs torch and transformers. All three read the same tokens, and so none drifts into a text of
its own. reprofarm gives no logits inside a prompt, so there are two ways to choose those tokens:

- By default each prefix of a passage is a prompt. The time is quadratic in --length.
- With --new-tokens, reprofarm continues each passage greedily, and transformers reads that
  continuation in one pass. The time is linear, and only the continuation is scored.

    python tests/bench/accuracy.py --binary build/reprofarm --text LICENCE.txt openai-community/gpt2
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer


class Scored(NamedTuple):
    """Texts of one length, and reprofarm's logits for the last tokens of each."""

    texts: torch.Tensor  # [passage, position]
    logits: torch.Tensor  # [passage, scored token, vocabulary]


def generate(command: list[str], prompts: list[list[int]], new_tokens: int) -> torch.Tensor:
    """The logits, as [prompt, step, vocabulary]."""
    with tempfile.NamedTemporaryFile(suffix=".safetensors") as file:
        arguments = ["--new-tokens", str(new_tokens), "--ignore-eos", "--logits-out", file.name]
        for prompt in prompts:
            arguments += ["--tokens", ",".join(map(str, prompt))]
        subprocess.run([*command, *arguments], check=True, stdout=subprocess.DEVNULL)
        return load_file(file.name)["logits"].double()


def score_prefixes(command: list[str], passages: list[list[int]]) -> Scored:
    logits = [
        generate(command, [passage[:end] for end in range(1, len(passage))], 1)[:, 0]
        for passage in passages
    ]
    return Scored(torch.tensor(passages), torch.stack(logits))


def score_continuations(command: list[str], prompts: list[list[int]], new_tokens: int) -> Scored:
    logits = generate(command, prompts, new_tokens)
    return Scored(torch.cat([torch.tensor(prompts), logits.argmax(-1)], 1), logits)


def logits_of_transformers(name: str, scored: Scored, dtype: torch.dtype) -> torch.Tensor:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    with torch.inference_mode():
        passes = [
            model(text[None, :-1], logits_to_keep=scored.logits.shape[1]).logits
            for text in scored.texts
        ]
    return torch.cat(passes).double()


def describe(logits: torch.Tensor, exact: torch.Tensor, following: torch.Tensor) -> str:
    error = logits - exact
    logs, exact_logs = logits.log_softmax(1), exact.log_softmax(1)
    divergence = (exact_logs.exp() * (exact_logs - logs)).sum(1).mean()
    perplexity = torch.nn.functional.nll_loss(logs, following).exp()
    agreed = (logits.argmax(1) == exact.argmax(1)).sum()
    return (
        f"mean KL divergence {divergence:.2e}; "
        f"logit error {error.square().mean().sqrt():.2e} rms, {error.abs().max():.2e} at most; "
        f"perplexity {perplexity:.5f}; same token at {agreed} of {len(exact)} positions"
    )


def read_passages(name: str, text: Path, count: int, length: int) -> list[list[int]]:
    """Passages of `length` tokens, evenly spaced in the text."""
    tokenizer, words = AutoTokenizer.from_pretrained(name), text.read_text().split()
    starts = [i * len(words) // count for i in range(count)]
    passages = [tokenizer(" ".join(words[it : it + length])).input_ids[:length] for it in starts]
    if any(len(passage) < length for passage in passages):
        raise SystemExit(f"{text} is too short for {count} passages of {length} tokens")
    return passages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="hub names")
    parser.add_argument("--binary", required=True)
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--arithmetic", default="integer")
    parser.add_argument("--passages", type=int, default=8)
    parser.add_argument("--length", type=int, default=32, help="tokens in a passage")
    parser.add_argument("--new-tokens", type=int, help="tokens in a passage's continuation")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    for name in options.models:
        command = [options.binary, "generate", "--model", name, "--device", options.device]
        command += ["--arithmetic", options.arithmetic]
        if options.new_tokens:
            prompts = read_passages(name, options.text, options.passages, options.length)
            scored = score_continuations(command, prompts, options.new_tokens)
        else:
            passages = read_passages(name, options.text, options.passages, options.length + 1)
            scored = score_prefixes(command, passages)
        following = scored.texts[:, -scored.logits.shape[1] :].flatten()
        results = {
            "FP32": logits_of_transformers(name, scored, torch.float32),
            "BF16": logits_of_transformers(name, scored, torch.bfloat16),
            options.arithmetic: scored.logits,
        }
        for label, logits in results.items():
            summary = describe(logits.flatten(0, 1), results["FP32"].flatten(0, 1), following)
            print(f"{name}, {label}: {summary}", flush=True)


if __name__ == "__main__":
    main()
