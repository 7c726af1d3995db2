"""Real files from the Hugging Face hub."""

from pathlib import Path

import pytest

GPT2 = "openai-community/gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download(model, file):
    """The file's path in the hub cache. The test is skipped if it cannot be had."""
    hub = pytest.importorskip("huggingface_hub")
    cached = hub.try_to_load_from_cache(model, file)
    try:
        return Path(cached if isinstance(cached, str) else hub.hf_hub_download(model, file))
    except Exception as error:
        pytest.skip(f"cannot download {model}: {error}")


def download_checkpoint(model):
    for file in ("config.json", "generation_config.json", "model.safetensors", "tokenizer.json"):
        download(model, file)
    return model
