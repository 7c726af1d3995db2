"""Compares reprofarm with transformers in FP32 on a real checkpoint, over every logit.

It needs torch and transformers. With --write it also stores the tokens and a sample of the
logits, which is what the tests compare with.

    python tests/oracle/transformers_reference.py --binary build/reprofarm openai-community/gpt2
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from safetensors.numpy import load_file, save_file

NEW_TOKENS = 64
SAMPLED_IDS = np.arange(7, 49152, 4099)
PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):",
    "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n",
    "Once upon a time, in a village by the sea,",
    "Q: A train covers 180 km in 2.5 hours. What is its speed?\nA:",
    "SELECT name, COUNT(*) FROM orders",
    "#include <stdio.h>\n\nint main(void) {\n",
    "Der schnelle braune Fuchs springt über",
    "El museo abre sus puertas a las",
    "東京は日本の",
    "Столица России —",
    "1, 1, 2, 3, 5, 8, 13, 21,",
    '{"name": "Ada", "born": 1815, "fields": [',
    "Dear hiring manager,\n\n",
    "Ingredients:\n- 200 g flour\n- 2 eggs\n-",
    "🙂 🚀 🌍 means",
    "\\begin{equation}\n  e^{i\\pi}",
    "a",
    "    \t\n\n  indented   with   gaps",
    "Photosynthesis turns light into chemical energy. " * 9 + "In short,",
]

Array = npt.NDArray[Any]


def fixture_of(model: str) -> Path:
    return Path(__file__).parents[1] / "data" / "logits" / f"{Path(model).name}.safetensors"


def decode_with_transformers(name: str) -> dict[str, Array]:
    """Greedy decoding by a plain loop, so that no generation setting of the model applies."""
    import torch
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer
    from transformers import AutoModelForCausalLM

    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    model = AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager"
    )
    rows = []
    with torch.inference_mode():
        for prompt in PROMPTS:
            ids, cache = torch.tensor([tokenizer.encode(prompt).ids]), None
            for _ in range(NEW_TOKENS):
                output = model(ids, past_key_values=cache, use_cache=True)
                rows.append(output.logits[0, -1].numpy().copy())
                ids, cache = output.logits[:, -1:].argmax(-1), output.past_key_values
    logits = np.stack(rows).reshape(len(PROMPTS), NEW_TOKENS, -1)
    return {"tokens": logits.argmax(-1), "logits": logits}


def decode_with_reprofarm(model: str, binary: Path, device: str) -> dict[str, Array]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "logits.safetensors"
        command = [str(binary), "generate", "--model", model, "--device", device, "--json"]
        command += ["--new-tokens", str(NEW_TOKENS), "--ignore-eos", "--logits-out", str(file)]
        command += [word for prompt in PROMPTS for word in ("--prompt", prompt)]
        sequences = json.loads(subprocess.check_output(command))["sequences"]
        tokens = np.array([sequence["tokens"] for sequence in sequences])
        return {"tokens": tokens, "logits": load_file(file)["logits"]}


def summarize(decoded: dict[str, Array]) -> dict[str, Array]:
    """What the fixture keeps of each step."""
    logits = decoded["logits"]
    return {
        "tokens": decoded["tokens"].astype(np.int32),
        "largest": logits.max(-1),
        "magnitude": np.abs(logits).max(-1),
        "sampled": np.ascontiguousarray(logits[:, :, SAMPLED_IDS]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a hub name")
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--write", action="store_true", help="store the fixture")
    arguments = parser.parse_args()

    theirs = decode_with_transformers(arguments.model)
    if arguments.write:
        save_file(summarize(theirs), fixture_of(arguments.model))
    ours = decode_with_reprofarm(arguments.model, arguments.binary, arguments.device)
    same = ours["tokens"] == theirs["tokens"]
    difference = ours["logits"] - theirs["logits"]
    by_element = np.abs(difference).max(-1) / np.abs(theirs["logits"]).max(-1)
    by_norm = np.linalg.norm(difference, axis=-1) / np.linalg.norm(theirs["logits"], axis=-1)
    top_two = np.partition(theirs["logits"], -2)[:, :, -2:]
    print(f"equal tokens: {same.sum()} of {same.size}")
    print(f"worst step, largest error over largest logit: {by_element.max():.2e}")
    print(f"worst step, relative L2 error: {by_norm.max():.2e}")
    print(f"narrowest margin between the top two logits: {np.diff(top_two).min():.2e}")


if __name__ == "__main__":
    main()
