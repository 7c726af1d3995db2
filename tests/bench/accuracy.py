"""How far `integer`, and BF16 in transformers, lie from FP32 in transformers on real checkpoints.

It needs torch and transformers. Every model reads the same text, and so does not drift into a text
of its own. reprofarm gives the logits of a prompt's last token alone, so each prefix is a prompt.

    python tests/bench/accuracy.py --binary build/reprofarm --text LICENCE.txt openai-community/gpt2
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer


def logits_of_transformers(name: str, tokens: list[int], dtype: torch.dtype) -> torch.Tensor:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    with torch.inference_mode():
        return model(torch.tensor([tokens])).logits[0].double()


def logits_of_reprofarm(name: str, tokens: list[int], command: list[str]) -> torch.Tensor:
    with tempfile.NamedTemporaryFile(suffix=".safetensors") as file:
        arguments = ["--model", name, "--new-tokens", "1", "--logits-out", file.name]
        for end in range(1, len(tokens) + 1):
            arguments += ["--tokens", ",".join(map(str, tokens[:end]))]
        subprocess.run([*command, *arguments], check=True, stdout=subprocess.DEVNULL)
        return load_file(file.name)["logits"][:, 0].double()


def describe(logits: torch.Tensor, exact: torch.Tensor, following: torch.Tensor) -> str:
    error = logits - exact
    perplexity = torch.nn.functional.cross_entropy(logits, following).exp()
    agreed = (logits.argmax(1) == exact.argmax(1)).sum()
    return (
        f"logit error {error.square().mean().sqrt():.2e} rms, {error.abs().max():.2e} at most; "
        f"perplexity {perplexity:.5f}; same token at {agreed} of {len(exact)} positions"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="hub names")
    parser.add_argument("--binary", required=True)
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--passages", type=int, default=8)
    parser.add_argument("--length", type=int, default=32, help="tokens in a passage")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    command = [options.binary, "generate", "--device", options.device, "--arithmetic", "integer"]
    words = options.text.read_text().split()
    starts = [i * len(words) // options.passages for i in range(options.passages)]
    for name in options.models:
        tokenizer = AutoTokenizer.from_pretrained(name)
        texts = [" ".join(words[start : start + options.length + 1]) for start in starts]
        passages = [tokenizer(text).input_ids[: options.length + 1] for text in texts]
        following = torch.tensor([token for passage in passages for token in passage[1:]])
        results = {
            label: torch.cat([compute(name, passage[:-1], how) for passage in passages])
            for label, compute, how in [
                ("FP32", logits_of_transformers, torch.float32),
                ("BF16", logits_of_transformers, torch.bfloat16),
                ("integer", logits_of_reprofarm, command),
            ]
        }
        for label, logits in results.items():
            print(f"{name}, {label}: {describe(logits, results['FP32'], following)}", flush=True)


if __name__ == "__main__":
    main()
